"""Tests of whether the robust linear candidates miss the mean.

Under noise that is symmetric about a straight line, every candidate estimates that line. So at
the residuals of the minimum-variance one, no other's score has a mean, or a trend in X. Each test
is a sum over the rows divided by the root of its sum of squares, so k rows can never give more
than the root of k, however extreme they are.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from ..config import CONFIG
from ..equations import evaluate_scores
from ..scores import CatoniLoss
from ..sources.problem import Problem
from ..sources.source import Deferred, Source
from ..sources.weights import TINY, Array, Weights
from .path import CutoffPath


class BiasTests(NamedTuple):
    """Normal scores against four assumptions.

    Attributes
    ----------
    skew
        Against symmetric noise.
    shape, spread
        Against noise whose shape, or whose size, is the same whatever X is.
    curvature
        Against a straight mean.
    column, column_shape
        The column that changes the shape most, and the score for it alone.
    """

    skew: float
    shape: float = 0.0
    spread: float = 0.0
    curvature: float = 0.0
    column: int = 0
    column_shape: float = 0.0


class MomentFunctions(NamedTuple):
    """Functions of the residuals of the candidate `reference`, whose sums the tests use.

    `losses` are those of some other candidates and then its own, and `units` are their scores'.
    A row's closeness is its weight in the `middle` loss. The predictions of `theta` lie within
    `max_deviation` of `mean_prediction`.
    """

    theta: Array
    mean_prediction: float
    max_deviation: float
    losses: Sequence[CatoniLoss]
    units: Array
    middle: CatoniLoss
    mean_closeness: float

    @classmethod
    def from_path(cls, path: CutoffPath, reference: int) -> MomentFunctions:
        """Choose the functions for a path."""
        sample, theta, count = path.sample, path.results[reference].theta, CONFIG.wide_cutoff_count
        indices = [*(index for index in range(1, 1 + count, 2) if index != reference), reference]
        losses, middle = [path.scores[index] for index in indices], path.scores[1 + count // 2]
        mean, predictions = path.whitener.gram.mean_row @ theta, sample.design.predict(theta)
        deviation = np.abs(predictions - mean)[sample.weights.values > 0].max() or 1.0
        units = losses[-1].cutoff * path.curvatures[indices]
        closeness = sample.weights.mean(middle.compute_weights(sample.y - predictions))
        return cls(theta, mean, deviation, losses, units, middle, closeness)

    def evaluate(self, y: Array, predictions: Array, has_weight: Array) -> Array:
        """Return, as rows: other scores less the reference's, closeness, that score, and fit**2."""
        residuals = (y - predictions) * has_weight
        values = np.empty((len(self.losses) + 2, len(y)))
        scores = *values[:-3], values[-2]
        for row, loss, unit in zip(scores, self.losses, self.units, strict=True):
            np.multiply(loss.compute_weights(residuals), residuals, out=row)
            row /= unit
        values[:-3] -= values[-2]
        values[-3] = self.middle.compute_weights(residuals) - self.mean_closeness
        values[-1] = ((predictions - self.mean_prediction) * has_weight / self.max_deviation) ** 2
        return values


def run_bias_tests(
    source: Source, reference: int, distances: Array, path: CutoffPath
) -> tuple[Array, BiasTests]:
    """Return the means of the path's equations, and the tests, from one pass.

    The tests' errors come from the path's sample, whose rows have the squared `distances`.
    """
    functions = MomentFunctions.from_path(path, reference)
    thetas = np.vstack([path.thetas[path.active], functions.theta])
    sums, products = source.reduce(partial(_sum_moments, path.active_scores, functions, thetas))
    means = path.normalize_sums(sums[: len(path.active)], path.whitener.gram.size)
    return means, _compute_tests(path, functions, distances, sums[len(path.active) :], products)


def _sum_moments(
    scores: Sequence[CatoniLoss], functions: MomentFunctions, thetas: Array, problem: Problem
) -> tuple[Array, Array]:
    """Sum the scores and the functions against the design, and the latter against the last."""

    def evaluate(rows: slice, predictions: Array) -> tuple[Array, Array]:
        weights = problem.weights.values[rows]
        values = functions.evaluate(problem.y[rows], predictions[-1], weights > 0)
        weighted = values * weights
        equations = evaluate_scores(scores, problem, rows, predictions[:-1])
        return np.vstack([equations, weighted]), weighted @ values[-1]

    return problem.design.sweep(thetas, evaluate)


