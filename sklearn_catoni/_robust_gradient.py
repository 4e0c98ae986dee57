"""Linear regression by robust gradient descent."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from ._base import iteration_advice, read_settings
from ._fitting import fit_method, reporting, route_to_callbacks
from ._inference import RegressorWithIntervals
from ._solver.effects.fit import fit_table_by
from ._solver.paper.gradient import fit_gradient


class RobustGradientRegressor(RegressorWithIntervals):
    """Linear regression in which each coordinate of the gradient is a Catoni mean.

    This is Algorithm 1 of Fang, Li and Samorodnitsky. With ``g`` the robust mean of the
    rows' gradients ``-2 * residual * x``, the fit solves ``g / 2 + l2_penalty * coef = 0``.

    With a numeric `alpha` it is not for a large share of corrupt rows: each keeps a
    bounded pull. :class:`CatoniRegressor` is faster and more accurate.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness: gradients level off at about ``1 / alpha`` scales, and 0 is least
        squares. ``"auto"`` sets aside corrupt rows, judges the tail and sets the mean
        prediction as :class:`CatoniRegressor` does.
    gradient : {"catoni", "trimmed", "mean"}, default="catoni"
        How gradients are averaged. The paper's baselines are ``"trimmed"``, which zeroes
        those beyond ``1 / alpha`` scales, and the plain ``"mean"``.
    influence : {"narrow", "wide"}, default="narrow"
        Catoni's function: bounded, or growing like a logarithm.
    moment : float, default=2.0
        The order, in (1, 2], of the moment that the gradients are taken to have.
    scale : float or "auto", default="auto"
        The unit of the gradients. ``"auto"`` takes the uncorrelated columns nearest to the
        standardised ones, and gives each its own: twice the residuals' robust standard
        deviation times the column's typical size.
        A number applies to all columns as given, as in the paper, so standardise them.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`, for ``alpha="auto"``.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`.
    l2_penalty : float, default=0.0
        The strength of the l2 penalty.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in :class:`CatoniRegressor`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    learning_rate : float or "auto", default="auto"
        A number takes the paper's fixed steps. ``"auto"`` reaches the same fit much
        sooner, by preconditioned and accelerated ones.
    max_iter : int, default=1000
        The most iterations.
    tol : float, default=1e-4
        The fit ends when its next step would move the predictions by less than this
        many robust standard deviations of the residuals.
    warm_start : bool, default=False
        Whether a fit with a numeric `alpha` starts from the last one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    alpha_ : float
        The robustness used.
    scale_ : float
        The given `scale`, or else the robust standard deviation of the residuals.
    weights_ : ndarray of shape (n_samples,)
        The share of each training row's residual that reaches the intercept's gradient.
    outliers_ : ndarray of bool of shape (n_samples,)
        The rows for which that share is below 0.2.
    n_iter_ : int
        The iterations run.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    Examples
    --------
    >>> from sklearn_catoni import RobustGradientRegressor
    >>> from sklearn_catoni.datasets import make_pareto_regression
    >>> X, y, coef = make_pareto_regression(20_000, 3, coef=True, random_state=0)
    >>> model = RobustGradientRegressor().fit(X, y)
    >>> bool(abs(model.coef_ - coef).max() < 0.1)
    True
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        gradient: str = "catoni",
        influence: str = "narrow",
        moment: float = 2.0,
        scale: float | str = "auto",
        contamination: float | str = "auto",
        weight_type: str = "auto",
        l2_penalty: float = 0.0,
        categorical_features: ArrayLike | str | None = "from_dtype",
        fit_intercept: bool = True,
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
    ):
        self.alpha = alpha
        self.gradient = gradient
        self.influence = influence
        self.moment = moment
        self.scale = scale
        self.contamination = contamination
        self.weight_type = weight_type
        self.l2_penalty = l2_penalty
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start

    @fit_method
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> RobustGradientRegressor:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,)
            The target.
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
        problem = self._problem(X, y, sample_weight)
        theta = self._previous_fit(problem) if self.warm_start else None
        with reporting(self, X, y, metadata):
            descend = partial(fit_gradient, gradient=self.gradient, theta=theta)
            fit = fit_table_by(descend, problem, self._get_layout(), settings)
            self._store(problem, fit, iteration_advice(settings.learning_rate))
        return self
