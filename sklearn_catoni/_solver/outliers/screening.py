"""Screening the rows of any source and family: detect on a sample, and apply to all rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.source import RowFunction, Source
from ..sources.weights import Array
from ..start import Start, count_rows_equally
from .detector import (
    Detection,
    DetectionInput,
    Group,
    are_zeros_exempt,
    detect_outliers,
    fit_inliers,
    make_studentized_condition,
)
from .preparation import fit_log_transform, request_detection_input
from .report import Report, is_clear, request_reports
from .rules import (
    Condition,
    Line,
    LogAmounts,
    NonZeroTarget,
    Residual,
    Rule,
    Threshold,
    Transformed,
    exclude_rows,
    match_rules,
)


class Screening(NamedTuple):
    """The exclusion `rules`, and what to warn of given the fit's robustness weights.

    `errors` are standard errors of theta, as vectors, that are due to the choice of the rules.
    """

    rules: Sequence[Rule] = ()
    get_reports: Callable[[RowFunction], list[Report]] = lambda _: []
    errors: Sequence[Array] = ()


class DetectionProblem(NamedTuple):
    """The `linear` problem that the detector judges, which a family's `transform` may have made.

    `start` is its robust fit, and `fit_start` repeats that fit on fewer rows.
    """

    linear: Source
    transform: Callable[[Problem], Problem] | None
    start: Start
    fit_start: Callable[[Problem], Start]


def make_linear_source(source: Source) -> tuple[Source, LogAmounts | None]:
    """Return a linear source as it is, and a log link as the logarithms of its amounts."""
    if source.sample.family.is_linear:
        return source, None
    transform = fit_log_transform(source.sample)
    return source.transform(transform), transform


def screen_rows(
    source: Source,
    problem: DetectionProblem,
    settings: Settings,
    prefetch: Callable[[Sequence[Rule]], Any] = lambda rules: None,
    is_liable: Condition | None = None,
) -> Screening:
    """Find the errors among the rows that meet `is_liable`, or among all.

    `prefetch` is told the likely rules before each pass, which its own requests can then share.
    """
    (linear, transform, start, fit_start), contamination = problem, settings.contamination
    if contamination == 0 or not start.scale:
        return Screening()

    def convert(rule: Rule) -> Rule:
        rule = rule if transform is None else (Transformed(transform, rule),)
        return rule if is_liable is None else (*rule, is_liable)

    def convert_group(group: Group) -> Group:
        # With exempt rows, the one column holds a model's predictions, so y is at fault.
        column = group.column if is_liable is None else None
        return group._replace(rule=convert(group.rule), column=column)

    is_logarithmic = not source.sample.family.is_linear
    exponent = 0.0 if is_logarithmic else settings.noise_exponent
    get_input = request_detection_input(linear, start, fit_start, exponent, is_logarithmic)
    prefetch([])
    detection_input = get_input()
    groups, kept = detect_outliers(detection_input, contamination)
    pairs = [(group, convert_group(group)) for group in groups]
    if groups and np.any(detection_input.sample.factors != 1):
        is_refuted = _request_verification(linear, detection_input.sample, groups)
        prefetch([converted.rule for _, converted in pairs])
        pairs = [pair for pair in pairs if not is_refuted(pair[0])]
    excluded = [converted for _, converted in pairs]
    rules = [group.rule for group in excluded]
    if contamination and (not excluded or is_clear(kept)):
        linear_rules = [group.rule for group, _ in pairs]
        farthest = _select_farthest_rows(linear, detection_input, linear_rules, contamination)
        rules.append(convert(farthest))
    detection = Detection(excluded, kept and convert_group(kept))
    errors = [] if contamination else _estimate_errors(detection_input, [pair[0] for pair in pairs])
    return Screening(rules, request_reports(source, detection, contamination), errors)


def _estimate_errors(detection_input: DetectionInput, groups: Sequence[Group]) -> list[Array]:
    """Return the error that each group of near even odds adds to the fit.

    That is its effect on least squares, times the root of the probability that it is real.
    """

    def fit_without(excluded: Sequence[Group]) -> Array:
        inliers = exclude_rows([group.rule for group in excluded], detection_input.sample)
        return fit_inliers(inliers, detection_input.start)[0]

    return [
        (fit_without([other for other in groups if other is not group]) - fit_without(groups))
        / np.sqrt(1 + np.exp(group.log_odds))
        for group in groups
        if not is_clear(group)
    ]


def _request_verification(
    source: Source, sample: Problem, groups: Sequence[Group]
) -> Callable[[Group], bool]:
    """Request tests on all rows of what a sample cannot show.

    A group is refuted if its gap is due to the sampling, or if a column predicts who is in it.
    """
    rules = [group.rule for group in groups]
    requests = {
        id(group): source.request(partial(_sum_columns, rules, group.rule))
        for group in groups
        if np.isfinite(group.log_odds)
    }

    def is_refuted(group: Group) -> bool:
        if id(group) not in requests:
            return False
        sums, squares = requests[id(group)]()
        expected_count = sample.weights.count(match_rules(sample, [group.rule]))
        if sums[0, 0] > CONFIG.max_count_ratio * max(expected_count, CONFIG.max_singular_rows):
            return True
        if group.column is not None or not (group.is_separated and sample.design.column_count):
            return False
        gram = count_rows_equally(exclude_rows(rules, source.sample)).make_whitener().gram
        counts, means = sums[:, :1], sums[:, 1:] / sums[:, :1].clip(1)
        differences = means[1:] - means[0]
        # The larger variance keeps a rare level from showing as a dependence, either way.
        variances = np.maximum(squares / counts[0] - means[0] ** 2, gram.variance)
        variances = np.where(gram.variance > 0, variances + differences**2, np.inf)
        evidence = differences**2 / variances / (1 / counts[0] + 1 / counts[1:].clip(1)) / 2
        strongest = evidence.min(axis=0).max() - np.log(len(gram.variance))
        return bool(strongest > CONFIG.dependence_evidence)

    return is_refuted


def _sum_columns(rules: Sequence[Rule], rule: Rule, problem: Problem) -> tuple[Array, Any]:
    """Sum the design over members, inliers and non-zero inliers; and the members' squares."""
    counts, members = problem.weights.observations.values, match_rules(problem, [rule])
    inliers = ~(members | match_rules(problem, [other for other in rules if other is not rule]))
    masks = np.array([members, inliers, inliers & (problem.target != 0)])
    rows = np.flatnonzero(members)
    squares = problem.design.select_rows(rows).sum_squares(counts[rows]) if len(rows) else 0.0
    return problem.design.project(masks * counts), squares


