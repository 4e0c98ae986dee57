"""Robust regression with a log link, for claims, costs and counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
lazy import pandas as pd

from ._base import iteration_advice, read_settings
from ._dask.regressor import RegressorOnPartitions
from ._fitting import fit_method, reporting, route_to_callbacks
from ._inference import OTHER_DATA
from ._log_link import LogLinkRegressor, check_target, exponentiate, read_offset
from ._solver.effects.fit import fit_table
from ._solver.settings import Settings
from ._solver.sources.design import Design
from ._solver.sources.parallel import use_threads
from ._solver.sources.problem import Problem
from ._solver.sources.source import Deferred, Source
from ._solver.sources.weights import Array
from ._validation import is_dask
lazy from ._tables import Analysis, Quantities, Table


class CatoniTweedieRegressor(LogLinkRegressor, RegressorOnPartitions):
    """A generalised linear model with a log link, whose large losses are capped for you.

    It predicts ``exp(X @ coef_ + intercept_ + offset)``, so predictions are positive and
    effects multiply. By default it caps the large amounts softly, as far as that costs less
    in bias than it saves in noise, and keeps their total. With a numeric `alpha` it minimises::

        mu / 2 + l1_penalty * |coef|_1 + l2_penalty * |coef|_2**2 / 2

    where ``mu``, Catoni's robust mean of the unit deviances ``d``, solves
    ``sum(phi(alpha * (d - mu) / scale**2)) = 0``.

    Read more in :doc:`/log_link`.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The robustness, never a penalty. 0 is :class:`~sklearn.linear_model.TweedieRegressor`.
        A larger number ignores more of the tail, and so predicts less than the mean.
    power : float, default=1.5
        The variance is taken to grow as this power of the mean: 1 for counts (Poisson), 2
        for positive amounts (Gamma), and between them for amounts with exact zeros.
    influence : {"auto", "narrow", "wide"}, default="auto"
        The function ``phi``. ``"auto"`` is narrow for a numeric `alpha`, and otherwise wide.
    moment : float, default=2.0
        As in :class:`CatoniRegressor`.
    scale : float or "auto", default="auto"
        The unit of the deviance residuals. ``"auto"`` is their robust standard deviation
        over the rows of positive y, in the automatic fit.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`. Errors in y are judged on the log scale, after the offset.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`. Exposures are relative weights.
    l1_penalty : float, default=0.0
        The strength of the l1 penalty, which gives exact zeros.
    l2_penalty : float, default=0.0
        The strength of the l2 penalty: the `alpha` of scikit-learn's ``TweedieRegressor``.
    l1_radius : float, default=None
        A bound on the sum of the absolute coefficients.
    penalty_factor : array-like of shape (n_features,), default=None
        As in :class:`CatoniRegressor`.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in :class:`CatoniRegressor`.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalised.
    max_iter : int, default=1000
        The most iterations of each solver, those of the automatic fit's candidates included.
    tol : float, default=1e-4
        The descent ends when its next step would move the predictions by less than about
        this fraction of themselves. The automatic fit's robust candidates, and its baseline above
        32,768 rows, are instead solved to a small fraction of their standard errors.
    warm_start : bool, default=False
        Whether a fit with a numeric `alpha` starts from the last one.
    n_jobs : int, default=None
        As in :class:`CatoniRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients. Their exponentials are the relativities.
    intercept_ : float
        The intercept.
    alpha_ : float
        The robustness used. For the automatic fit, it only indicates where the cap lies.
    scale_ : float
        The unit used.
    risk_ : float
        The Catoni mean of the unit deviances at ``alpha_``; for the automatic fit, an
        approximation over the inliers.
    weights_ : ndarray of shape (n_samples,)
        Each training row's robustness weight, from 0 to about 1. In the automatic fit it is
        the fraction of the row's y that the slopes saw; the intercept still counts the rest. It is
        exactly 0 there only for rows that were excluded or had no weight. After a fit on
        Dask, it and `outliers_` are lazy.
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
    CatoniRegressor : For effects that add, and for targets of either sign.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni import CatoniTweedieRegressor
    >>> rng = np.random.default_rng(0)
    >>> young = rng.integers(2, size=(20_000, 1))
    >>> has_claim = rng.random(20_000) < 0.1 * (1 + young[:, 0])
    >>> cost = has_claim * 1000 * rng.pareto(1.8, 20_000)
    >>> model = CatoniTweedieRegressor().fit(young, cost)
    >>> np.exp(model.coef_).round(1)
    array([2.])
    """

    _offset_checksums: Array

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        power: float = 1.5,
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
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ):
        self.alpha = alpha
        self.power = power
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
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fit_method
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> CatoniTweedieRegressor:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The features, in any units. For Dask, see :doc:`/dask`.
        y : array-like of shape (n_samples,)
            The target: not negative, and positive if `power` is 2.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, such as their exposures if y is an amount per exposure.
        offset : array-like of shape (n_samples,), default=None
            A known term of the log of the mean, such as the log of an exposure.
        **params : dict
            With metadata routing, whatever the callbacks request, such as ``X_val``.

        Returns
        -------
        self
            The fitted estimator.
        """
        read_settings(self)
        metadata = route_to_callbacks(self, params, sample_weight=sample_weight, offset=offset)
        self._has_offset = offset is not None
        if is_dask(X, y, sample_weight, offset):
            result = self._fit_partitions(X, y, sample_weight, metadata, offset=offset)
        else:
            self._forget_partitions()
            problem = self._problem(X, y, sample_weight, offset=offset)
            theta = self._previous_fit(problem) if self.warm_start else None
            with reporting(self, X, y, metadata), use_threads(effective_n_jobs(self.n_jobs)):
                result = fit_table(problem, self._get_layout(), self._get_settings(), theta)
                self._store(problem, result, iteration_advice(None))
        self._warn_of_separation(result)
        return self

    def _get_target_check(self) -> Callable[[Array, Array], None]:
        return partial(check_target, self.power)

    def _request_checksums(self, source: Source) -> Deferred[dict[str, Array]]:
        get_others, get_sums = super()._request_checksums(source), source.request(_sum_offsets)

        def finish() -> dict[str, Array]:
            first, total = get_sums()
            checksums = np.array([source.sample.origin, first, total / source.row_count**0.5])
            return get_others() | {"_offset_checksums": checksums}

        return finish

    def _check_training_data(self, pilot: Problem, checksums: dict[str, Array]) -> None:
        super()._check_training_data(pilot, checksums)
        if not np.allclose(checksums["_offset_checksums"], self._offset_checksums, atol=1e-5):
            raise ValueError(f"offset differs from that of the fit. {OTHER_DATA}")

    def summary(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
        groups: ArrayLike | None = None,
        lags: int | str | None = None,
    ) -> pd.DataFrame:
        """Tabulate the coefficients and the relativities, with their intervals.

        For the automatic fit, the table is that of the plain model on the inliers, and
        ``coef_`` has the model's own coefficients. The intervals need neither the variance power
        nor the amounts' distribution to be right.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            The data that the model was fitted to. Other data is refused.
        confidence_level, groups, lags
            As in :meth:`CatoniRegressor.summary`.

        Returns
        -------
        DataFrame
            The table of :meth:`CatoniRegressor.summary`, and the exponentials of ``coef``,
            ``lower`` and ``upper``: ``relativity``, ``relativity_lower`` and
            ``relativity_upper``. The intercept's is the base rate.
        """
        return self._summarize(confidence_level, X, y, sample_weight, groups, lags, offset=offset)

    def covariance(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        lags: int | str | None = None,
    ) -> pd.DataFrame:
        """Estimate the covariance matrix of the coefficients, behind :meth:`summary`.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            The data that the model was fitted to.
        groups, lags : default=None
            As in :meth:`CatoniRegressor.summary`.

        Returns
        -------
        DataFrame
            A square table, labelled like the rows of :meth:`summary`.
        """
        return self._estimate_covariance(X, y, sample_weight, groups, lags, offset=offset)

    def _minimizes_risk(self, settings: Settings) -> bool:
        return settings.alpha is not None

    def _identify_estimator(self) -> str:
        return "plain_glm"

    def _table(self, analysis: Analysis, names: list[str], confidence_level: float) -> Table:
        table = super()._table(analysis, names, confidence_level)
        table["relativity"] = exponentiate(table["coef"])
        for end in "lower", "upper":
            table[f"relativity_{end}"] = exponentiate(table[end])
        return table

    def _mean_prediction(
        self, analysis: Analysis, design: Design, shares: Array, offset: Any = None
    ) -> Quantities:
        known = analysis.linearization.source.sample.origin + read_offset(offset, design.row_count)
        means = shares * exponentiate(design.predict(analysis.linearization.theta) + known)
        return Quantities(design.project(means)[None], means.sum()[None])


def _sum_offsets(problem: Problem) -> tuple[float, float]:
    """Return the very first offset, and the sum of all against a fixed sequence."""
    offset = problem.offset
    assert offset is not None
    total = float(np.cos(problem.get_indices()) @ offset) if offset.any() else 0.0
    return offset[0] * (not problem.first_index), total
