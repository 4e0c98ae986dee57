"""Robust means of samples."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ._dask.location import compute_partitioned_means
from ._parameters import NOISE_EXPONENTS, check_parameters, given
from ._solver.influence import Influence
from ._solver.location import solve_location
from ._solver.paper.median import solve_geometric_median
from ._solver.pipeline import fit_model
from ._solver.settings import Settings
from ._solver.sources.problem import make_location_problem
from ._solver.sources.source import Source
from ._solver.sources.weights import Array, Weights
from ._validation import check_magnitudes, check_weights, is_dask, read_weights, refuse_ambiguous
from ._warnings import describe_nonconvergence, describe_reports, warn


def catoni_mean(
    x: ArrayLike,
    alpha: float | str = "auto",
    *,
    axis: int | None = None,
    influence: str = "auto",
    moment: float = 2.0,
    scale: float | str = "auto",
    contamination: float | str = "auto",
    moment_bound: float | None = None,
    delta: float = 0.05,
    sample_weight: ArrayLike | None = None,
    weight_type: str = "auto",
) -> Any:
    """Estimate a mean in spite of heavy tails.

    With a numeric `alpha`, this is the root ``mu`` of
    ``sum(phi(alpha * (x - mu) / scale)) = 0``; of an interval of roots, the middle.

    Parameters
    ----------
    x : array-like or Dask collection
        The sample. On Dask, `axis` can be None or 0: see :doc:`/dask`.
    alpha : float or "auto", default="auto"
        The robustness: 0 is the mean, and large values near the median. ``"auto"`` uses
        `moment_bound` if there is one, and otherwise estimates the mean as
        :class:`CatoniRegressor` estimates its level.
    axis : int, default=None
        The axis to average along. None averages all entries.
    influence : {"auto", "narrow", "wide"}, default="auto"
        The function ``phi``. ``"auto"`` is narrow, unless `alpha` is left to choose.
    moment : float, default=2.0
        The order, in (1, 2], of the moment that `x` is taken to have.
    scale : float or "auto", default="auto"
        The unit of a numeric `alpha`. ``"auto"`` is the robust standard deviation.
    contamination : float or "auto", default="auto"
        As in :class:`CatoniRegressor`, for the automatic estimate.
    moment_bound : float, default=None
        A known bound on ``E|x - mean|**moment``. With it, `alpha` is that of Theorem 1
        of Fang, Li and Samorodnitsky, whose error bound then holds. There is a warning
        if the sample is too small for the theorem's conditions.
    delta : float, default=0.05
        The chance with which that bound may fail.
    sample_weight : array-like, default=None
        One weight for each entry along `axis`: see :ref:`weights`.
    weight_type : {"auto", "frequency", "relative", "precision"}, default="auto"
        As in :class:`CatoniRegressor`.

    Returns
    -------
    float or ndarray
        The estimates, shaped like `x` without `axis`.

    Examples
    --------
    >>> from sklearn_catoni import catoni_mean
    >>> round(catoni_mean([9.8, 10.1, 9.9, 10.2, 10.0, 9.7, 10.3, 1000.0], contamination=0.2), 1)
    10.0
    >>> catoni_mean([[1.0, 2.0], [3.0, 6.0]], alpha=0, axis=0)
    array([2., 4.])
    """
    check_parameters(alpha=alpha, influence=influence, moment=moment, scale=scale)
    check_parameters(contamination=contamination, moment_bound=moment_bound, delta=delta)
    check_parameters(weight_type=weight_type)
    if moment_bound is not None and alpha != "auto":
        raise ValueError("moment_bound sets alpha: give only one of them.")
    phi = Influence(influence, float(moment))
    settings = Settings(
        given(alpha),
        phi,
        given(scale),
        given(contamination),
        noise_exponent=NOISE_EXPONENTS.get(weight_type),
    )

    def get_settings(size: float) -> Settings:
        """Return the settings for so many observations."""
        if moment_bound is None:
            return settings
        if not phi.meets_conditions(size, delta):
            warn(
                f"{size:.0f} values are too few for the conditions of Theorem 1 at "
                f"moment={moment} and delta={delta}, so its error bound is not guaranteed."
            )
        return replace(
            settings, alpha=phi.compute_theorem_alpha(size, moment_bound, delta), scale=1.0
        )

    if is_dask(x, sample_weight):
        return compute_partitioned_means(
            x, axis, sample_weight, weight_type, get_settings, _compute_mean
        )
    refuse_ambiguous(x=x)
    x = check_array(x, ensure_2d=False, allow_nd=True, dtype=np.float64, input_name="x")
    check_magnitudes(x=np.ravel(x))
    values = np.ravel(x) if axis is None else np.moveaxis(np.asarray(x), axis, 0)
    shape, values = values.shape[1:], values.reshape(len(values), -1)
    if axis is None and sample_weight is not None and np.ndim(sample_weight) > 1:
        sample_weight = np.ravel(np.asarray(sample_weight))
    weights = read_weights(sample_weight, values[:, 0], weight_type)
    if not weights.values.all():
        values, weights = values[weights.values > 0], weights[weights.values > 0]
    means = _compute_means(values, weights, get_settings(weights.size))
    return means.reshape(shape) if shape else float(means[0])


def _compute_means(values: Array, weights: Weights, settings: Settings) -> Array:
    """Return the mean of each column."""
    if settings.alpha is None:
        return np.array(
            [_compute_mean(make_location_problem(column, weights), settings) for column in values.T]
        )
    scales = settings.scale or np.array(
        [weights.compute_scale(column) or 1.0 for column in values.T]
    )
    return solve_location(values, settings.alpha / scales, settings.influence, weights)


def _compute_mean(source: Source, settings: Settings) -> float:
    """Return the mean of a regression without columns."""
    if settings.alpha is not None:
        values, weights = source.request_distribution(attrgetter("target"))()
        return _compute_means(values[:, None], weights, settings)[0]
    result = fit_model(source, settings)
    warn(
        *describe_nonconvergence("catoni_mean", result.solution, ""),
        *describe_reports(result.reports),
    )
    return source.sample.unpack(result.solution.theta)[1]


def geometric_median(
    points: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-9,
    max_iter: int = 10_000,
) -> Array:
    """Find the point with the least total Euclidean distance to the given ones.

    Parameters
    ----------
    points : array-like of shape (n_points, n_dimensions)
        The points.
    sample_weight : array-like of shape (n_points,), default=None
        The weight of each point's distance.
    tol : float, default=1e-9
        The search ends with a step below this share of a typical distance.
    max_iter : int, default=10000
        The most iterations.

    Returns
    -------
    ndarray of shape (n_dimensions,)
        The geometric median.

    Examples
    --------
    >>> from sklearn_catoni import geometric_median
    >>> geometric_median([[0, 0], [2, 0], [0, 2], [900, 900]]).round(3)
    array([1., 1.])
    """
    check_parameters(tol=tol, max_iter=max_iter)
    refuse_ambiguous(points=points)
    values = check_array(points, dtype=np.float64, input_name="points")
    weights = Weights(check_weights(sample_weight, len(values)))
    values, weights = values[weights.values > 0], weights[weights.values > 0]
    descent = solve_geometric_median(values, weights, tol, max_iter)
    warn(*describe_nonconvergence("geometric_median", descent, "Raise max_iter or tol."))
    return descent.theta @ values
