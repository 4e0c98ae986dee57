"""Linear regression by a median of fits on disjoint blocks of rows."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from ._base import read_settings
from ._fitting import fit_method, reporting, route_to_callbacks
from ._inference import RegressorWithIntervals
from ._solver.effects.fit import fit_table_by
from ._solver.paper.median import fit_median
from ._solver.pipeline import FitResult
from ._solver.settings import Settings
from ._solver.sources.problem import Problem


class GeometricMedianRegressor(RegressorWithIntervals):
    """The geometric median of linear fits on random disjoint blocks of rows.

    The distance between two fits is that between their predictions, so the columns'
    units do not matter.

    It is not for data with few rows per column, where only one block fits. With
    ``alpha=0`` it is not for corrupt rows either, once they reach half of the blocks.
    :class:`CatoniRegressor` is usually more accurate.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness of each block's fit, as in :class:`CatoniRegressor`, with one
        scale for all blocks. 0 is the median of least squares fits that the literature
        studies. With ``"auto"``, all rows together decide which are corrupt, the alpha,
        the scale and the mean prediction. Each block's slopes rest on its own rows.
    n_blocks : int or "auto", default="auto"
        The number of blocks. ``"auto"`` is 5, or fewer if a block would have under ten
        rows for each parameter. With ``alpha="auto"``, rows count for less where a few of
        high leverage carry the fit.
    method : {"geometric", "medoid"}, default="geometric"
        Minsker's geometric median, or the block fit with the least median distance to
        the others.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`, for ``alpha="auto"``.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`.
    l2_penalty : float, default=0.0
        The strength of the l2 penalty in each block.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in :class:`CatoniRegressor`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    n_jobs : int, default=None
        The number of threads that fit blocks. None is one, and -1 all processors.
    random_state : int, RandomState or None, default=0
        Seeds the blocks. They do not depend on the order of the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    alpha_ : float
        The robustness of the blocks' fits.
    scale_ : float
        The robust standard deviation of the residuals.
    weights_ : ndarray of shape (n_samples,)
        Each training row's robustness weight, as in :class:`CatoniRegressor`.
    outliers_ : ndarray of bool of shape (n_samples,)
        The rows whose weight is below 0.2.
    n_blocks_ : int
        The number of blocks used.
    n_iter_ : int
        The most iterations that a block took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.

    Examples
    --------
    >>> from sklearn_catoni import GeometricMedianRegressor
    >>> from sklearn_catoni.datasets import make_pareto_regression
    >>> X, y, coef = make_pareto_regression(20_000, 3, coef=True, random_state=0)
    >>> model = GeometricMedianRegressor().fit(X, y)
    >>> model.n_blocks_, bool(abs(model.coef_ - coef).max() < 0.1)
    (5, True)
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        n_blocks: int | str = "auto",
        method: str = "geometric",
        contamination: float | str = "auto",
        weight_type: str = "auto",
        l2_penalty: float = 0.0,
        categorical_features: ArrayLike | str | None = "from_dtype",
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ):
        self.alpha = alpha
        self.n_blocks = n_blocks
        self.method = method
        self.contamination = contamination
        self.weight_type = weight_type
        self.l2_penalty = l2_penalty
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.random_state = random_state

    @fit_method
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> GeometricMedianRegressor:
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
        n_blocks = None if isinstance(self.n_blocks, str) else self.n_blocks
        if n_blocks and n_blocks > (n_rows := max(problem.weights.size, len(problem.y))):
            raise ValueError(f"n_blocks={n_blocks} is more than the {n_rows:.0f} samples.")
        parallel = Parallel(self.n_jobs, prefer="threads")

        def fit_blocks(problem: Problem, settings: Settings) -> FitResult:
            fit, self.n_blocks_ = fit_median(
                problem,
                settings,
                block_count=n_blocks,
                method=self.method,
                rng=check_random_state(self.random_state),
                run=lambda function, blocks: parallel(map(delayed(function), blocks)),
            )
            return fit

        with reporting(self, X, y, metadata):
            fit = fit_table_by(fit_blocks, problem, self._get_layout(), settings)
            self._store(problem, fit, "Lower n_blocks or alpha, or add an l2_penalty.")
        return self
