"""Which groups the user should hear of, and their statistics over all rows."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.problem import Problem
from ..sources.source import RowFunction, Source
from ..sources.weights import Array
from .detector import Detection, Group
from .rules import Column, match_rules


class Outcome(Enum):
    """What became of the rows of a report."""

    EXCLUDED = auto()
    KEPT = auto()
    OVER_BUDGET = auto()


class Statistics(NamedTuple):
    """Sums over all rows, and over the members of some groups. Those of partitions add up.

    `ranges` lists the column at fault, or None for y, with the least and the greatest value.
    """

    row_count: int
    member_row_count: int
    member_count: float
    member_weight: float
    inlier_weight: float
    member_total: float
    inlier_total: float
    signed_weight: float
    nonzero_weight: float
    high_member_count: float
    ranges: list[tuple[int | None, float, float]]

    @property
    def fraction(self) -> float:
        """The members' fraction of the weight."""
        return self.member_weight / (self.member_weight + self.inlier_weight)

    @property
    def is_material(self) -> bool:
        """Whether the mean would be wrong if the members were real.

        It would hardly be for a few rows, or for some that fall evenly on both sides, unless they
        hold much of a one-signed total.
        """
        is_one_signed = abs(self.signed_weight) > CONFIG.one_sided_fraction * self.nonzero_weight
        total = abs(self.member_total + self.inlier_total)
        if is_one_signed and abs(self.member_total) > CONFIG.material_fraction * total:
            return True
        imbalance = abs(2 * self.high_member_count - self.member_count)
        is_lopsided = imbalance > CONFIG.weak_evidence * np.sqrt(self.member_count)
        is_many = self.fraction > CONFIG.material_fraction
        return bool(self.member_count > CONFIG.max_singular_rows and (is_lopsided or is_many))


class Report(NamedTuple):
    """The content of one warning."""

    outcome: Outcome
    statistics: Statistics

    def renumber_columns(self, indices: Array) -> Report:
        """Return the report for a table in which its columns have these indices."""
        ranges = [
            (column if column is None else int(indices[column]), *ends)
            for column, *ends in self.statistics.ranges
        ]
        return self._replace(statistics=self.statistics._replace(ranges=ranges))  # type: ignore[arg-type]


def is_clear(group: Group | None) -> bool:
    """Test whether the odds of a group are well above even."""
    return group is not None and group.log_odds > CONFIG.even_log_odds and not group.is_protected


def _is_decisive(group: Group) -> bool:
    """Test whether a group may be errors, and least squares depends on whether it is."""
    # Where a rule keeps the group, the odds are even only if the score clearly disagrees.
    threshold = CONFIG.even_log_odds * (1 if group.is_protected else -1)
    # Where the group overturns the fit, lower odds are worth a warning.
    stake = np.log(max(group.cooks_distance / CONFIG.dominant_distance, 1))
    is_possible = group.log_odds + min(stake, CONFIG.max_stake_log_odds) > threshold
    return is_possible and group.cooks_distance > CONFIG.influential_distance


def request_reports(
    source: Source, detection: Detection, contamination: float | None
) -> Callable[[RowFunction], list[Report]]:
    """Request the reports. The result takes the fit's robustness weights."""
    pilot, (excluded, kept) = source.sample, detection

    def request(groups: Sequence[Group]) -> Callable[[], Statistics]:
        median = float(pilot.weights.quantile(pilot.target))
        return source.request(partial(_count_members, groups, median))

    if contamination is not None:
        groups = [*excluded, kept] if kept and is_clear(kept) else []
        # A group that blends into the tail has no exact count.
        margin = 1 if kept and kept.is_separated else CONFIG.stated_margin
        is_exceeded = sum(group.fraction for group in groups) > margin * contamination
        get_all = request(groups) if is_exceeded else None
        return lambda _: [Report(Outcome.OVER_BUDGET, get_all())] if get_all else []
    get_excluded = request(excluded) if excluded else None
    get_kept = request([kept]) if kept and _is_decisive(kept) else None
    is_notable = any(
        group.column is not None or (_is_decisive(group) and not is_clear(group))
        for group in excluded
    )

    def get_reports(compute_robustness: RowFunction) -> list[Report]:
        reports = []
        if get_excluded and ((statistics := get_excluded()).is_material or is_notable):
            reports.append(Report(Outcome.EXCLUDED, statistics))
        if kept and get_kept:
            members = pilot.select_rows(np.flatnonzero(match_rules(pilot, [kept.rule])))
            is_unseen = not members.row_count or kept.column is not None
            if (
                is_unseen
                or members.weights.mean(compute_robustness(members)) > CONFIG.min_influential_weight
            ):
                reports.append(Report(Outcome.KEPT, get_kept()))
        return [report for report in reports if report.statistics.member_row_count]

    return get_reports


def _count_members(groups: Sequence[Group], median: float, problem: Problem) -> Statistics:
    y, weights = problem.target, problem.weights
    is_member, ranges = np.zeros(len(y), bool), []
    for group in groups:
        mask = match_rules(problem, [group.rule]) & ~is_member
        is_member |= mask
        if mask.any():
            values = (y if group.column is None else Column(group.column).evaluate(problem))[mask]
            ranges.append((group.column, float(values.min()), float(values.max())))
    members, inliers = weights.values * is_member, weights.values * ~is_member
    return Statistics(
        row_count=len(y),
        member_row_count=int(is_member.sum()),
        member_count=weights.count(is_member),
        member_weight=members.sum(),
        inlier_weight=inliers.sum(),
        member_total=members @ y,
        inlier_total=inliers @ y,
        signed_weight=float(weights.values @ np.sign(y)),
        nonzero_weight=weights.values @ (y != 0),
        high_member_count=weights.count(is_member & (y > median)),
        ranges=ranges,
    )
