"""Robust centres and spreads of the columns, and how extreme each row is in them."""

from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from .design import Design
from .weights import Array, Weights


class ColumnStatistics(NamedTuple):
    """Statistics of a pilot sample. The defaults are for wide data, whose medians cost too much.

    Attributes
    ----------
    is_continuous
        False for a column that is mostly one value.
    spreads
        The median absolute deviations, without such ties.
    max_deviations
        Each row's largest deviation, in spreads.
    """

    is_continuous: Any = np.False_
    spreads: Any = 1.0
    max_deviations: Any = 0.0

    @classmethod
    def measure(cls, design: Design, weights: Weights, is_centred: bool) -> ColumnStatistics:
        """Measure the columns, which may be centred at their medians already."""
        is_continuous, spreads = np.empty(design.column_count, bool), np.empty(design.column_count)
        max_deviations = np.zeros(design.row_count)
        for columns in design.split_columns():
            entries = np.asfortranarray(design.take(columns=columns))
            deviations = np.abs(entries if is_centred else entries - weights.quantile(entries))
            medians = weights.quantile(deviations)
            is_continuous[columns] = medians > 0
            for column in np.flatnonzero(medians == 0):
                medians[column] = _compute_nonzero_median(deviations[:, column], weights)
            spreads[columns] = medians
            deviations *= 1 / medians
            np.maximum(max_deviations, deviations.max(axis=1), out=max_deviations)
        return cls(is_continuous, spreads, max_deviations)

    @property
    def centrality(self) -> Any:
        """Near 1, except in rows so extreme that they would dominate a Hessian."""
        squares = np.minimum(self.max_deviations / CONFIG.extreme_deviation, 1e70) ** 2
        return 1 / (1 + squares**2)


def centre_at_medians(design: Design, rows: Array | None, weights: Weights) -> Design:
    """Centre the columns at their medians, over some rows or all."""
    subset = design if rows is None else design.select_rows(rows)
    weights = weights if rows is None else weights[rows]
    medians, spreads = np.empty((2, design.column_count))
    for columns in subset.split_columns():
        entries = np.asfortranarray(subset.take(columns=columns))
        medians[columns] = weights.quantile(entries)
        spreads[columns] = np.abs(entries[:: 1 + len(entries) // 64] - medians[columns]).mean(
            axis=0
        )
    centre = design.centre + medians
    with np.errstate(over="ignore"):
        max_shift = np.max(np.abs(centre) / (spreads + np.finfo(float).tiny), initial=0)
    return design.move_centre(centre, float(max_shift))


def measure_spreads(design: Design, weights: Weights) -> Array:
    """Return the geometric mean size of each column's non-zero entries, for wide data.

    It needs no sort, and reads only a sample of large data. Without entries it is infinite.
    """
    rows = np.arange(0, design.row_count, max(design.row_count // (2 * CONFIG.sample_rows), 1))
    design, values, ones = design.select_rows(rows), weights.values[rows], np.ones(len(rows))
    counts = design.sum_entries(lambda x, _: 1.0 * (x != 0), ones, values)
    logs = design.sum_entries(lambda x, _: np.log(np.abs(x) + (x == 0)), ones, values)
    return np.exp(np.divide(logs, counts, out=np.full(len(logs), np.inf), where=counts > 0))


def _compute_nonzero_median(deviations: Array, weights: Weights) -> float:
    rows = np.flatnonzero(deviations)
    if not len(rows):
        return 1.0
    nonzero = deviations[rows]
    return nonzero[0] if nonzero.min() == nonzero.max() else weights[rows].quantile(nonzero)
