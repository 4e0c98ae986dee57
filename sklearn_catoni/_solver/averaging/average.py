"""The model average of any family, and the final fit that applies a penalty to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ..config import CONFIG
from ..optimize.result import SolverResult, merge_results
from ..separation import Separation
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.source import RowFunction, Source
from ..sources.weights import Array


def find_used_candidates(weights: Array) -> Array:
    """Return the indices of the baseline, and of the others that any row of weights uses."""
    is_used = np.atleast_2d(weights).max(axis=0) > CONFIG.negligible_weight
    return np.union1d(0, np.flatnonzero(is_used))


def make_ones(problem: Problem) -> Array:
    """Return the robustness weights of a fit that downweights no row."""
    return np.ones(problem.row_count)


@dataclass(frozen=True, kw_only=True)
class ModelAverage:
    """A weighted average of the candidates on a cutoff path.

    Attributes
    ----------
    theta
        The averaged fit. It is None if only a fit to the pseudo-response can give it.
    results
        The results of the solvers that it depends on.
    compute_response
        The pseudo-response: the y whose baseline fit is the average.
    compute_robustness
        Each row's robustness weight.
    cutoff
        The cutoff of the narrow function that is the most like the average.
    sample
        A sample that has all influential rows.
    plain_theta
        The family's plain fit to the inliers, if it is known.
    separation
        The rows for which the baseline has no finite estimate.
    """

    theta: Array | None = None
    results: Sequence[SolverResult] = ()
    compute_response: RowFunction = attrgetter("y")
    compute_robustness: RowFunction = make_ones
    cutoff: float = np.inf
    sample: Problem
    plain_theta: Array | None = None
    separation: Separation | None = None

    def solve(self, inliers: Source, settings: Settings, unit: float) -> SolverResult:
        """Return the fit under the settings' penalty. `unit` is that of the residuals."""
        if self.theta is not None and settings.penalty.is_none:
            return merge_results(self.theta, self.results)
        result = self._fit_response(inliers, settings, unit)
        return merge_results(result.theta, [result, *self.results])

    def _fit_response(self, inliers: Source, settings: Settings, unit: float) -> SolverResult:
        """Fit the pseudo-response by the family's baseline, with the penalty."""
        raise NotImplementedError

    def describe_score(self) -> list[dict[str, Any]]:
        """List the terms of the score that intervals may use; the baseline's is the remainder."""
        return []