def _select_farthest_rows(
    source: Source, detection_input: DetectionInput, rules: Sequence[Rule], contamination: float
) -> Rule:
    """Select the rows beyond `outlying_deviation` scales, the farthest first, up to a fraction.

    The limit cuts through the noise here, so it is taken from all rows.
    """
    sample, pilot, start = detection_input[:3]
    residual = Residual(Line.from_theta(pilot, start.theta), detection_input.noise_exponent)
    exemption = (NonZeroTarget(),) if are_zeros_exempt(sample, contamination) else ()
    residuals, counts = residual.evaluate(sample), sample.weights.observations
    tie = start.tie * np.max(sample.weights.per_observation) ** residual.exponent
    get_sizes = partial(_compute_sizes, residual, rules, bool(exemption), np.abs(residuals).max())
    limit = source.compute_quantile(get_sizes, 1 - contamination - 1e-9)
    if limit <= tie and counts.mean(sample.target == 0) < 0.5:
        return Threshold(residual, -tie, tie), *exemption  # The other rows fit exactly.
    least = CONFIG.outlying_deviation * start._replace(tie=tie).compute_scale(residuals, counts)
    # The margin keeps the row that set the limit within it, whatever the rounding errors.
    limit = max(limit * (1 + 1e-9), least)
    rule: Rule = Threshold(residual, -limit, limit), *exemption
    if residual.exponent or not match_rules(pilot, [rule]).any():
        return rule
    return *rule, make_studentized_condition(exclude_rows([*rules, rule], pilot), start)


def _compute_sizes(
    residual: Residual, rules: Sequence[Rule], exempts_zeros: bool, largest: float, problem: Problem
) -> Array:
    """Return the residuals' sizes. Rows that are excluded already rank first."""
    sizes = np.abs(residual.evaluate(problem)) * ~(exempts_zeros & (problem.target == 0))
    return np.where(match_rules(problem, rules), 2 * largest, sizes)
