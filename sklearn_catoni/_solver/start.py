"""A high-breakdown fit of the bulk of the rows, and the scale of its residuals.

Rows that are extreme in X are downweighted first, since no loss on the residuals can resist
them. A convex loss then finds the right basin, rare categories included, and a bounded one
removes the outliers' influence. A last step gives all rows their weight again. Each stage has a
fixed number of steps: a start only has to be near.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from .config import CONFIG
from .equations import LeastSquares, MeanLoss, approximate_hessian
from .optimize.lbfgs import minimize
from .optimize.penalty import NO_PENALTY, Penalty
from .scores import PseudoHuber, Score, Welsch
from .sources.columns import ColumnStatistics, measure_spreads
from .sources.problem import Problem
from .sources.source import Deferred, Source
from .sources.weights import TINY, Array, Weights
from .sources.whitening import Whitener

# Residuals below this fraction of y's spread are rounding errors.
EXACT_RESIDUAL = 1e-10


class Start(NamedTuple):
    """A robust fit, which uses `parameter_count` degrees of freedom.

    Residuals within `tie` are zero, and `scale` is zero if all of them are. If there is a
    `whitener`, the columns are so even that a multiple of it suits any loss. A fit that
    `interpolates` its sample leaves no residuals to judge rows by.
    """

    theta: Array
    scale: float
    tie: float
    parameter_count: float
    whitener: Whitener | None = None
    interpolates: bool = False
    quantile_level: float = 0.5

    @property
    def unit(self) -> float:
        """The unit of tolerances: the scale, or a tiny number for an exact fit."""
        return self.scale or 1e3 * self.tie

    def compute_scale(self, residuals: Array, weights: Weights) -> float:
        """Return the robust standard deviation of some residuals."""
        scale = weights.compute_scale(residuals, self.quantile_level, self.tie)
        if scale == 0 and np.abs(residuals).max() > self.tie:
            return float(np.abs(residuals).max())  # No intercept can absorb their common value.
        return scale

    def request_scale(self, source: Source) -> Deferred[float]:
        """Request the scale of all rows; `scale` is that of the pilot sample."""
        if self.interpolates or source.sample is source:
            return lambda: self.scale
        get_residuals = source.request_distribution(methodcaller("compute_residuals", self.theta))
        return lambda: self.compute_scale(*get_residuals())


@dataclass(frozen=True)
class _Search:
    """What is constant during the search on a `pilot` of `distinct_count` distinct rows."""

    pilot: Problem
    penalty: Penalty
    central_weights: Array
    whitener: Whitener
    distinct_count: int
    tie: float

    @cached_property
    def shared_whitener(self) -> Whitener | None:
        """The whitener, if no loss can weight the rows so unevenly as to need its own."""
        columns = self.pilot.columns
        is_even = columns.is_continuous.all() and np.min(columns.centrality) > 0.5
        # The whitener is that of the central rows, and is wrong for all if it lacks many.
        lost_fraction = self.pilot.weights.mean(self.central_weights < CONFIG.lost_weight)
        return self.whitener if is_even and lost_fraction < CONFIG.max_lost_fraction else None

    def count_parameters(self, theta: Array) -> float:
        """Estimate the degrees of freedom of a fit."""
        count = float(self.whitener.rank)
        if self.penalty.l2:
            variance = self.whitener.gram.variance
            count = float(np.sum(variance / (variance + self.penalty.ridge + TINY)))
            count *= self.distinct_count / (count + self.distinct_count + 1)
        if not self.penalty.is_smooth:
            count = min(count, float(np.count_nonzero(theta[1:])))
        return self.pilot.fit_intercept + count

    def get_quantile_level(self, theta: Array, row_count: float) -> float:
        """Return the median's level among the residuals that a fit cannot simply zero."""
        return (1 + min(self.count_parameters(theta) / row_count, 0.9)) / 2

    def measure_spread(self, theta: Array) -> float:
        """Return the median size of the pilot's residuals."""
        sizes = np.abs(self.pilot.compute_residuals(theta))
        level = self.get_quantile_level(theta, self.distinct_count)
        return float(self.pilot.weights.quantile(sizes, level, overwrite=True))

    def run_stage(self, problem: Problem, loss: Score, theta: Array, spread: float) -> Array:
        """Take a few steps on a loss."""
        # An active set needs more steps, since it grows from nothing.
        steps = CONFIG.stage_steps * (1 if self.penalty.is_smooth else 4)
        objective = MeanLoss(problem, loss, self.shared_whitener)
        return minimize(
            objective, theta, CONFIG.stage_tolerance * spread, steps, self.penalty
        ).theta

    def repeat_stage(
        self, problem: Problem, make_loss: Callable[[float], Score], width: float, theta: Array
    ) -> Array:
        """Repeat a stage, at `width` median residuals, while it shrinks them."""
        spread, previous = self.measure_spread(theta), np.inf
        for _ in range(CONFIG.max_stages):
            # An exact fit's largest residual can be many times its median one.
            if spread <= self.tie / 1000 or spread > CONFIG.stage_progress * previous:
                break
            theta = self.run_stage(problem, make_loss(width * spread), theta, spread)
            spread, previous = self.measure_spread(theta), spread
        return theta


