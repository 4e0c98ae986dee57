"""A robust fit of any regressor that takes sample weights."""

import warnings
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d, get_tags
from sklearn.utils.metadata_routing import (
    AutoRequestMixin,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
lazy import pandas as pd

from ._base import collect_warnings, read_settings
from ._categories import UNSEEN_LEVELS
from ._fitting import fit_method, is_routing_enabled, reporting, route_to_callbacks
from ._rare_levels import find_rare_levels
from ._routing import (
    TRANSFORMER_WEIGHTS,
    alias_transformer_weights,
    consumes_metadata,
    takes_groups,
    weight_keyword,
)
from ._serialization import VersionedStateMixin
from ._solver.config import CONFIG
from ._solver.pipeline import OUTLIER_WEIGHT
from ._solver.sources.problem import sort_by_content
from ._solver.sources.sparse import make_design
from ._solver.sources.weights import Array
from ._solver.wrapper.folds import Folds
from ._solver.wrapper.reweighting import reweight
from ._solver.wrapper.shrinking import MAX_FIT_COUNT, fit_plain, fit_shrunk
from ._validation import (
    check_magnitudes,
    check_vector,
    check_weights,
    read_cluster_codes,
    read_weights,
    refuse_ambiguous,
    refuse_dask,
)
from ._warnings import warn


class CatoniReweightedRegressor(
    VersionedStateMixin,
    CallbackSupportMixin,
    AutoRequestMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    BaseEstimator,
):
    """Make any regressor robust, where held-out rows show that it gains.

    By default it sets corrupt rows aside, and tries a target whose tails are shrunk but
    whose level and trend are kept. The plain fit wins unless three held-out folds show the
    shrunk one to be better. That takes ten fits, or four if the tails are light.

    Read more in :ref:`wrapper`.

    Parameters
    ----------
    estimator : regressor
        A model of the mean that takes ``sample_weight``, or a pipeline, search or other
        meta-estimator that passes it on. A row is held out by a weight of zero, so a
        pipeline's earlier steps see every row. With metadata routing, those that request
        ``sample_weight`` get the one that was passed to `fit`.
    alpha : float or "auto", default="auto"
        The robustness, as in :class:`CatoniRegressor`. A number minimises the Catoni risk
        by weighting the rows, with no regard for the mean, in seven fits. If the model is
        too stiff to hide outliers, it is then refitted while the risk falls.
    influence : {"auto", "narrow", "wide"}, default="auto"
        Catoni's function, which shrinks or weights the residuals. ``"auto"`` is narrow.
    moment : float, default=2.0
        As in :class:`CatoniRegressor`.
    scale : float or "auto", default="auto"
        The residuals' unit. ``"auto"`` is the robust standard deviation of held-out ones.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`.
    max_iter : int, default=100
        The most fits to all rows, for a numeric `alpha`.
    tol : float, default=1e-4
        They end when the predictions move by less than this many scales.
    random_state : int, RandomState or None, default=0
        Seeds the folds. The estimator keeps its own seed.

    Attributes
    ----------
    estimator_ : regressor
        The last fit, which makes the predictions.
    coef_, intercept_, feature_importances_
        Those of `estimator_`, if it has them.
    alpha_, scale_ : float
        The robustness and its unit. `alpha_` is 0 if the plain fit won.
    weights_ : ndarray of shape (n_samples,)
        The share of each training row's residual that the last fit kept, apart from its
        sample weight.
    outliers_ : ndarray of bool of shape (n_samples,)
        The rows whose weight is below 0.2. In a skewed tail, they still count in the total.
    n_iter_ : int
        The number of fits to all rows.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from sklearn_catoni import CatoniReweightedRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(1000, 1))
    >>> y = 10.0 * (X[:, 0] > 0.5) + rng.standard_t(2, 1000)
    >>> model = CatoniReweightedRegressor(DecisionTreeRegressor(max_depth=1)).fit(X, y)
    >>> model.predict([[0.9]]).round()
    array([10.])
    """

    # Every fit is weighted, so the user's weights need no request of their own.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        alpha: float | str = "auto",
        *,
        influence: str = "auto",
        moment: float = 2.0,
        scale: float | str = "auto",
        contamination: float | str = "auto",
        weight_type: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: Any = 0,
    ):
        self.estimator = estimator
        self.alpha = alpha
        self.influence = influence
        self.moment = moment
        self.scale = scale
        self.contamination = contamination
        self.weight_type = weight_type
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @fit_method
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> CatoniReweightedRegressor:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts or relative weights: see :ref:`weights`.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that must be held out together, such as those of one customer. An
            estimator that takes `groups`, as a search does, gets them instead.
        **params : dict
            Passed or routed to the estimator's `fit`. Those that its `predict` takes too,
            such as an offset, also serve the held-out predictions.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings, keyword = read_settings(self), weight_keyword(self.estimator)
        refuse_dask(X=X, y=y, **params)
        validate_data(self, X, y, skip_check_array=True)
        refuse_ambiguous(y=y)
        target = check_vector(column_or_1d(y, warn=True), "y")
        check_magnitudes(y=target)
        check_consistent_length(X, target)
        given = check_weights(sample_weight, len(target))
        weights = read_weights(sample_weight, target, self.weight_type)
        fit_params, predict_params = self._route(params)
        if groups is not None and takes_groups(self.estimator):
            # Its own test folds would have no weight if whole groups were held out here.
            fit_params["groups"], groups = groups, None
        if keyword in fit_params:
            raise ValueError(f"Pass the weights as sample_weight, not as {keyword}.")
        callback_params = params if is_routing_enabled() else {}
        metadata = route_to_callbacks(self, callback_params, sample_weight=sample_weight)
        template = clone(self.estimator)
        if is_routing_enabled():
            alias_transformer_weights(template)
            if sample_weight is not None and consumes_metadata(template, TRANSFORMER_WEIGHTS):
                fit_params[TRANSFORMER_WEIGHTS] = given

        def refit(values: Array, factors: Array) -> Array:
            # Some models take another path for any weights, even equal ones.
            is_unweighted = sample_weight is None and np.all(factors == 1)
            weighting = {} if is_unweighted else {keyword: given * factors}
            self.estimator_ = clone(template)
            with progress.passed_to(self.estimator_):
                self.estimator_.fit(X, values, **fit_params, **weighting)
            progress.advance()
            with warnings.catch_warnings():
                # A fold lacks some rare levels, which the user's own data does not.
                warnings.filterwarnings("ignore", f".*{UNSEEN_LEVELS}")
                return np.ravel(self.estimator_.predict(X, **predict_params)).astype(float)

        rng = check_random_state(self.random_state)
        folds = Folds.assign(
            refit,
            target,
            weights,
            sort_by_content(target, partial(_compute_row_keys, X, len(target))),
            find_rare_levels(X, weights),
            rng,
            _read_groups(groups, given),
        )
        with reporting(self, X, y, metadata, MAX_FIT_COUNT) as progress:
            if settings.alpha == 0 or not folds.can_judge:
                fit = fit_plain(folds, settings)
            elif settings.alpha is None:
                fit = fit_shrunk(folds, settings)
            else:
                fit = reweight(folds, settings.alpha, settings)
            warn(*collect_warnings(self, fit, "Raise max_iter or tol."))
            self.n_iter_, self.alpha_, self.scale_ = fit.solution.n_iter, fit.alpha, fit.scale
            self.weights_ = folds.average_by_row(fit.robustness)
            self.outliers_ = (self.weights_ < OUTLIER_WEIGHT) & (given > 0)
        return self

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the fit's parameters for the estimator's `fit`, and for its `predict`."""
        if is_routing_enabled():
            routed = process_routing(self, "fit", **params).estimator
            return routed.fit, routed.predict
        shared = params.keys() & signature(type(self.estimator).predict).parameters
        return params, {name: params[name] for name in shared}

    def predict(self, X: Any, **params: Any) -> Array:
        """Predict with the last fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to predict for.
        **params : dict
            Passed or routed to the estimator's `predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        check_is_fitted(self, "estimator_")
        refuse_dask(X=X, **params)
        if is_routing_enabled():
            params = process_routing(self, "predict", **params).estimator.predict
        return self.estimator_.predict(X, **params)

    @property
    def coef_(self) -> Array:
        """The coefficients of `estimator_`."""
        return self.estimator_.coef_

    @property
    def intercept_(self) -> float:
        """The intercept of `estimator_`."""
        return self.estimator_.intercept_

    @property
    def feature_importances_(self) -> Array:
        """The feature importances of `estimator_`."""
        return self.estimator_.feature_importances_

    def get_metadata_routing(self) -> MetadataRouter:
        """Say where metadata goes.

        Returns
        -------
        MetadataRouter
            The routes to the estimator's `fit` and `predict`, and to the callbacks.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="fit", callee="predict").add(caller="predict", callee="predict")
        router = super().get_metadata_routing()
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.input_tags = inner.input_tags
        tags.target_tags.positive_only = inner.target_tags.positive_only
        tags.regressor_tags = inner.regressor_tags or tags.regressor_tags
        tags.non_deterministic = inner.non_deterministic
        return tags


def _read_groups(groups: Any, weights: Array) -> Array | None:
    """Return a code for each row."""
    if groups is None:
        return None
    codes, columns = np.zeros(len(weights), int), read_cluster_codes(groups, weights > 0)
    if len(columns) > 1 or columns[0].max() + 1 < CONFIG.fold_count:
        raise ValueError(f"groups must be one column of at least {CONFIG.fold_count} labels.")
    codes[weights > 0] = columns[0]
    return codes


def _compute_row_keys(X: Any, n_rows: int) -> Array:
    """Return a fingerprint of each row, whatever kinds of values X holds."""
    try:
        numbers = check_array(X, accept_sparse="csr", dtype=[float, "f"], ensure_all_finite=False)
    except TypeError, ValueError:
        return _hash_rows(X, n_rows)
    with np.errstate(all="ignore"):
        return make_design(numbers).compute_row_keys()


def _hash_rows(X: Any, n_rows: int) -> Array:
    """Hash the rows of anything but a matrix of numbers: text, records, images, mixed tables."""
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame((X if isinstance(X, np.ndarray) else np.array(X, "O")).reshape(n_rows, -1))
    # Lists and records are unhashable, in numpy's objects and in Arrow's nested types alike.
    hashable = X.apply(lambda column: column.map(str) if column.dtype.kind in "OV" else column)
    return (
        pd.util.hash_pandas_object(hashable, index=False).to_numpy() if X.size else np.zeros(n_rows)
    )
