"""Telling the user what a fit could not settle."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import sklearn
from sklearn.exceptions import ConvergenceWarning

from ._solver.optimize.result import SolverResult
from ._solver.outliers.report import Outcome, Report, Statistics
from .exceptions import ContaminationWarning

LIBRARY_DIRECTORIES = tuple(os.path.dirname(path) + os.sep for path in (__file__, sklearn.__file__))
MAX_LISTED = 30


def warn(*concerns: Warning | str) -> None:
    """Give each warning, pointing at the nearest call from outside the `LIBRARY_DIRECTORIES`."""
    for concern in concerns:
        warnings.warn(concern, skip_file_prefixes=LIBRARY_DIRECTORIES)


def list_some(values: Sequence[Any]) -> str:
    """Format a list, of which only the first `MAX_LISTED` values are shown."""
    remainder = f" and {len(values) - MAX_LISTED:,} more" if len(values) > MAX_LISTED else ""
    return f"{list(values[:MAX_LISTED])}{remainder}"


def describe_nonconvergence(name: str, result: SolverResult, advice: str) -> list[Warning]:
    """Say why a solver stopped, unless it converged."""
    message = f"{name} had not converged after {result.n_iter} iterations: {result.stop.value}."
    return [] if result.converged else [ConvergenceWarning(f"{message} {advice}")]


def describe_reports(
    reports: Sequence[Report], name_column: Callable[[int], str] = str
) -> list[Warning]:
    """Describe the rows that stand apart."""
    return [ContaminationWarning(_describe_report(report, name_column)) for report in reports]


def summarise_targets(names: Sequence[Any], concerns: Sequence[list[Warning]]) -> list[Warning]:
    """Merge the warnings of several targets into one of each kind."""
    kinds: dict[type[Warning], list[tuple[Any, Warning]]] = {}
    for name, own in zip(names, concerns, strict=True):
        for concern in own:
            kinds.setdefault(type(concern), []).append((name, concern))
    return [
        kind(f"For {len(cases)} of {len(names)} targets, such as {cases[0][0]!r}: {cases[0][1]}")
        for kind, cases in kinds.items()
    ]


def _describe_report(report: Report, name_column: Callable[[int], str]) -> str:
    outcome, statistics = report
    rows = f"{statistics.member_row_count:,} of {statistics.row_count:,} rows"
    values = _describe_ranges(statistics, name_column)
    fraction = min(math.ceil(1000 * statistics.fraction - 1e-9) / 1000, 0.5)
    if outcome is Outcome.OVER_BUDGET:
        return (
            f"{rows} are clear errors ({values}), which is more than the stated contamination, so "
            f"some of them were kept. Pass contamination={fraction:g}."
        )
    action = "but were kept" if outcome is Outcome.KEPT else "and were set aside as corrupt"
    total = statistics.member_total + statistics.inlier_total
    mean = total / (statistics.member_weight + statistics.inlier_weight)
    inlier_mean = statistics.inlier_total / statistics.inlier_weight
    return (
        f"{rows} stand apart from the others ({values}), {action}. The mean of y is {mean:.6g} "
        f"with them, and {inlier_mean:.6g} without. If they are real, pass contamination=0. If "
        f"they are errors, pass contamination={fraction:g}."
    )


def _describe_ranges(statistics: Statistics, name_column: Callable[[int], str]) -> str:
    values: dict[str, list[float]] = {}
    for column, *ends in statistics.ranges:
        values.setdefault("y" if column is None else name_column(column), []).extend(ends)
    return "; ".join(
        f"{name} is {min(ends):.6g}" + f" to {max(ends):.6g}" * (max(ends) > min(ends))
        for name, ends in values.items()
    )
