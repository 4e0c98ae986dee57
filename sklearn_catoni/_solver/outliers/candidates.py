"""Candidate groups: the rows beyond a density gap in y, in the residuals or in a column.

On a log scale, the hazard rate of a Pareto tail is constant, and that of a lighter tail rises. A
group of errors makes it fall. A range of the tail is a gap as far as it holds fewer rows than the
hazard rate inside it predicts, which the Poisson deviance measures.
"""

from collections.abc import Iterator
from itertools import chain, compress, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..config import CONFIG
from ..sources.weights import Array
from .rules import Column, Condition, Threshold, match_rules
from .sample import DetectionSample, View

TARGET, RESIDUAL, COLUMN = range(3)


class Candidate(NamedTuple):
    """The rows of a `mask`, which `condition` selects.

    `evidence` has a gap's deviance, and the log width at the cut, for each kind of view.
    """

    condition: Threshold
    mask: Array
    evidence: Array


class Cut(NamedTuple):
    """A `limit` on the scores, the `deviance` of its gap, and the log `width` that is empty."""

    limit: float
    deviance: float
    width: float


def propose_candidates(sample: DetectionSample) -> list[Candidate]:
    """Return the distinct groups beyond the clearest gaps of each view."""
    views = [(TARGET, sample.target), (RESIDUAL, sample.residual)]
    views += [(COLUMN, view) for view in sample.columns if view.level_count > 2]
    by_kind: list[dict[bytes, None]] = [{}, {}, {}]
    candidates: dict[bytes, Candidate] = {}
    ranks: dict[bytes, tuple[bool, float]] = {}
    evidence_by_mask: dict[bytes, Array] = {}
    for kind, view in views:
        for condition, mask, cut in _scan_view(sample, view):
            key = mask.tobytes()
            evidence = evidence_by_mask.setdefault(key, np.zeros((3, 2)))
            np.maximum(evidence[kind], [cut.deviance, cut.width], out=evidence[kind])
            by_kind[kind][key] = None
            # Of equal masks a column's limit wins, and else the one with most room for unseen rows.
            rank = kind == COLUMN, cut.width
            if key not in candidates or rank > ranks[key]:
                candidates[key], ranks[key] = Candidate(condition, mask, evidence), rank
    # Each kind of view takes its turn.
    ranked = [
        sorted(found, key=lambda key: -evidence_by_mask[key][kind, 0])
        for kind, found in enumerate(by_kind)
    ]
    keys = dict.fromkeys(key for key in chain(*zip_longest(*ranked)) if key is not None)
    return _drop_blurred(sample, [candidates[key] for key in keys])[: CONFIG.max_candidates]


def _drop_blurred(sample: DetectionSample, candidates: list[Candidate]) -> list[Candidate]:
    """Drop the groups that are a clear one with some rows of the tail, or without a few of its own.

    The next round can still take that tail.
    """
    if len(candidates) < 2:
        return candidates
    masks = np.array([candidate.mask for candidate in candidates])
    widths = np.array([candidate.evidence[:, 1].max() for candidate in candidates])
    overlaps = (masks * sample.counts) @ masks.T
    counts = overlaps.diagonal()
    is_similar = overlaps > CONFIG.similar_fraction * np.maximum(counts, counts[:, None])
    is_clearer = widths > np.maximum(CONFIG.clear_gap_width, 3 * widths[:, None])
    return list(compress(candidates, ~np.any(is_similar & is_clearer, axis=1)))


def find_masking_rows(sample: DetectionSample, candidates: list[Candidate]) -> Condition | None:
    """Select the remote rows that may mask the worst group of those far out in a column.

    A group is described by least squares on all other rows, so errors in several variables make
    each other look like a heavy tail. Remote groups lie beyond a clear gap, and far off the line.
    """
    sizes = np.abs(sample.residual.scores)
    remote = [
        candidate
        for candidate in candidates
        if candidate.evidence[:, 1].max() > CONFIG.clear_gap_width
        and sizes[candidate.mask].min() > CONFIG.ignored_deviation
    ]
    in_columns = [each for each in remote if isinstance(each.condition.variable, Column)]
    if not in_columns:
        return None
    worst = max(in_columns, key=lambda candidate: sizes[candidate.mask].min())
    rules = [(each.condition,) for each in remote if np.any(each.mask & ~worst.mask)]
    if not rules:
        return None
    return lambda problem: match_rules(problem, rules) & ~worst.condition(problem)


