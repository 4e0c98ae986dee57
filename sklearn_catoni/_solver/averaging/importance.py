"""The samples that the cutoff paths of large data are solved on. They hold all influential rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import ALL_ROWS
from ..families import square
from ..scores import compute_terms
from ..sources.problem import Problem
from ..sources.sampling import (
    Inclusion,
    Leverage,
    assign_log_strata,
    get_sample_size,
    has_even_leverage,
    is_large,
    request_sample,
)
from ..sources.source import Deferred, Source
from ..sources.weights import Array, Weights
from ..start import Start


def weigh_residuals(problem: Problem, theta: Array) -> Array:
    """Return the residuals' sizes times the weight of one observation.

    Under exposures a light row has large residuals by nature, so this is what moves a fit.
    """
    sizes = np.abs(problem.compute_residuals(theta))
    return sizes * problem.weights.per_observation * (problem.weights.values > 0)


class _ResidualImportance(NamedTuple):
    """A row's probability is its leverage times ``base + slope * (weighted residual / cap)**2``."""

    leverage: Leverage
    theta: Array
    cap: float
    base: float
    slope: float

    def compute_inclusion(self, problem: Problem) -> Inclusion:
        units, floors = problem.weights.per_observation, self.leverage.evaluate(problem)
        floors *= self.base
        ratios = square(problem.compute_residuals(self.theta) * (units / self.cap))
        ratios = np.minimum(ratios, 1e100, out=ratios)
        ratios *= self.slope / self.base / units
        ratios += 1
        return Inclusion(np.multiply(ratios, floors, out=ratios), floors)


def request_residual_sample(source: Source, start: Start) -> Deferred[Problem]:
    """Request a sample by leverage and by the start's residuals. Each draws about `size` rows."""
    pilot, row_count = source.sample, source.row_count
    if not is_large(row_count, pilot.design.column_count):
        return lambda: pilot
    # The error after a Newton step grows as the root of the rows' number over the sample's.
    size = min(int(CONFIG.sample_rows_per_root * np.sqrt(row_count)), CONFIG.large_sample_rows)
    size = max(size, get_sample_size(pilot.design.column_count))
    sizes, leverage = weigh_residuals(pilot, start.theta), Leverage.measure(pilot)
    # A few huge residuals must not use up the probabilities of the merely large ones.
    tail = max(size / 2 / row_count, CONFIG.min_tail_rows / len(sizes))
    factors = Weights(np.broadcast_to(pilot.factors, len(sizes)))
    cap = factors.quantile(sizes, 1 - tail) or sizes.max() or start.unit
    values = leverage.evaluate(pilot)
    total = (values / pilot.weights.per_observation) @ square(np.minimum(sizes / cap, 1))
    importance = _ResidualImportance(
        leverage, start.theta, cap, size / values.sum(), size / (total or 1)
    )
    return request_sample(source, importance.compute_inclusion, size)


def compute_amounts(theta: Array, problem: Problem) -> Array:
    """Return the actual term of one observation: an amount, where y is one per exposure."""
    actual = compute_terms(problem, ALL_ROWS, problem.design.predict(theta))[0]
    return actual * problem.weights.per_observation * (problem.weights.values > 0)


def request_amount_sample(source: Source, theta: Array | None = None) -> Deferred[Problem]:
    """Request a sample with as many positive rows as zeros, stratified by the size of y.

    With a `theta`, the strata are those of the actual terms at that fit.
    """
    pilot, row_count = source.sample, source.row_count
    if pilot is source:
        return lambda: pilot
    size = max(CONFIG.large_sample_rows, get_sample_size(pilot.design.column_count))
    amounts = _get_amounts(theta, pilot)
    rows = np.flatnonzero(amounts)
    positive = pilot.select_rows(rows)
    positive = replace(
        positive, factors=np.take(pilot.factors, rows) if np.ndim(pilot.factors) else pilot.factors
    )
    counts = [row_count, max(np.sum((amounts > 0) * pilot.factors), 1)]
    rates = size / np.array(counts) + (row_count <= 2 * size)
    # A level with many rows can have few claims, so the positive rows have their own leverage.
    leverages = [
        None if rate >= 1 or has_even_leverage(part) else Leverage.measure(part)
        for rate, part in zip(rates, (pilot, positive), strict=True)
    ]
    median = np.median(amounts[rows]) if len(rows) else 1.0
    return request_sample(source, partial(_include_amounts, theta, rates, leverages, median), size)


def _get_amounts(theta: Array | None, problem: Problem) -> Array:
    if theta is not None:
        return compute_amounts(theta, problem)
    return problem.y * problem.weights.per_observation * (problem.weights.values > 0)


def _include_amounts(
    theta: Array | None,
    rates: Array,
    leverages: list[Leverage | None],
    median: float,
    problem: Problem,
) -> Inclusion:
    """`rates` and `leverages` are those of the zeros, and of the positive rows."""
    is_positive = problem.y > 0
    probabilities = np.where(is_positive, rates[1], rates[0])
    if leverages[0] is not None:  # Most rows may be zeros, so they are not worth a copy.
        np.copyto(
            probabilities, leverages[0].compute_inclusion(rates[0], problem)[0], where=~is_positive
        )
    if leverages[1] is not None and len(rows := np.flatnonzero(is_positive)):
        probabilities[rows] = leverages[1].compute_inclusion(rates[1], problem.select_rows(rows))[0]
    return Inclusion(
        probabilities, rates[0], assign_log_strata(_get_amounts(theta, problem), median)
    )
