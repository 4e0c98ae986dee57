"""What a fitted model keeps for its intervals: plain numbers, which any release can open."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..influence import Influence
from ..scores import DEVIANCE, CatoniLoss, Mixture
from ..sources.problem import Problem
from ..sources.source import Deferred, Source
from ..sources.weights import Array

# Data counts as the same if its checksums differ by less than this fraction of their spread.
# That lets through the rounding errors of a single-precision transformer.
CHECKSUM_TOLERANCE = 1e-5


def request_checksums(source: Source) -> Deferred[Array]:
    """Request the sums of the weights, y and each column against a fixed, irregular sequence."""
    get_totals = source.request(_sum_against_sequence)

    def finish() -> Array:
        (products, sums), first_row = get_totals()
        row_count, size = sums[:2]
        # Against the centred sequence, so that the sums do not depend on how the columns were.
        centred = products[1:] - products[0] / row_count * sums[1:]
        centred[0] *= row_count / size
        return np.array([centred, [row_count, *first_row]])

    return finish


def _sum_against_sequence(problem: Problem) -> tuple[Array, Array]:
    """Return the sums of ones, the weights, y and the columns: with the sequence, and without."""
    row_count, others = len(problem.y), []

    def make_sequence_and_ones(rows: slice) -> Array:
        multiples = (np.arange(*rows.indices(row_count)) + (problem.first_index or 0)) * (
            (5**0.5 - 1) / 2
        )
        values = np.array([multiples - np.floor(multiples) - 0.5, np.ones(len(multiples))])
        others.append([values @ problem.weights.values[rows], values @ problem.y[rows]])
        return values

    sums = np.insert(
        problem.design.project(make_sequence_and_ones), 1, np.sum(others, axis=0), axis=1
    )
    # The sequence cannot see a shift, but the first row does.
    first_row = np.append(problem.target[0], problem.design.take(slice(1)) + problem.design.centre)
    return sums, first_row * (not problem.first_index)


def find_first_difference(found: Array, stored: Array, spreads: Array) -> int | None:
    """Return which of the weights, y and the columns first differs between two checksums.

    `spreads` are those of y and of the columns.
    """
    row_count, spreads = found[1, 0], np.append(1, spreads)
    allowed = CHECKSUM_TOLERANCE * (
        np.abs(stored) * [[1], [CHECKSUM_TOLERANCE]] + spreads * [[np.sqrt(row_count)], [1]]
    )
    differing = np.flatnonzero(np.any(np.abs(found - stored) > allowed, axis=0))
    return int(differing[0]) if len(differing) else None


def restore_score(terms: list[dict[str, Any]], influence: Influence) -> Mixture:
    """Rebuild the score that `describe_score` listed."""
    mixture: Any = [
        (
            term["share"] / term["curvature"],
            CatoniLoss(replace(influence, kind=term["kind"]), term["cutoff"], term["centre"]),
        )
        for term in terms
    ]
    return [*mixture, (1 - sum(term["share"] for term in terms), DEVIANCE)]