def make_threshold(view: View, limit: float, side: int = 0) -> Threshold:
    """Select the rows whose score is beyond `limit`, on one `side` or on both."""
    lower = view.centre - limit * view.scale if side <= 0 else -np.inf
    upper = view.centre + limit * view.scale if side >= 0 else np.inf
    return Threshold(view.variable, lower, upper)


def _scan_view(sample: DetectionSample, view: View) -> Iterator[tuple[Threshold, Array, Cut]]:
    is_column = isinstance(view.variable, Column)
    scores = view.scores if is_column else view.scores * sample.is_eligible
    least = CONFIG.min_deviation if is_column else CONFIG.min_clear_deviation
    sides = [side for side in (1, -1) if np.max(side * scores) > least]
    for side in [*sides, 0] if len(sides) == 2 and not is_column else sides:
        sizes = side * scores if side else np.abs(scores)
        for cut in find_cuts(sizes, sample.counts, sample.sampling_factors, view.step, least):
            mask = sizes > cut.limit
            # A few values among zeros have no distribution to judge others by.
            if sample.counts @ (sample.is_eligible & ~mask) >= CONFIG.max_singular_rows:
                yield make_threshold(view, cut.limit, side), mask, cut


def find_cuts(
    sizes: Array, counts: Array, sampling_factors: Array, step: float, least: float
) -> list[Cut]:
    """Return cuts at both ends of the clearest gap, and in the clearest ranges that are empty."""
    rows = np.flatnonzero(sizes > CONFIG.tail_start)
    rows = rows[np.argsort(-sizes[rows])]
    ordered, ranks = np.append(sizes[rows], CONFIG.tail_start), np.cumsum(counts[rows])
    logs = np.log1p(ordered)
    exposures = np.append(0, np.cumsum(ranks * (logs[:-1] - logs[1:])))
    # The cut at index i lies between ordered[i] and ordered[i + 1].
    cuts = np.flatnonzero(np.diff(logs // CONFIG.cut_grid_step))
    cuts = cuts[ranks[cuts] <= CONFIG.max_excluded_fraction * counts.sum()]
    cuts = cuts[ordered[cuts] > least]
    if not len(cuts):
        return []

    ends = np.searchsorted(
        ranks, (1 + CONFIG.reference_factor) * ranks[cuts] + CONFIG.reference_rows + 1e-6
    )
    ends = np.minimum(ends, len(ranks) - 1)
    inner_exposures = exposures[ends + 1] - exposures[cuts + 1]
    hazards = (ranks[ends] - ranks[cuts] + CONFIG.prior_count) / (
        inner_exposures + CONFIG.prior_exposure
    )
    # The step of a discrete variable is no gap.
    widths = np.maximum(logs[cuts] - np.log1p(ordered[cuts + 1] + step), 0)
    step_exposures = ranks[cuts] * (np.log1p(ordered[cuts + 1] + step) - logs[cuts + 1])

    # Entry [i, j] is the gap from the outer cut i to the inner cut j.
    expected = hazards * (exposures[cuts + 1] - step_exposures - exposures[cuts, None])
    observed = ranks[cuts] - ranks[cuts, None]
    is_gap = (observed >= 0) & (observed < expected)
    ratios = np.divide(observed, expected, out=np.ones_like(expected), where=is_gap)
    deviances = expected * (1 - ratios + xlogy(ratios, ratios))
    seen_counts = np.cumsum(counts[rows] / sampling_factors[rows])[cuts]
    deviances *= seen_counts / ranks[cuts]

    is_near = ordered[cuts] <= CONFIG.min_deviation
    deviances *= ~is_near | (deviances > CONFIG.clear_gap_deviance)

    outer, inner = np.unravel_index(deviances.argmax(), deviances.shape)
    empty = deviances.diagonal()
    chosen = {
        index: empty[index] for index in (empty.argmax(), (widths * empty.clip(max=8)).argmax())
    }
    chosen |= dict.fromkeys((outer, inner), deviances[outer, inner])
    # The more rows lie beyond, the more ranges could have shown a gap by chance.
    least_deviances = CONFIG.min_gap_deviance + np.log(seen_counts.clip(1))
    limits = np.expm1((logs[cuts] + logs[cuts + 1]) / 2)
    return [
        Cut(limits[index], deviance, widths[index])
        for index, deviance in chosen.items()
        if deviance > least_deviances[index]
    ]