def _compute_tests(
    path: CutoffPath, functions: MomentFunctions, distances: Array, sums: Array, products: Array
) -> BiasTests:
    sample, whitener, other_count = path.sample, path.whitener, len(functions.losses) - 1
    has_weight = sample.weights.values > 0
    values = functions.evaluate(sample.y, sample.design.predict(functions.theta), has_weight)
    skew = _test_means(sample.weights, values[:other_count], sums[:other_count, 0])
    if not whitener.rank:
        return BiasTests(skew)
    joint, single, columns = _test_association(path, distances, values[:-2], sums[:-2])
    *shapes, spread = np.maximum(joint, single)
    strongest = single[:other_count].argmax()

    # Ramsey's RESET: the scores against the part of the squared predictions that X lacks.
    linear = whitener.solve(sums[-1] / whitener.gram.size)
    nonlinear = (values[-1] - sample.design.predict(linear)) * has_weight
    curvature = 0.0
    if np.abs(nonlinear).max() > 1e-6:  # Dummies span every function of themselves.
        scores = np.vstack([values[:other_count] + values[-2], values[-2]])
        scores -= sample.weights.mean(scores.T)[:, None]
        totals = products - sums @ linear
        totals = np.append(totals[:other_count], 0) + totals[-2]
        curvature = _test_means(sample.weights, scores * nonlinear, totals)
    return BiasTests(skew, max(shapes), spread, curvature, columns[strongest], single[strongest])


def _test_means(weights: Weights, values: Array, totals: Array) -> float:
    """Return the largest of the `totals` in standard errors, which the rows of `values` give."""
    centred = values - weights.mean(values.T)[..., None]
    return np.max(np.abs(totals) / np.sqrt(centred**2 @ weights.variance + TINY))


def _test_association(
    path: CutoffPath, distances: Array, values: Array, sums: Array
) -> tuple[Array, Array, Array]:
    """Test whether X predicts each row of `values`, whose products with the design are `sums`.

    One column among many would not show in the joint test, so each is also tested alone, with
    Bonferroni's correction. Return the normal scores of both, and the strongest columns.
    """
    weights, design, whitener = path.sample.weights, path.sample.design, path.whitener
    if path.sample.fit_intercept:
        values = values - weights.mean(values.T)[:, None]
    squares = values**2 * weights.variance
    ratios = np.sum(whitener.whiten(sums) ** 2, axis=1) / (squares @ distances + TINY)
    mean = whitener.gram.mean
    variances = design.sum_centred_squares(squares, mean)
    z_scores = np.abs(sums[:, 1:] - sums[:, :1] * mean) / np.sqrt(variances + TINY)
    z_scores = z_scores[:, whitener.columns]
    p_values = [
        chdtrc(whitener.rank, whitener.rank * ratios),
        2 * ndtr(-z_scores.max(axis=1)) * len(whitener.columns),
    ]
    joint, single = -ndtri(np.clip(p_values, TINY, 1) / 2)
    return joint, single, whitener.columns[z_scores.argmax(axis=1)]


class TargetSummary(NamedTuple):
    """The features of a target that residuals would misread as outliers.

    Attributes
    ----------
    point_mass
        The fraction of the most frequent value.
    is_discrete
        Whether two neighbouring values both recur.
    is_inflated
        Whether most rows have one value, and the others lie to one side of it.
    """

    mean: float
    point_mass: float
    is_discrete: bool
    is_inflated: bool


def request_target_summary(source: Source) -> Deferred[TargetSummary]:
    """Request a description of y."""
    pilot = source.sample
    values, codes = np.unique(pilot.target, return_inverse=True)
    mode = values[np.bincount(codes, pilot.weights.values).argmax()]
    copies = pilot.weights.values / pilot.factors if pilot.weights.are_counts else None
    recurs = np.bincount(codes, copies) > 1.5
    # Only neighbours count: zeros and a repeated code have the real amounts between them.
    is_discrete = bool(np.any(recurs[1:] & recurs[:-1]))
    get_sums = source.request(partial(_sum_target, mode))

    def finish() -> TargetSummary:
        size, total, above, below = get_sums()
        point_mass = 1 - (above + below) / size
        is_one_sided = abs(above - below) > CONFIG.one_sided_fraction * (above + below)
        is_inflated = point_mass > 0.5 and is_one_sided
        return TargetSummary(total / size, point_mass, is_discrete, is_inflated)

    return finish


def _sum_target(mode: float, problem: Problem) -> Array:
    weights, terms = problem.weights, (problem.y, problem.target > mode, problem.target < mode)
    return weights.size * np.array([1, *map(weights.mean, terms)])
