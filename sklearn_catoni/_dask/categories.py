"""The levels of a Dask DataFrame's categorical columns."""

from functools import partial
from typing import Any

import numpy as np
lazy from dask.dataframe.utils import has_known_categories

from .._categories import Factor, list_levels, look_up_codes, make_factor
from .._frames import read_columns
from .._solver.sources.weights import ALL_ZERO, Array
from .._validation import check_weights
from .table import DaskTable


def measure_factors(X: Any, positions: list[int], sample_weight: Any) -> list[Factor]:
    """Weigh the levels of the columns at some positions, in one pass if there are any."""
    if not positions:
        return []
    columns = [read_columns(X._meta)[position] for position in positions]
    for column in columns:
        if column.categories is None or not has_known_categories(column.values):
            raise ValueError(
                f"Column {column.name!r} of X has no known categories, which Dask input needs. "
                "Call X.categorize(), or convert it by astype(pandas.CategoricalDtype(levels))."
            )
    levels = list(map(list_levels, columns))
    read = partial(_sum_level_weights, dict(zip(positions, levels, strict=True)))
    table = DaskTable(read, X.shape[1], X=X, sample_weight=sample_weight)
    totals = table.reduce(lambda sums, index: sums)
    if totals is None or not totals[0].any():
        raise ValueError(f"X has no rows with weight. {ALL_ZERO}")
    are_ordered = [column.is_ordered for column in columns]
    return list(map(make_factor, positions, levels, totals, are_ordered, strict=True))


def _sum_level_weights(
    levels: dict[int, list[Any]], X: Any, sample_weight: Any, is_first: bool
) -> Any:
    columns, weights = read_columns(X), check_weights(sample_weight, len(X), can_be_all_zero=True)

    def sum_weights(position: int) -> Array:
        codes = look_up_codes(columns[position], levels[position])
        if codes.min() < 0:
            raise ValueError(f"Column {columns[position].name!r} of X has undeclared categories.")
        return np.bincount(codes, weights, len(levels[position]))

    return tuple(map(sum_weights, levels))
