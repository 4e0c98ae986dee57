"""What every iterative method returns."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from ..sources.weights import Array


class StopReason(Enum):
    """Why a method stopped."""

    CONVERGED = "it converged"
    MAX_ITER = "it reached max_iter"
    LINE_SEARCH = "no step lowered the objective"
    DIVERGED = "it diverged"


class SolverResult(NamedTuple):
    """Where a method stopped, after how many iterations, and why."""

    theta: Array
    n_iter: int
    stop: StopReason

    @property
    def converged(self) -> bool:
        """Whether the tolerance was met."""
        return self.stop is StopReason.CONVERGED


def merge_results(theta: Array, results: Iterable[SolverResult]) -> SolverResult:
    """Give a fit the status of the worst run behind it: one that failed, or else the longest."""
    worst = max(results, key=lambda result: (not result.converged, result.n_iter))
    return worst._replace(theta=theta)
