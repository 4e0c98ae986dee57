"""`CatoniRegressor` with its penalty chosen by cross-validation."""

from typing import Any

from numpy.typing import ArrayLike

from ._fitting import fit_method
from ._penalty_path import PenaltyPathRegressor


class CatoniRegressorCV(PenaltyPathRegressor):
    """Robust linear regression with a cross-validated elastic net penalty.

    Each fold is fitted along a warm-started path of penalties. The one with the least
    robust risk on the held-out rows wins, and the final model is the
    :class:`CatoniRegressor` with ``l1_penalty = penalty_ * l1_ratio_`` and
    ``l2_penalty = penalty_ * (1 - l1_ratio_)``. Penalties depend on the columns' units,
    so standardise those that differ.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness, never a penalty: see :class:`CatoniRegressor`.
    l1_ratio : float or list of float, default=1.0
        The l1 share of the penalty: 1 is the lasso and 0 ridge. Each of a list is tried.
    eps : float, default=1e-3
        The ratio of the path's least penalty to its greatest.
    penalties : int or array-like, default=50
        The number of penalties on the path, or the penalties themselves.
    influence : {"auto", "narrow", "wide"}, default="auto"
        As in :class:`CatoniRegressor`.
    moment : float, default=2.0
        As in :class:`CatoniRegressor`.
    scale : float or "auto", default="auto"
        As in :class:`CatoniRegressor`.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`.
    penalty_factor : array-like of shape (n_features,), default=None
        As in :class:`CatoniRegressor`.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in :class:`CatoniRegressor`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=1000
        The most iterations of each fit.
    tol : float, default=1e-4
        As in :class:`CatoniRegressor`.
    cv : int, splitter or iterable, default=None
        The folds, as in :func:`~sklearn.model_selection.cross_val_score`. None is five.
    verbose : int, default=0
        Above 0, progress through the folds is printed.
    n_jobs : int, default=None
        The number of paths fitted at once. None is one, and -1 all processors.

    Attributes
    ----------
    penalty_ : float
        The chosen penalty.
    l1_ratio_ : float
        The chosen l1 share.
    penalties_ : ndarray of shape (n_penalties,) or (n_l1_ratios, n_penalties)
        The path, in falling order.
    risk_path_ : ndarray, shaped like `penalties_`
        The validation risk, over all folds together. With more columns than rows it is NaN
        for the smallest penalties, from where a fold overfits and no longer improves.
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    alpha_, scale_, risk_ : float
        As in :class:`CatoniRegressor`.
    weights_, outliers_ : ndarray of shape (n_samples,)
        As in :class:`CatoniRegressor`.
    n_iter_ : int
        The iterations of the final descent.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni import CatoniRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 200))
    >>> y = 3 * X[:, 0] - 3 * X[:, 1] + rng.standard_cauchy(100)
    >>> model = CatoniRegressorCV(penalties=30).fit(X, y)
    >>> np.flatnonzero(abs(model.coef_) > 1)
    array([0, 1])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        l1_ratio: float | ArrayLike = 1.0,
        eps: float = 1e-3,
        penalties: int | ArrayLike = 50,
        influence: str = "auto",
        moment: float = 2.0,
        scale: float | str = "auto",
        contamination: float | str = "auto",
        weight_type: str = "auto",
        penalty_factor: ArrayLike | None = None,
        positive: bool = False,
        categorical_features: ArrayLike | str | None = "from_dtype",
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ):
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.penalties = penalties
        self.influence = influence
        self.moment = moment
        self.scale = scale
        self.contamination = contamination
        self.weight_type = weight_type
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fit_method
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> CatoniRegressorCV:
        """Choose the penalty, and fit the model to all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts or relative weights, for fitting and for validation.
        groups : array-like of shape (n_samples,), default=None
            Labels for a splitter that takes them.
        **params : dict
            With metadata routing, whatever else the splitter or the callbacks request.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit_path(X, y, sample_weight, groups, params)
        return self
