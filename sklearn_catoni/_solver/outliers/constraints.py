"""What holds whatever the score: gross values are errors, and groups that X explains are data."""

import numpy as np

from ..config import CONFIG
from ..sources.weights import Array, Weights
from .candidates import make_threshold
from .dependence import Dependence, measure_dependence
from .features import refit_inliers, split_rows
from .rules import Column, PredictionRatio, Rule
from .sample import DetectionSample, View

# A relation is exact if the inliers' residuals are below this fraction of the members'.
EXACT_RATIO = 1e-6


def find_gross_errors(sample: DetectionSample, is_logarithmic: bool) -> tuple[Rule, Array] | None:
    """Return the rule and the mask of values that are orders of magnitude beyond the rest."""
    target = sample.target
    sizes = np.abs(target.scores) * sample.is_eligible
    if is_logarithmic:
        sizes = np.expm1(np.maximum(target.scores, 0) * target.scale)
    eligible = sample.counts * sample.is_eligible
    step, total_count = target.step * (target.scale if is_logarithmic else 1), sample.counts.sum()
    if np.isfinite(limit := _find_gross_limit(sizes, eligible, step, total_count)):
        limit = np.log1p(limit) / target.scale if is_logarithmic else limit
        ratio = 2.0 if is_logarithmic else CONFIG.unexplained_ratio
        deviations = np.abs(target.scores)
        predicted = np.sign(target.scores) * (target.scores - sample.residuals)
        mask = (deviations > limit) & (deviations > ratio * predicted) & sample.is_eligible
        if mask.any():
            median = target.variable.centre  # type: ignore[union-attr]
            return (
                make_threshold(target, limit),
                PredictionRatio(sample.line, median, ratio),
            ), mask
    for view in sample.columns:
        sizes = np.abs(view.scores)
        limit = _find_gross_limit(sizes, sample.counts, view.step, total_count)
        mask = sizes > limit
        # A few small entries of a sparse column do not show its range.
        has_range = sample.counts @ (~mask & (sizes > 0)) >= CONFIG.max_singular_rows
        if mask.any() and has_range and _has_ordinary_targets(sample, mask):
            return (make_threshold(view, limit),), mask
    return None


def _find_gross_limit(sizes: Array, counts: Array, step: float, total_count: float) -> float:
    """Return the middle of the lowest gap in a gross staircase of gaps, or infinity."""
    if counts.all() and sizes.max() < CONFIG.gross_ratio**0.5:
        return np.inf
    rows = np.flatnonzero(counts * sizes)
    rows = rows[np.argsort(sizes[rows])]
    levels, firsts = np.unique(sizes[rows], return_index=True)
    outer_counts = np.cumsum(counts[rows][::-1])[::-1][firsts]
    floors = np.append(step, levels)[:-1]
    is_gap = (levels > CONFIG.staircase_ratio * floors) & (floors > 0)
    # Sizes near zero differ by any ratio, so a gap needs rows inside it, and few beyond it.
    is_gap &= outer_counts <= CONFIG.max_excluded_fraction * total_count
    is_gap &= counts.sum() - outer_counts > np.maximum(
        CONFIG.min_inner_fraction * counts.sum(), 1.5
    )
    for first in np.flatnonzero(is_gap):
        last = first + np.argmin(np.append(is_gap[first:], False)) - 1
        if levels[last] > CONFIG.gross_ratio * floors[first]:
            return float(np.sqrt(floors[first] * levels[first]))
    # A few rows beyond one gap may cover the rest of the ratio among themselves.
    is_gap &= outer_counts <= CONFIG.max_scattered_fraction * total_count
    gaps = np.flatnonzero(is_gap & (sizes[rows].max(initial=0) > CONFIG.gross_ratio * floors))
    return float(np.sqrt(floors[gaps[-1]] * levels[gaps[-1]])) if len(gaps) else np.inf


def _has_ordinary_targets(sample: DetectionSample, mask: Array) -> bool:
    sizes = np.abs(sample.target.scores)
    typical = Weights(sample.counts[mask]).quantile(sizes[mask])
    return bool(typical <= CONFIG.unexplained_ratio**0.5 * sizes[~mask].max())


def find_inexact_rows(sample: DetectionSample) -> tuple[Rule, Array] | None:
    """Return the rule and the mask of a few rows that miss an otherwise exact relation."""
    mask = ~sample.is_tied & sample.is_eligible
    member_count = sample.counts @ mask
    exact_count = sample.counts @ (sample.is_tied & sample.is_eligible) - sample.parameter_count
    if not 0 < member_count <= min(CONFIG.max_singular_rows, exact_count - 1):
        return None
    is_discrete = sample.target.level_count <= CONFIG.max_target_levels
    if (
        is_discrete
        and sample.counts @ np.isin(sample.values, sample.values[mask])
        > (len(np.unique(sample.values[mask])) + 0.5) * sample.unit_count
    ):
        return None  # A value that recurs is a tier.
    limit = np.abs(sample.residual.scores[mask]).min() / 2
    return (make_threshold(sample.residual, limit),), mask


def find_good_leverage(sample: DetectionSample, masks: Array, unexplained: Array) -> Array:
    """Mark the groups that are isolated in X, and whose y the other rows' line mostly predicts."""
    is_explained = unexplained < CONFIG.max_unexplained_fraction
    return is_explained & measure_dependence(sample, masks).is_isolated


