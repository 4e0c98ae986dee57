"""`CatoniTweedieRegressor` with its penalty chosen by cross-validation."""

from typing import Any

from numpy.typing import ArrayLike

from ._fitting import fit_method
from ._log_link import LogLinkRegressor
from ._penalty_path import PenaltyPathRegressor


class CatoniTweedieRegressorCV(LogLinkRegressor, PenaltyPathRegressor):
    """A robust model with a log link, and a cross-validated elastic net penalty.

    The final model is the :class:`CatoniTweedieRegressor` whose penalty has the least held-out
    deviance. The large amounts are capped for that comparison too, so a few claims do not decide
    it. Penalties depend on the columns' units, so standardise the numeric ones.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness, never a penalty: see :class:`CatoniTweedieRegressor`.
    power : float, default=1.5
        The variance power, from 1 (Poisson) to 2 (Gamma).
    l1_ratio : float or list of float, default=1.0
        As in :class:`CatoniRegressorCV`.
    eps : float, default=1e-3
        As in :class:`CatoniRegressorCV`.
    penalties : int or array-like, default=50
        As in :class:`CatoniRegressorCV`.
    influence : {"auto", "narrow", "wide"}, default="auto"
        As in :class:`CatoniTweedieRegressor`.
    moment : float, default=2.0
        As in :class:`CatoniTweedieRegressor`.
    scale : float or "auto", default="auto"
        As in :class:`CatoniTweedieRegressor`.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniTweedieRegressor`.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniTweedieRegressor`.
    penalty_factor : array-like of shape (n_features,), default=None
        As in :class:`CatoniTweedieRegressor`.
    positive : bool, default=False
        As in :class:`CatoniTweedieRegressor`.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in :class:`CatoniTweedieRegressor`.
    fit_intercept : bool, default=True
        As in :class:`CatoniTweedieRegressor`.
    max_iter : int, default=1000
        As in :class:`CatoniTweedieRegressor`.
    tol : float, default=1e-4
        As in :class:`CatoniTweedieRegressor`.
    cv : int, splitter or iterable, default=None
        As in :class:`CatoniRegressorCV`.
    verbose : int, default=0
        As in :class:`CatoniRegressorCV`.
    n_jobs : int, default=None
        As in :class:`CatoniRegressorCV`.

    Attributes
    ----------
    penalty_, l1_ratio_, penalties_, risk_path_
        As in :class:`CatoniRegressorCV`. The risk is that of the deviances.
    coef_, intercept_, alpha_, scale_, risk_, weights_, outliers_, n_iter_
        As in :class:`CatoniTweedieRegressor`.
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and any names that they had.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni import CatoniTweedieRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 20))
    >>> cost = np.exp(0.5 * X[:, 3]) * (rng.random(3000) < 0.3) * rng.pareto(1.8, 3000)
    >>> model = CatoniTweedieRegressorCV(penalties=20).fit(X, cost)
    >>> np.flatnonzero(abs(model.coef_) > 0.2)
    array([3])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        power: float = 1.5,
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
        self.power = power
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
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> CatoniTweedieRegressorCV:
        """Choose the penalty, and fit the model to all rows.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            As in :meth:`CatoniTweedieRegressor.fit`, in memory.
        groups : array-like of shape (n_samples,), default=None
            Labels for a splitter that takes them.
        **params : dict
            With metadata routing, whatever else the splitter or the callbacks request.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._has_offset = offset is not None
        self._warn_of_separation(self._fit_path(X, y, sample_weight, groups, params, offset=offset))
        return self