def fit_robust_start(
    pilot: Problem,
    penalty: Penalty = NO_PENALTY,
    *,
    nearby: Array | None = None,
    use_subsets: bool = False,
) -> Start:
    """Fit the bulk of the rows, whatever up to nearly half of them hold.

    A robust fit of a `nearby` problem, as on a path of penalties, saves the search. With
    `use_subsets` it also starts from random subsets of the rows, as an S-estimator does.
    """
    theta = np.zeros(pilot.design.column_count + 1) if nearby is None else nearby
    unit = pilot.weights.compute_scale(pilot.y) or abs(float(pilot.y[0])) or 1.0
    tie = EXACT_RESIDUAL * unit + 1e-15 * abs(pilot.origin)
    distinct_count = pilot.count_distinct_rows()
    search = _Search(pilot, penalty, *pilot.get_cached(_weigh_central_rows), distinct_count, tie)
    if penalty.is_none and search.count_parameters(theta) >= distinct_count:
        # Every loss has the same minimum, which leaves no residuals to judge rows by.
        theta = minimize(LeastSquares(pilot).objective, theta, 1e3 * tie, max_iter=1000).theta
        return Start(theta, 0.0, tie, distinct_count, interpolates=True)
    if nearby is None:
        central = pilot.reweight(search.central_weights)
        theta = search.repeat_stage(central, PseudoHuber, CONFIG.convex_width, theta)
        theta = search.repeat_stage(central, Welsch, CONFIG.bounded_width, theta)
    if use_subsets and pilot.is_tall:
        starts = theta, *_fit_subsets(pilot)
        fits = [search.repeat_stage(pilot, Welsch, CONFIG.bounded_width, each) for each in starts]
        best = min(fits, key=search.measure_spread)
        if search.measure_spread(best) < CONFIG.subset_ratio * search.measure_spread(theta):
            theta = best
    if (spread := search.measure_spread(theta)) > tie / 10:
        if penalty.is_smooth and search.shared_whitener is None:
            theta = _fit_categories(pilot, penalty, theta, spread)
        theta = search.run_stage(pilot, Welsch(CONFIG.final_width * spread), theta, spread)
    level = search.get_quantile_level(theta, distinct_count * float(np.mean(pilot.factors)))
    start = Start(
        theta, 0.0, tie, search.count_parameters(theta), search.shared_whitener, False, level
    )
    return start._replace(scale=start.compute_scale(pilot.compute_residuals(theta), pilot.weights))


def count_rows_equally(problem: Problem) -> Problem:
    """Give each observation the same weight, so that a few heavy rows cannot set a scale."""
    weights = problem.weights
    return problem if weights.are_counts else replace(problem, weights=weights.observations)


def fit_row_start(pilot: Problem, use_subsets: bool = False) -> Start:
    """Fit the bulk of the rows, whatever their relative weights."""
    if pilot.weights.are_counts:
        return fit_robust_start(pilot, use_subsets=use_subsets)
    pilot = count_rows_equally(pilot)
    if pilot.is_tall:
        pilot = replace(pilot, columns=ColumnStatistics.measure(pilot.design, pilot.weights, False))
    return fit_robust_start(pilot, use_subsets=use_subsets)._replace(whitener=None)


def _fit_categories(pilot: Problem, penalty: Penalty, theta: Array, spread: float) -> Array:
    """Move each category to the median of all its rows, by reweighted least squares.

    A rare one barely shows in the overall progress, and the weighting by distance in X
    may have left it with a single row.
    """
    is_binary, loss = pilot.design.is_binary, PseudoHuber(CONFIG.convex_width * spread)
    for _ in range(CONFIG.stage_steps**2 if is_binary.any() else 0):
        hessian = approximate_hessian(pilot, loss, theta)[0]
        whitener = hessian.gram.make_whitener(hessian.curvature, penalty.ridge, is_binary)
        previous, theta = (
            theta,
            minimize(MeanLoss(pilot, loss, whitener), theta, 0, 1, penalty).theta,
        )
        if np.abs(pilot.design.predict(theta - previous)).max() < spread:
            break
    return theta


def _weigh_central_rows(pilot: Problem) -> tuple[Array, Whitener]:
    """Downweight the rows that are extreme in X; also return a whitener for the others.

    A dummy is never extreme: a rare category is no outlier.
    """

    def compute_weights(distances: Array) -> Array:
        excess = distances - pilot.weights.quantile(distances)
        width = CONFIG.distance_width * pilot.weights.quantile(np.abs(excess))
        return Welsch(max(width, 1.0)).compute_weights(np.maximum(excess, 0))

    if not pilot.is_tall:
        spreads = measure_spreads(pilot.design, pilot.weights)
        distances = pilot.design.compute_distances(np.zeros(len(spreads)), 1 / spreads)
        weights = compute_weights(np.sqrt(distances))
        return weights, pilot.make_whitener(weights)
    # Column by column first, which a cluster cannot mask; then with the correlations.
    weights = compute_weights(pilot.columns.max_deviations)
    whitener, is_continuous = pilot.make_whitener(weights), pilot.columns.is_continuous
    continuous = whitener if is_continuous.all() else whitener.restrict(is_continuous)
    return np.minimum(weights, compute_weights(continuous.distances(pilot.design) ** 0.5)), whitener


def _fit_subsets(pilot: Problem) -> Array:
    """Return, as rows, the exact fits to random subsets of rows that leave the least residuals."""
    basis = pilot.make_whitener().basis
    if not 0 < len(basis) <= CONFIG.max_subset_parameters:
        return basis[:0]
    rng = np.random.default_rng(0)
    rows = rng.permutation(pilot.find_distinct_rows())[: CONFIG.subset_test_rows]
    columns, y = pilot.design.select_rows(rows).predict(basis).T, pilot.y[rows]
    subsets = rng.random((CONFIG.subset_count, len(rows))).argsort(axis=1)[:, : len(basis)]
    fits = np.matvec(np.linalg.pinv(columns[subsets]), y[subsets])
    sizes = np.abs(y[:, None] - columns @ fits.T)
    spreads = pilot.weights[rows].quantile(sizes, (1 + len(basis) / len(rows)) / 2)
    return fits[np.argsort(spreads)[: CONFIG.refined_subset_count]] @ basis
