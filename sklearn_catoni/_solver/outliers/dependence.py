"""Whether a column predicts who is in a group, and whether the group lies outside its range."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from ..config import CONFIG
from ..sources.weights import Array
from .sample import BIN_COUNT, EPSILON, DetectionSample

MAX_CROWDING = 10


class Dependence(NamedTuple):
    """For each group, the inspected column that isolates it, or else that best predicts it.

    Attributes
    ----------
    evidence
        Minus the log p-value of no dependence on any column.
    purity
        The mean fraction of members in a member's bin, beyond the fraction in all rows.
    isolation
        How far a typical member lies beyond the inliers' range, in their standard deviations.
    crowding
        The rows per member that lie midway to the group, plus a fifth of the inliers beyond that.
    """

    columns: Array
    evidence: Array
    purity: Array
    isolation: Array
    crowding: Array

    @property
    def is_isolated(self) -> Array:
        """Whether each group lies outside the range of its column, or beyond a gap in it."""
        is_beyond_gap = self.crowding < CONFIG.isolated_crowding
        return (self.isolation > CONFIG.isolated_distance) | is_beyond_gap


def measure_dependence(sample: DetectionSample, masks: Array) -> Dependence:
    """Test each column for a bin with too many members, and for a trend over its bins."""
    if not sample.columns:
        zeros = np.zeros(len(masks), int)
        return Dependence(zeros, zeros, zeros, zeros, zeros + MAX_CROWDING)
    members = np.array([_count_by_bin(sample, mask) for mask in masks])
    totals = _count_by_bin(sample, np.ones(masks.shape[1], bool))
    evidence = _test_bins(sample, masks, members, np.ones(masks.shape[1], bool), totals)
    if not sample.is_eligible.all():
        # An error can replace a zero, but not multiply it, so either reference may be right.
        rows = sample.is_eligible
        among_nonzero = _test_bins(sample, masks, members, rows, _count_by_bin(sample, rows))
        evidence = np.minimum(evidence, among_nonzero)
    member_counts = members[:, :1].sum(axis=2)
    purity = np.vecdot(members, members / (totals + EPSILON)) / member_counts
    purity -= member_counts / totals[0].sum()

    isolation = _measure_isolation(sample, masks)
    is_isolated = isolation.max(axis=1) > CONFIG.isolated_distance
    columns = np.where(is_isolated, isolation.argmax(axis=1), evidence.argmax(axis=1))
    chosen = np.arange(len(masks)), columns
    crowding = _measure_crowding(sample, masks, columns)
    return Dependence(
        columns, evidence[chosen].clip(0), purity[chosen], isolation[chosen], crowding
    )


def _test_bins(
    sample: DetectionSample, masks: Array, members: Array, rows: Array, totals: Array
) -> Array:
    """Return minus the log p-values of each group and column, against the bins of some rows."""
    member_counts, total_count = members[:, :1].sum(axis=2), totals[0].sum()
    observed, fractions = members / member_counts[..., None], totals / total_count
    # Both sides are samples with uneven factors, so their effective sizes are Kish's.
    squares = sample.counts * sample.sampling_factors
    variances = (masks @ squares)[:, None] / member_counts**2
    variances *= np.maximum(1 - member_counts / total_count, 0.5)
    variances += (squares - sample.counts) @ rows / total_count**2

    pair = observed.clip(max=1 - EPSILON), fractions.clip(EPSILON, 1 - EPSILON)
    divergences = (rel_entr(*pair) + rel_entr(1 - pair[0], 1 - pair[1])) * (observed > fractions)
    by_bin = divergences.max(axis=2) / variances - np.log(np.count_nonzero(totals, axis=1))
    ranks = np.cumsum(fractions, axis=1) - fractions / 2 - 0.5
    by_trend = np.vecdot(observed, ranks) ** 2 / (2 * np.vecdot(fractions, ranks**2) + EPSILON)
    return np.maximum(by_bin, by_trend / variances) - np.log(len(totals))


def _measure_crowding(sample: DetectionSample, masks: Array, columns: Array) -> Array:
    scores, members = sample.column_scores[columns], masks * sample.counts
    member_counts = members.sum(axis=1)
    centres = np.vecdot(members, scores) / member_counts
    positions = scores / (centres + EPSILON)[:, None]
    midway = (np.abs(positions - 0.5) <= 1 / 6) @ sample.counts
    beyond = ((positions > 0.5) & ~masks) @ sample.counts
    # The step between two levels is no gap, and none lies before a group in the bulk.
    is_categorical = np.array([sample.is_categorical(view) for view in sample.columns])[columns]
    crowding = np.minimum((midway + beyond / 5) / member_counts, MAX_CROWDING)
    is_central = np.abs(centres) < CONFIG.min_clear_deviation
    return np.where(is_categorical | is_central, MAX_CROWDING, crowding)


def _count_by_bin(sample: DetectionSample, mask: Array) -> Array:
    """Count the observations of a mask in each bin of each column."""
    column_count = len(sample.columns)
    codes = sample.column_bins.compress(mask, axis=1) + BIN_COUNT * np.arange(column_count)[:, None]
    counts = np.tile(sample.counts[mask], column_count)
    return np.bincount(codes.ravel(), counts, BIN_COUNT * column_count).reshape(-1, BIN_COUNT)


def _measure_isolation(sample: DetectionSample, masks: Array) -> Array:
    scores, steps = sample.column_scores, np.array([[view.step] for view in sample.columns])
    fractions = ~masks * sample.counts
    fractions /= fractions.sum(axis=1, keepdims=True)
    spreads = np.sqrt(np.abs(fractions @ (scores**2).T - (fractions @ scores.T) ** 2))
    isolation = np.empty_like(spreads)
    for index, mask in enumerate(masks):
        inliers, members = scores.compress(~mask, axis=1), scores.compress(mask, axis=1)
        low, high = inliers.min(axis=1, keepdims=True), inliers.max(axis=1, keepdims=True)
        overshoots = np.maximum(np.maximum(members - high, low - members) - steps, 0)
        overshoots /= spreads[index, :, None] + steps / 2 + EPSILON
        # Bounded, so that a few remote members do not make the whole group isolated.
        bounded = overshoots / (1 + overshoots) @ sample.counts[mask] / sample.counts[mask].sum()
        isolation[index] = bounded / (1 + EPSILON - bounded)
    return isolation
