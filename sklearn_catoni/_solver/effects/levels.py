"""The levels of the eliminated factors: sums over them, and their own normal equations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import cg

from ..sources.weights import Array

# The relative residual to which the equations of several factors are solved.
SOLVER_TOLERANCE = 1e-12


class Layout(NamedTuple):
    """The `widths` of a coded matrix's columns, and the `positions` of the eliminated ones.

    The first has the most levels. `drops_base` says of each whether a level has no dummy.
    """

    widths: Sequence[int]
    positions: Sequence[int]
    drops_base: Sequence[bool]


@dataclass(frozen=True)
class Levels:
    """Each row's level in each factor. The `codes` of all factors count on, up to `count`."""

    codes: Array
    count: int

    def sum(self, values: Array) -> Array:
        """Return each level's total."""
        return np.sum([np.bincount(codes, values, self.count) for codes in self.codes], axis=0)

    def expand(self, effects: Array) -> Array:
        """Return each row's total of its levels' effects."""
        return sum(effects.take(codes) for codes in self.codes)

    @cached_property
    def _indicators(self) -> sparse.csr_array:
        factor_count, row_count = self.codes.shape
        indptr = np.arange(row_count + 1) * factor_count
        return sparse.csr_array(
            (np.ones(self.codes.size), self.codes.T.ravel(), indptr), (row_count, self.count)
        )

    def make_solver(self, weights: Array) -> Callable[[Array], Array]:
        """Return the map from the levels' weighted totals (first axis) to least squares effects.

        A level without weight gets zero. Several factors need conjugate gradients.
        """
        totals = self.sum(weights)
        inverses = np.divide(1, totals, out=np.zeros(self.count), where=totals > 0)
        if len(self.codes) == 1:
            return lambda sums: (sums.T * inverses).T
        matrix = (self._indicators.T @ (sparse.diags_array(weights) @ self._indicators)).tocsr()
        options: dict[str, Any] = {"M": sparse.diags_array(inverses), "rtol": SOLVER_TOLERANCE}
        # The equations are singular, so rounding errors must not leave their range.
        matrix += sparse.diags_array(SOLVER_TOLERANCE * totals)
        return lambda sums: np.apply_along_axis(lambda b: cg(matrix, b, **options)[0], 0, sums)

    def fit_effects(self, weights: Array, values: Array) -> Array:
        """Return the weighted least squares fit of the levels alone."""
        return self.make_solver(weights)(self.sum(weights * values))

    def find_medians(self, factor: int, values: Array, counts: Array, centre: float) -> Array:
        """Return the row of each level's weighted median, for the levels that have weight.

        Of two middle rows, it is the one whose value is nearer to `centre`.
        """
        codes, by_value = self.codes[factor], np.argsort(values)
        keys = np.sort(codes[by_value] * len(values) + np.arange(len(values)))
        order = by_value[keys % len(values)]
        cumulative, totals = np.cumsum(counts[order]), np.bincount(codes, counts)
        middles, margins = (np.cumsum(totals) - totals / 2)[totals > 0], 1e-6 * totals[totals > 0]
        lower, upper = (
            order[np.searchsorted(cumulative, middles + m)] for m in (-margins, margins)
        )
        return np.where(
            np.abs(values[lower] - centre) <= np.abs(values[upper] - centre), lower, upper
        )
