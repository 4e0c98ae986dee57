"""Linear regression by minimising Catoni's estimate of the risk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.utils import Tags
lazy from sklearn.metrics import r2_score

from ._base import collect_warnings, iteration_advice, read_settings
from ._dask.regressor import RegressorOnPartitions
from ._fitting import fit_method, reporting, route_to_callbacks
from ._solver.effects.fit import fit_table
from ._solver.settings import Settings
from ._solver.sources.parallel import use_threads
from ._solver.sources.problem import Problem
from ._solver.sources.weights import Array
from ._targets import fill_missing, mask_weights, stack, target_names
from ._validation import is_dask, read_weights
from ._warnings import summarise_targets, warn


class CatoniRegressor(RegressorOnPartitions):
    """Linear regression for heavy-tailed, skewed or corrupt data.

    By default it estimates what least squares estimates, over all rows but those shown to
    be corrupt, and leaves least squares only as far as the data shows that to be safe.
    With a numeric `alpha` it minimises::

        mu / 2 + l1_penalty * |coef|_1 + l2_penalty * |coef|_2**2 / 2

    where ``mu``, Catoni's robust mean of the squared residuals ``r**2``, solves
    ``sum(phi(alpha * (r**2 - mu) / scale**2)) = 0``.

    Read more in :doc:`/method`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness, never a penalty. 0 is least squares, and larger values ignore
        more of the tail: rows beyond about ``scale / sqrt(alpha)`` lose their weight. It
        has no unit. Symmetric noise wants about 0.1, skewed costs 1e-5 or less.
    influence : {"auto", "narrow", "wide"}, default="auto"
        The function ``phi``. The narrow one ignores far rows altogether, and the wide
        one only discounts them. ``"auto"`` is narrow for a numeric `alpha`, and
        otherwise lets the automatic fit average both.
    moment : float, default=2.0
        The order, in (1, 2], of the moment that the squared residuals are taken to
        have. It shapes ``phi``, and is not the noise's tail index.
    scale : float or "auto", default="auto"
        The unit of the residuals. ``"auto"`` is their robust standard deviation, which
        does not depend on `alpha`. With 1.0, `alpha` is that of the paper [1]_.
    contamination : float or "auto", default="auto"
        For ``alpha="auto"`` only. ``"auto"`` excludes the groups of rows that are likely errors,
        with a :class:`~sklearn_catoni.exceptions.ContaminationWarning` if they matter. 0 says
        that every row is genuine. A fraction up to 0.5 says that up to that many are errors: if
        no group stands apart, the rows beyond three scales are excluded, the farthest first, and
        a skewed tail with them. Read more in :doc:`/outliers`.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        Whether sample weights count repeated rows, say how much each row matters, or are
        inverse variances. ``"auto"`` is safe under all readings: see :ref:`weights`.
    l1_penalty : float, default=0.0
        The strength of the l1 penalty, which gives exact zeros. At ``alpha=0`` it is the
        `alpha` of :class:`~sklearn.linear_model.Lasso`.
    l2_penalty : float, default=0.0
        The strength of the l2 penalty.
    l1_radius : float, default=None
        A bound on the sum of the absolute coefficients.
    penalty_factor : array-like of shape (n_features,), default=None
        A factor on each coefficient's part in both penalties and in `l1_radius`. 0 exempts a
        column, such as a treatment or a control. None is 1 for all.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that get a coefficient for each level: by default, a DataFrame's categorical,
        enum and string columns; or else names, indices or a mask; or none. One with more than 500
        levels is a fixed effect. Read more in :doc:`/categories`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    solver : {"auto", "gd", "double_weighted"}, default="auto"
        ``"auto"`` is the fast solver. The others are Algorithms 2 and 3 of [1]_, for
        study: they take no l1 option or `positive`, and with ``alpha="auto"`` they
        minimise the risk at ``alpha_``.
    learning_rate : float or "auto", default="auto"
        The step of Algorithms 2 and 3, on the columns as given. ``"auto"`` takes safe
        steps on whitened columns.
    max_iter : int, default=1000
        The most iterations of each solver, those of the automatic fit's candidates included.
    tol : float, default=1e-4
        The descent ends when its next step would move the predictions by less than
        this many robust standard deviations of the residuals. The automatic fit uses it only
        with a penalty, or for wide data: its candidates are solved to a tenth of their
        standard errors.
    warm_start : bool, default=False
        Whether a fit with a numeric `alpha` starts from the last one. The risk is not
        convex, so the start can decide which minimum is found.
    n_jobs : int, default=None
        The number of threads that share the blocks of rows of large data; -1 is one for each
        processor. The result does not depend on it, apart from rounding errors. With more
        than one, BLAS is kept to a single thread during the fit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, as :meth:`get_feature_names_out` labels them. For a two-dimensional y,
        each number below becomes an array with an entry for each target, and `weights_` and
        `outliers_` have the shape of y.
    intercept_ : float
        The intercept.
    alpha_ : float
        The robustness used. The automatic fit is an average, and this is its centre:
        refitting with it gives only nearly the same model.
    scale_ : float
        The unit used. It is 0 if the fit leaves no residuals.
    risk_ : float
        The Catoni mean of the squared residuals at ``alpha_``; for the automatic fit,
        an approximation over the inliers.
    weights_ : ndarray of shape (n_samples,)
        Each training row's robustness weight, from 0 to about 1, apart from its sample
        weight. In the automatic fit it is exactly 0 only for rows that were excluded or
        had no weight. After a fit on Dask, it and `outliers_` are lazy.
    outliers_ : ndarray of bool of shape (n_samples,)
        The rows whose robustness weight is below 0.2.
    n_iter_ : int
        The most iterations that any solver took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    See Also
    --------
    CatoniRegressorCV : Chooses the penalty by cross-validation.
    CatoniReweightedRegressor : The same risk for any regressor.

    References
    ----------
    .. [1] G. Fang, P. Li and G. Samorodnitsky, "Empirical Risk Minimization for Losses
       without Variance", Statistica Sinica, doi:10.5705/ss.202023.0329.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni import CatoniRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X @ [1.0, -2.0] + rng.normal(size=2000)
    >>> y[:3] += 500
    >>> model = CatoniRegressor().fit(X, y)
    >>> model.coef_.round(1)
    array([ 1., -2.])
    >>> np.flatnonzero(model.outliers_)
    array([0, 1, 2])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        influence: str = "auto",
        moment: float = 2.0,
        scale: float | str = "auto",
        contamination: float | str = "auto",
        weight_type: str = "auto",
        l1_penalty: float = 0.0,
        l2_penalty: float = 0.0,
        l1_radius: float | None = None,
        penalty_factor: ArrayLike | None = None,
        positive: bool = False,
        categorical_features: ArrayLike | str | None = "from_dtype",
        fit_intercept: bool = True,
        solver: str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ):
        self.alpha = alpha
        self.influence = influence
        self.moment = moment
        self.scale = scale
        self.contamination = contamination
        self.weight_type = weight_type
        self.l1_penalty = l1_penalty
        self.l2_penalty = l2_penalty
        self.l1_radius = l1_radius
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fit_method
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> CatoniRegressor:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The features, in any units. For Dask, see :doc:`/dask`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target. Each of several gets the fit that it would get alone, without the rows in
            which it is NaN.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts or relative weights: see :ref:`weights`.
        **params : dict
            With metadata routing, whatever the callbacks request, such as ``X_val``.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = read_settings(self)
        metadata = route_to_callbacks(self, params, sample_weight=sample_weight)
        if self.solver != "auto" and not settings.penalty.is_smooth:
            raise ValueError('l1_penalty, l1_radius and positive need solver="auto".')
        if is_dask(X, y, sample_weight):
            if self.solver != "auto":
                raise ValueError(
                    'With Dask input, solver must be "auto": the others take many passes.'
                )
            self._fit_partitions(X, y, sample_weight, metadata)
            return self
        self._forget_partitions()
        filled, is_observed = fill_missing(y)
        features, targets = self._read_arrays(X, filled, sample_weight, multi_output=True)
        columns = targets.reshape(len(targets), -1)
        n_steps = None if targets.ndim == 1 else columns.shape[1]
        with (
            reporting(self, X, y, metadata, n_steps) as progress,
            use_threads(effective_n_jobs(self.n_jobs)),
        ):
            fits, found = [], []
            for attributes, own in self._fit_each(features, columns, sample_weight, is_observed):
                fits.append(attributes)
                found.append(own)
                progress.advance()
            if targets.ndim == 1:
                warn(*found[0])
                self.__dict__.update(fits[0])
            else:
                warn(*summarise_targets(target_names(y), found))
                self.__dict__.update(stack(fits))
        return self

    def _fit_each(
        self, X: Any, targets: Array, sample_weight: Any, is_observed: Array | None
    ) -> Iterator[tuple[dict[str, Any], list[Warning]]]:
        """Yield each target's fitted attributes, and its warnings."""
        settings, layout = self._get_settings(), self._get_layout()
        advice = iteration_advice(None if self.solver == "auto" else settings.learning_rate)
        # Whether weights are read as counts can depend on y, and the work on X depends on that.
        firsts: dict[bool, Problem] = {}
        for index, y in enumerate(map(np.ascontiguousarray, targets.T)):
            own = mask_weights(sample_weight, is_observed, index)
            weights = read_weights(own, y, self.weight_type)
            if own is not sample_weight:
                problem = self._set_up(X, y, weights)
            elif weights.are_counts in firsts:
                problem = firsts[weights.are_counts].replace_target(y)
            else:
                problem = firsts[weights.are_counts] = self._set_up(X, y, weights)
            theta = (
                self._previous_fit(problem, index, targets.shape[1]) if self.warm_start else None
            )
            result = fit_table(problem, layout, settings, theta)
            yield self._get_attributes(problem, result), collect_warnings(self, result, advice)

    def predict(self, X: ArrayLike) -> Array:
        """Predict with the linear model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, as float64. They are a lazy array for a Dask array, and a lazy
            Series for a Dask DataFrame.
        """
        return self._predict_lazily(X) if is_dask(X) else super().predict(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the share of the variance that is explained.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As in :meth:`fit`.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is no better than a constant.
        """
        if is_dask(X, y, sample_weight):
            return self._score_partitions(X, y, sample_weight)
        targets, is_observed = fill_missing(y)
        if is_observed is None:
            return super().score(X, y, sample_weight)
        pairs = zip(targets.T, self.predict(X).reshape(len(targets), -1).T, strict=True)
        scores = [
            r2_score(*pair, sample_weight=mask_weights(sample_weight, is_observed, index))
            for index, pair in enumerate(pairs)
        ]
        return float(np.mean(scores))

    def _minimizes_risk(self, settings: Settings) -> bool:
        return settings.alpha is not None or self.solver != "auto"

    def _identify_estimator(self) -> str:
        estimator = super()._identify_estimator()
        return "fit" if estimator == "robust_average" else estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
