"""The one outlier detector: propose groups, score them, exclude the best, and repeat."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import LeastSquares
from ..sources.problem import Problem
from ..sources.weights import Array
from ..sources.whitening import Whitener
from ..start import Start
from .candidates import find_masking_rows, propose_candidates
from .constraints import (
    find_good_leverage,
    find_gross_errors,
    find_inexact_rows,
    find_protected,
    is_separated,
)
from .dependence import measure_dependence
from .features import describe_candidates, get_cooks_distances, get_unexplained_fractions
from .rules import (
    Column,
    Condition,
    Ellipsoid,
    Line,
    NonZeroTarget,
    Residual,
    Rule,
    StudentizedResidual,
    Threshold,
    Variable,
    exclude_rows,
    match_rules,
)
from .sample import DetectionSample, make_detection_sample
from .scorer import compute_log_odds

# The precision of least squares on the inliers, in scales.
TOLERANCE = 0.01


class DetectionInput(NamedTuple):
    """What the detector is a function of.

    Attributes
    ----------
    sample
        The rows to judge. Of large data they include all rows in sparse ranges of the tails.
    pilot, fit_start
        The rows of the robust fit `start`, and the function that repeats that fit.
    noise_exponent
        A residual times the weight of one observation to this power has the same noise in all rows.
    extremes
        How far out in X the sample's rows are, in robust standard deviations.
    is_logarithmic
        Whether the target is the logarithm of an amount.
    """

    sample: Problem
    pilot: Problem
    start: Start
    fit_start: Callable[[Problem], Start]
    noise_exponent: float
    extremes: Array
    is_logarithmic: bool


class Group(NamedTuple):
    """Rows that stand apart. The `column` at fault is None for y.

    `log_odds` are infinite if a rule decided, and `fraction` is that of all the weight.
    """

    rule: Rule
    column: int | None
    log_odds: float
    fraction: float
    cooks_distance: float
    is_ignored: bool
    is_separated: bool
    is_protected: bool = False


class Detection(NamedTuple):
    """The `excluded` groups, and the likeliest of those that were `kept`."""

    excluded: list[Group]
    kept: Group | None


# The likeliest group, whether to exclude it, and the rows that may mask another.
type Choice = tuple[Group | None, bool, Condition | None]


def detect_outliers(data: DetectionInput, contamination: float | None) -> Detection:
    """Find the groups of errors. `contamination` is their largest fraction, if it is known."""
    excluded: list[Group] = []
    total_weight, excluded_counts = data.sample.weights.size, defaultdict[int | None, float](float)
    for _ in range(CONFIG.max_rounds):
        stated_fraction = None if excluded else contamination
        choose = partial(
            _choose_group, contamination, stated_fraction, total_weight, excluded_counts
        )
        group, is_error, masking = choose(data)
        if masking and not is_error:
            unmasked = _choose_unmasked_group(choose, data, masking)
            group, is_error = unmasked or group, unmasked is not None
        if group and is_error and _is_marginal(group, data):
            # The robust fit of few rows is noisy, so least squares on the others has to agree.
            condition = make_studentized_condition(
                exclude_rows([group.rule], data.pilot), data.start
            )
            group = group._replace(rule=(*group.rule, condition))
            is_error = bool(data.sample.weights.values @ match_rules(data.sample, [group.rule]))
        budget = (contamination or CONFIG.max_excluded_fraction) * (1 + 1e-9)
        if not (group and is_error and sum(each.fraction for each in [*excluded, group]) <= budget):
            return Detection(excluded, group)
        excluded.append(group)
        if np.isfinite(group.log_odds):
            members = match_rules(data.sample, [group.rule])
            excluded_counts[group.column] += data.sample.weights.count(members)
        data = exclude_group(data, group.rule, needs_refit=not group.is_ignored)
    return Detection(excluded, None)


def _choose_unmasked_group(
    choose: Callable[[DetectionInput], Choice], data: DetectionInput, masking: Condition
) -> Group | None:
    """Return a group that is a clear error once some rows are left out, if it holds none of those.

    If it did, their absence would have made its gap.
    """
    group, is_error, _ = choose(data._replace(sample=exclude_rows([(masking,)], data.sample)))
    if not (group and is_error and group.log_odds > CONFIG.even_log_odds):
        return None
    shared = match_rules(data.sample, [(masking, *group.rule)])
    return None if data.sample.weights.count(shared) else group


def _is_marginal(group: Group, data: DetectionInput) -> bool:
    """Test whether only residuals that are not far beyond the noise mark a group."""
    is_by_residual = isinstance(_get_variable(group.rule), Residual)
    is_certain = group.is_ignored or group.log_odds == np.inf
    return is_by_residual and not (is_certain or data.noise_exponent)


def describe_input(data: DetectionInput, contamination: float | None = None) -> DetectionSample:
    """Return the arrays of one round."""
    exempts_zeros = are_zeros_exempt(data.sample, contamination)
    return make_detection_sample(
        data.sample, data.start, data.noise_exponent, exempts_zeros, data.extremes
    )


def are_zeros_exempt(problem: Problem, contamination: float | None) -> bool:
    """Test whether y is one-signed, and its zeros are more than a stated fraction could cover."""
    zero_fraction = problem.weights.mean(problem.target == 0)
    is_covered = contamination is not None and zero_fraction <= contamination
    return not is_covered and problem.weights.is_one_sided(problem.target)


def exclude_group(data: DetectionInput, rule: Rule, needs_refit: bool) -> DetectionInput:
    """Return the input of the next round."""
    sample = exclude_rows([rule], data.sample)
    pilot = sample if data.pilot is data.sample else exclude_rows([rule], data.pilot)
    start = data.fit_start(pilot) if needs_refit else data.start
    return data._replace(sample=sample, pilot=pilot, start=start)


def make_rule(sample: DetectionSample, rule: Rule) -> Rule:
    """Complete the rule of a group, so that a limit on y spares the exempt zeros."""
    is_about_y = not isinstance(_get_variable(rule), Column)
    return (*rule, NonZeroTarget()) if is_about_y and sample.exempts_zeros else rule


def fit_inliers(inliers: Problem, start: Start) -> tuple[Array, Whitener]:
    """Return the least squares fit, and its whitener."""
    least_squares = LeastSquares(inliers)
    fit = least_squares.solve(TOLERANCE * start.scale, CONFIG.auxiliary_max_iter)
    return fit.theta, least_squares.whitener


def make_studentized_condition(inliers: Problem, start: Start) -> StudentizedResidual:
    """Select the rows that least squares on the inliers finds outlying, allowing for its error."""
    theta, whitener = fit_inliers(inliers, start)
    line = Line.from_theta(inliers, theta)
    limit = CONFIG.outlying_deviation * start.scale
    return StudentizedResidual(line, limit, Ellipsoid.from_whitener(whitener), inliers.weights.size)


def _get_variable(rule: Rule) -> Variable:
    assert isinstance(rule[0], Threshold)
    return rule[0].variable


def _choose_group(
    contamination: float | None,
    stated_fraction: float | None,
    total_weight: float,
    excluded_counts: dict[int | None, float],
    data: DetectionInput,
) -> Choice:
    """Run one round.

    `excluded_counts` has the observations that the scorer has excluded, by the column at fault.
    """
    sample = describe_input(data, contamination)

    def make_group(rule: Rule, mask: Array, log_odds: float, cooks_distance: float) -> Group:
        # In a sample the fraction is an estimate, and a stated one gets the benefit of the doubt.
        weights, factors = sample.weights[mask], sample.sampling_factors[mask]
        weight = weights.sum() - 2 * np.sqrt(weights**2 @ (1 - 1 / factors).clip(0))
        sizes = np.abs(sample.residual.scores)
        return Group(
            rule=make_rule(sample, rule),
            column=_find_faulty_column(sample, rule, mask),
            log_odds=log_odds,
            fraction=max(weight, 0) / total_weight,
            cooks_distance=cooks_distance,
            is_ignored=bool(sizes[mask].min() > CONFIG.ignored_deviation),
            is_separated=is_separated(sample, mask),
        )

    if gross := find_gross_errors(sample, data.is_logarithmic):
        member_count, eligible_count = sample.counts @ gross[1], sample.counts @ sample.is_eligible
        inlier_count = eligible_count - member_count
        # Among zeros, the few other values may as well be the errors.
        is_minority = inlier_count > max(member_count, CONFIG.max_singular_rows - 1)
        return make_group(*gross, np.inf if is_minority else 0.0, np.inf), is_minority, None
    if inexact := find_inexact_rows(sample):
        return make_group(*inexact, np.inf, np.inf), True, None
    candidates = propose_candidates(sample)
    if not candidates:
        return None, False, None
    # Only in the same variable may a group be the tail of what was excluded before.
    columns = [getattr(candidate.condition.variable, "index", None) for candidate in candidates]
    earlier_counts = np.array([excluded_counts[column] for column in columns]) * sample.unit_count
    features = describe_candidates(sample, candidates, earlier_counts)
    log_odds = compute_log_odds(features)
    masks = np.array([candidate.mask for candidate in candidates])
    priors = _compute_prior_log_odds(masks @ sample.weights / total_weight, stated_fraction)
    if np.max(log_odds + priors) > -CONFIG.even_log_odds:
        log_odds[find_good_leverage(sample, masks, get_unexplained_fractions(features))] = -np.inf
    index, is_protected = _choose_candidate(sample, masks, log_odds + priors, data.is_logarithmic)
    condition, mask, _ = candidates[index]
    distance = get_cooks_distances(features)[index]
    group = make_group((condition,), mask, log_odds[index], distance)
    # The fit downweights a group that blends into the tail anyway, so keeping it costs less.
    threshold = 0 if group.is_separated else CONFIG.min_blended_log_odds
    if threshold and data.sample.design.column_count > CONFIG.max_calibrated_columns:
        threshold = CONFIG.even_log_odds  # The scorer has not seen so many columns.
    if any(excluded_counts.values()) and not earlier_counts[index]:
        threshold = CONFIG.even_log_odds  # Each further variable is a chance of a false alarm.
    is_error = group.log_odds + priors[index] > threshold and not is_protected
    return (
        group._replace(is_protected=is_protected),
        is_error,
        find_masking_rows(sample, candidates),
    )


def _compute_prior_log_odds(fractions: Array, stated_fraction: float | None) -> Array:
    """Favour each group as far as its size accounts for a stated fraction of errors."""
    if stated_fraction is None:
        return np.zeros(len(fractions))
    matches = np.minimum(fractions / (CONFIG.stated_match * stated_fraction), 1)
    is_covered = fractions < CONFIG.stated_margin * stated_fraction
    return CONFIG.stated_log_odds * matches * is_covered


def _choose_candidate(
    sample: DetectionSample, masks: Array, log_odds: Array, is_logarithmic: bool
) -> tuple[int, bool]:
    """Return the index of the likeliest group, and whether it is data whatever its score."""
    best = int(log_odds.argmax())
    if log_odds[best] < -CONFIG.even_log_odds:
        return best, False
    is_protected = find_protected(sample, masks, is_logarithmic)
    allowed = np.where(is_protected, -np.inf, log_odds)
    if allowed.max() > -CONFIG.even_log_odds:
        return int(allowed.argmax()), False
    return best, True


def _find_faulty_column(sample: DetectionSample, rule: Rule, mask: Array) -> int | None:
    """Return the column that a rule limits, or else one in which its rows are isolated."""
    variable = _get_variable(rule)
    if not isinstance(variable, Column) and sample.columns:
        dependence = measure_dependence(sample, mask[None])
        if dependence.isolation[0] > CONFIG.isolated_distance:
            variable = sample.columns[dependence.columns[0]].variable
    return variable.index if isinstance(variable, Column) else None
