"""The detector's input: a few dense arrays, whatever the size and the format of the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.problem import Problem
from ..sources.weights import Array, Weights
from ..start import Start
from .rules import Column, Line, Residual, Target, Variable

# Standardised values are clipped here, so that their fourth powers cannot overflow.
MAX_STANDARD_SCORE = 1e30
# Keeps ratios of scores finite.
EPSILON = 1e-9
# The number of quantile bins of a column.
BIN_COUNT = 24


class View(NamedTuple):
    """A variable's `scores`: its values less `centre`, over `scale`.

    `step` is the spacing of a discrete variable's scores, or else zero.
    """

    variable: Variable
    scores: Array
    centre: float
    scale: float
    step: float
    level_count: int


@dataclass(frozen=True)
class DetectionSample:
    """Distinct rows, seen as a target, a robust residual and some columns.

    Attributes
    ----------
    values
        The target as it was given.
    noise_factors
        The factors that give all rows the same noise. The views of y include them.
    counts, sampling_factors
        The independent observations that a row stands for, and the part of that due to sampling.
    unit_count
        The count of one row that has no repeats.
    weights
        The rows' sample weights, sampling included.
    is_eligible
        False for the zeros of a one-signed target, which only an error in X can exclude.
    is_tied
        Whether the robust fit is exact in a row.
    """

    target: View
    residual: View
    columns: list[View]
    values: Array
    noise_factors: Array
    counts: Array
    sampling_factors: Array
    unit_count: float
    weights: Array
    exempts_zeros: bool
    is_eligible: Array
    is_tied: Array
    line: Line
    parameter_count: float
    has_all_columns: bool

    @cached_property
    def column_scores(self) -> Array:
        """The scores of the inspected columns, of shape (column_count, row_count)."""
        return np.reshape([view.scores for view in self.columns], (-1, len(self.values)))

    @cached_property
    def residuals(self) -> Array:
        """The robust residuals, in the unit of the target's scores."""
        return self.residual.scores * (self.residual.scale / self.target.scale)

    @cached_property
    def column_bins(self) -> Array:
        """Each row's level in each categorical column, and its quantile bin in the others."""
        bins = np.empty(self.column_scores.shape, np.intp)
        order = np.arange(1, BIN_COUNT) / BIN_COUNT
        for index, scores in enumerate(self.column_scores):
            if self.columns[index].level_count < BIN_COUNT:
                edges = np.unique(scores)
            else:
                edges = np.sort(scores)[(order * len(scores)).astype(int)]
            bins[index] = np.searchsorted(edges, scores)
        return bins

    def is_categorical(self, view: View) -> bool:
        """Test whether a column takes a few values, of which most recur."""
        row_count = self.counts.sum()
        return view.level_count <= max(min(CONFIG.max_column_levels, row_count / 4), 2)

    def compute_effective_counts(self, masks: Array) -> Array:
        """Return the observations in masks of rows, as far as the sample has seen them."""
        return masks @ (self.counts / self.sampling_factors)


