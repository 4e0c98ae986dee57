"""The errors of linear functions of a fit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.problem import Problem
from ..sources.sampling import Inclusion, is_large, request_sample
from ..sources.source import Deferred
from ..sources.weights import TINY, Array
from .clusters import Clustering, compute_clustered_errors
from .linearization import Linearization, Terms
from .serial import choose_lags, compute_newey_west

# A function is undetermined if this fraction of it lies outside what the rows can show.
IDENTIFICATION_TOLERANCE = 1e-6


class Errors(NamedTuple):
    """The sampling errors of some functions.

    Attributes
    ----------
    skewness
        That of each estimate, if it is a mean; otherwise zero.
    unidentified, single_cluster
        Masks of the functions that the columns do not determine, and of those that rest on
        one cluster. Their covariances are NaN.
    lags
        The number of lags that was used, if any.
    """

    covariance: Array
    degrees_of_freedom: Array
    skewness: Array
    unidentified: Array
    single_cluster: Array
    lags: int | None


def estimate_errors(
    linearization: Linearization,
    functions: Array,
    groups: Sequence[Clustering] = (),
    lags: int | str | None = None,
) -> Errors:
    """Estimate the errors of ``functions @ theta``.

    Rows may depend on each other within the clusters of `groups`, or over a number of `lags`,
    which may be ``"auto"``.
    """
    basis, whitened = linearization.basis, functions @ linearization.basis.T
    effects, single_cluster, lag_count = (
        whitened @ linearization.bread,
        np.zeros(len(whitened), bool),
        None,
    )
    # In a difference skews cancel, so only the functions that a shift of y would move have one.
    are_means = np.abs(
        whitened @ (basis @ linearization.whitener.gram.mean_row)
    ) > IDENTIFICATION_TOLERANCE * np.linalg.norm(whitened, axis=1)
    # Any unit near the errors' own keeps the cubes in range.
    units = np.linalg.norm(effects, axis=1) * linearization.typical_residual
    skewed = are_means & (units > 0)
    thetas = effects[skewed] @ basis / units[skewed, None]
    # Clusters give their own degrees of freedom.
    get_freedom = None if groups else _request_degrees_of_freedom(linearization, whitened)
    meat, cubes = linearization.reduce(
        partial(_sum_moments, None if groups or lags else basis, thetas)
    )
    if get_freedom is None:
        meat, freedom, single_cluster = compute_clustered_errors(linearization, whitened, groups)
    elif lags:
        lag_count = choose_lags(linearization) if isinstance(lags, str) else lags
        meat = compute_newey_west(linearization, lag_count)
        # Bartlett's window averages this many independent estimates.
        window_count = 1.5 * linearization.source.row_count / (lag_count + 1)
        freedom = np.minimum(get_freedom(), window_count)
    else:
        freedom = get_freedom()
    covariance, skewness = _assemble(linearization, functions, meat), np.zeros(len(whitened))
    variances = covariance.diagonal()[skewed] / units[skewed] ** 2
    skewness[skewed] = cubes / np.where(variances > 0, variances, np.inf) ** 1.5
    parts, sizes = compute_unidentified_parts(linearization, functions)
    unidentified = np.linalg.norm(parts, axis=1) > IDENTIFICATION_TOLERANCE * sizes
    unknown = unidentified | single_cluster
    covariance[unknown] = covariance[:, unknown] = np.nan
    return Errors(
        covariance, freedom, skewness, unidentified, single_cluster & ~unidentified, lag_count
    )


def compute_covariance(linearization: Linearization) -> Array:
    """Return the covariance of theta, for independent rows."""
    basis = linearization.basis
    meat = linearization.reduce(partial(_sum_moments, basis, basis[:0]))[0]
    return _assemble(linearization, np.eye(basis.shape[1]), meat)


def _assemble(linearization: Linearization, functions: Array, meat: Array) -> Array:
    """Return the covariance of some functions, given that of the scores."""
    effects = functions @ linearization.basis.T @ linearization.bread
    errors = np.reshape(linearization.exclusion_errors, (-1, functions.shape[1])) @ functions.T
    return effects @ meat @ effects.T + errors.T @ errors


def _sum_moments(basis: Array | None, thetas: Array, terms: Terms) -> tuple[Array | float, Array]:
    """Return the scores' covariance in any `basis`, and the third moments along some `thetas`."""
    design, weights = terms.problem.design, terms.problem.weights
    scores, variance = terms.held_out_scores / terms.size, weights.variance
    factors = variance * weights.per_observation

    def sum_cubes(rows: slice, effects: Array) -> Array:
        influences = effects * scores[rows]
        return (influences * influences * influences) @ factors[rows]

    meat = 0.0 if basis is None else design.sum_products(basis, variance * scores**2)
    cubes = design.map_predictions(thetas, sum_cubes) if len(thetas) else [np.zeros(0)]
    return meat, np.sum(cubes, axis=0)


def _request_degrees_of_freedom(linearization: Linearization, whitened: Array) -> Deferred[Array]:
    """Request the effective number of rows of each function, less one (Satterthwaite)."""
    source, compute_terms = linearization.source, linearization.compute_terms
    get_sample = lambda: source.sample  # noqa: E731
    if is_large(source.row_count, 0):
        rate = CONFIG.sample_rows / len(linearization.basis)
        get_sample = request_sample(
            source, partial(_include_by_hat, compute_terms, rate), CONFIG.sample_rows
        )

    def finish() -> Array:
        sample = get_sample()
        variance = sample.weights.variance
        fourth = variance * sample.weights.per_observation**2

        def sum_powers(rows: slice, effects: Array) -> Array:
            squares = (effects * (variance[rows] > 0)) ** 2
            return np.array([squares @ variance[rows], squares**2 @ fourth[rows]])

        moments = np.sum(
            sample.design.map_predictions(whitened @ linearization.basis, sum_powers), axis=0
        )
        freedom = moments[0] ** 2 / np.maximum(moments[1], TINY) - 1
        return freedom.clip(1, max(linearization.whitener.gram.size - len(linearization.basis), 1))

    return finish


def _include_by_hat(
    compute_terms: Callable[[Problem], Terms], rate: float, problem: Problem
) -> Inclusion:
    return Inclusion(
        rate * problem.get_cached(compute_terms).hat * problem.weights.observations.values
    )


def compute_unidentified_parts(
    linearization: Linearization, functions: Array
) -> tuple[Array, Array]:
    """Return the part of each function that can change while no prediction does, and its size."""
    whitener, gram = linearization.whitener, linearization.whitener.gram
    spreads = np.sqrt(np.where(gram.variance > 0, gram.variance, 1))
    slopes = (functions[:, 1:] - functions[:, :1] * gram.mean) / spreads
    sizes = np.maximum(np.linalg.norm(slopes, axis=1), np.abs(functions[:, 0]))
    if whitener.rank == len(gram.mean):
        return np.zeros_like(slopes), sizes
    span = np.linalg.qr((linearization.basis[int(gram.fit_intercept) :, 1:] * spreads).T)[0]
    return slopes - slopes @ span @ span.T, sizes