def find_protected(sample: DetectionSample, masks: Array, is_logarithmic: bool) -> Array:
    """Mark the groups that are data, and the blurred versions of those that are separated."""
    dependence = measure_dependence(sample, masks)
    rows = zip(masks, *dependence, strict=True)
    is_data = np.array([_is_data(sample, mask, Dependence(*row)) for mask, *row in rows])
    is_data |= _are_large_amounts(sample, masks, is_logarithmic) & ~dependence.is_isolated
    is_sharp = np.array([is_separated(sample, mask) for mask in masks])
    overlaps = (masks * sample.counts) @ masks.T
    is_similar = overlaps > np.maximum(overlaps.diagonal(), overlaps.diagonal()[:, None]) / 2
    return is_data | (is_similar @ (is_data & is_sharp) & ~is_sharp & ~dependence.is_isolated)


def is_separated(sample: DetectionSample, mask: Array) -> bool:
    """Test whether a group lies wholly beyond the other rows, in y or in the residuals."""

    def is_beyond(scores: Array) -> bool:
        lower, upper = CONFIG.separation_ratio * np.array(
            [scores[~mask].min(), scores[~mask].max()]
        )
        return bool(np.all((scores[mask] < lower) | (scores[mask] > upper)))

    return is_beyond(sample.residual.scores) or is_beyond(sample.target.scores)


def _is_data(sample: DetectionSample, mask: Array, dependence: Dependence) -> bool:
    """Test whether a group is a level of a column or a tier of y, or depends on a column."""
    if any(_is_level(sample, mask, view) for view in sample.columns if sample.is_categorical(view)):
        return True
    if dependence.is_isolated:
        return False
    if _is_tier(sample, mask) or _is_surcharge(sample, mask):
        return True
    if dependence.evidence <= CONFIG.dependence_evidence:
        return False
    view = sample.columns[int(dependence.columns)]
    if not sample.is_categorical(view) and _is_edge_cluster(sample, mask, view):
        return False
    # A cut through errors that overlap with the tail takes those with large predictions.
    return bool(dependence.purity > 0.5 or is_separated(sample, mask))


def _are_large_amounts(sample: DetectionSample, masks: Array, is_logarithmic: bool) -> Array:
    """Mark the few large amounts of a mostly zero target, if they are neither codes nor gross.

    Such a target is revenue or claims, in which a few large buyers are the norm.
    """
    are_amounts = np.zeros(len(masks), bool)
    if sample.counts @ sample.is_eligible > CONFIG.max_amount_fraction * sample.counts.sum():
        return are_amounts
    sizes = np.expm1(sample.values) if is_logarithmic else np.abs(sample.values)
    for index, mask in enumerate(masks):
        member, typical = (
            Weights(sample.counts * rows).quantile(sizes)
            for rows in (mask, sample.is_eligible & ~mask)
        )
        is_code = 2 * len(np.unique(sizes[mask])) <= mask.sum()
        are_amounts[index] = typical < member < CONFIG.gross_ratio * typical and not is_code
    is_few = masks @ sample.counts <= CONFIG.max_large_amounts * sample.counts @ sample.is_eligible
    return are_amounts & is_few


def _is_tier(sample: DetectionSample, mask: Array) -> bool:
    """Test whether a group is made of recurring values of a target that has only a few."""
    if sample.target.level_count > CONFIG.max_target_levels:
        return False
    return _is_level(sample, mask, sample.target._replace(scores=sample.values))


def _is_surcharge(sample: DetectionSample, mask: Array) -> bool:
    """Test whether a group has ordinary targets, and merely misses an otherwise exact relation."""
    inliers, members = sample.values[~mask], sample.values[mask]
    is_within = np.abs(members - np.clip(members, inliers.min(), inliers.max())) <= np.ptp(inliers)
    if Weights(sample.counts[mask]).mean(is_within) <= 0.5:
        return False
    sizes = np.abs(refit_inliers(sample, split_rows(sample, mask[None])).residuals[0])
    return bool(sizes[~mask].max() < EXACT_RATIO * np.median(sizes[mask]))


def _is_level(sample: DetectionSample, mask: Array, view: View) -> bool:
    """Test whether most members lie in levels that the group fills."""
    levels = np.unique(view.scores, return_inverse=True)[1]
    totals, members = np.bincount(levels, sample.counts), np.bincount(levels, sample.counts * mask)
    # One row is a level of a dummy, but in a scale it may as well be an error.
    is_dummy = view.level_count == 2 and isinstance(view.variable, Column)
    recurs = (totals > 1.5 * sample.unit_count) | is_dummy
    return bool(members[recurs & (members > 2 / 3 * totals)].sum() > members.sum() / 2)


def _is_edge_cluster(sample: DetectionSample, mask: Array, view: View) -> bool:
    """Test whether a group lies far out in a column, where other rows follow the line."""
    members, inliers = Weights(sample.counts[mask]), Weights(sample.counts[~mask])
    scores = view.scores * np.sign(members.quantile(view.scores[mask]))
    is_far = members.quantile(scores[mask]) > inliers.quantile(scores[~mask], CONFIG.edge_quantile)
    return bool(
        is_far and members.quantile(scores[mask], CONFIG.overlap_quantile) < scores[~mask].max()
    )