def make_detection_sample(
    problem: Problem, start: Start, noise_exponent: float, exempts_zeros: bool, extremes: Array
) -> DetectionSample:
    """Describe the rows of a problem that have weight. `extremes` are their scores in X."""
    rows, counts, weights = _merge_duplicates(problem)
    values = problem.target[rows]
    is_eligible = (values != 0) | (not exempts_zeros)
    noise_factors = np.broadcast_to(
        problem.weights.per_observation**noise_exponent, len(problem.y)
    )[rows]
    by_count, eligible = Weights(counts), Weights(counts * is_eligible)

    median = float(by_count.quantile(values))
    tie = start.tie * float(by_count.quantile(noise_factors))
    deviations = (values - median) * noise_factors
    deviations *= np.abs(deviations) > tie  # Rounding errors would open a gross gap.
    # Among mostly zeros, errors can outnumber the other values, and must not set their scale.
    is_mostly_zero = exempts_zeros and not median and values.any()
    weights_of_y, level = (
        (eligible, CONFIG.amount_scale_quantile) if is_mostly_zero else (by_count, 0.5)
    )
    variable: Variable = Target(median, noise_exponent)
    target = _make_view(variable, deviations, weights_of_y, 0.0, tie, values, level)
    line = Line.from_theta(problem, start.theta)
    all_residuals = (
        problem.compute_residuals(start.theta) * problem.weights.per_observation**noise_exponent
    )
    residuals = all_residuals[rows]
    variable, centre = Residual(line, noise_exponent), float(by_count.quantile(residuals))
    residual = _make_view(variable, residuals, eligible, centre, tie, level=start.quantile_level)
    residual = residual._replace(step=target.step * target.scale / residual.scale)

    sizes = np.maximum(np.abs(all_residuals - centre) / residual.scale, extremes)
    indices = _select_columns(problem, sizes)
    entries = problem.design.take(rows, indices).T + problem.design.centre[indices, None]
    medians = by_count.quantile(entries.T)
    columns = [
        _make_view(Column(int(index)), column, by_count, float(centre), 0.0, column)
        for index, column, centre in zip(indices, entries, medians, strict=True)
    ]
    sampling_factors = np.broadcast_to(problem.factors, len(problem.y))[rows]
    copy_count = np.minimum(counts / sampling_factors, CONFIG.max_copy_count).mean()
    return DetectionSample(
        target=target,
        residual=residual,
        columns=[view for view in columns if view.level_count > 1],
        values=values,
        noise_factors=noise_factors,
        counts=counts / copy_count,
        sampling_factors=sampling_factors,
        unit_count=1 / copy_count,
        weights=weights,
        exempts_zeros=exempts_zeros,
        is_eligible=is_eligible,
        is_tied=np.abs(residuals - centre) <= tie,
        line=line,
        parameter_count=max(start.parameter_count, 1),
        has_all_columns=len(indices) == problem.design.column_count,
    )


def _merge_duplicates(problem: Problem) -> tuple[Array, Array, Array]:
    """Return the distinct rows with their counts and weights, so that repeats equal counts."""
    rows = np.flatnonzero(problem.weights.values)
    counts, weights = problem.weights.observations.values[rows], problem.weights.values[rows]
    if np.diff(np.sort(problem.target[rows])).all():
        return rows, counts, weights
    keys = problem.compute_row_keys() + np.log(problem.weights.per_observation)
    content = (problem.target + 1j * keys)[rows]
    _, firsts, inverse = np.unique(content, return_index=True, return_inverse=True)
    return rows[firsts], np.bincount(inverse, counts), np.bincount(inverse, weights)


def _make_view(
    variable: Variable,
    values: Array,
    weights: Weights,
    centre: float,
    tie: float,
    levels: Array | None = None,
    level: float = 0.5,
) -> View:
    """Standardise values by the `level` quantile of their deviations. `levels` may be discrete."""
    deviations = values - centre
    scale = weights.compute_spread(np.abs(deviations), level, tie) or 1.0
    scores = np.clip(deviations / scale, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    if levels is None:
        return View(variable, scores, centre, scale, 0.0, len(values))
    steps = np.diff(np.sort(levels))
    steps = steps[steps > tie]
    is_discrete = 0 < 2 * len(steps) < weights.size
    step = np.sort(steps)[(len(steps) - 1) // 2] / scale if is_discrete else 0.0
    return View(variable, scores, centre, scale, float(step), len(steps) + 1)


def _select_columns(problem: Problem, sizes: Array) -> Array:
    """Return all columns, or those most correlated with how far out the rows are."""
    design, weights = problem.design, problem.weights.observations
    if design.column_count <= CONFIG.max_inspected_columns:
        return np.arange(design.column_count)
    excess = np.log(np.maximum(sizes / CONFIG.min_deviation, 1))
    excess -= weights.mean(excess)
    sums = design.project(np.array([excess * weights.values, weights.values]))[:, 1:]
    variances = design.sum_squares(weights.values) - sums[1] ** 2 / weights.size
    correlations = sums[0] ** 2 / np.where(variances > 0, variances, np.inf)
    strongest = np.argsort(-correlations, kind="stable")[: CONFIG.max_inspected_columns]
    # Among very many columns, some match the outlying rows by chance.
    chance = (
        2
        * np.log(design.column_count)
        * max(1 - CONFIG.max_calibrated_columns / design.column_count, 0)
    )
    return np.sort(strongest[correlations[strongest] >= chance * weights.mean(excess**2)])
