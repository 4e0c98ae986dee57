"""`catoni_mean` of a Dask collection: a regression without columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._solver.families import GAUSSIAN
from .._solver.settings import Settings
from .._solver.sources.dataset import DatasetSummary
from .._solver.sources.partitions import open_partitions
from .._solver.sources.source import Source
from .._validation import is_dask
from .blocks import read_values
from .table import DaskTable


def compute_partitioned_means(
    x: Any,
    axis: int | None,
    sample_weight: Any,
    weight_type: str,
    get_settings: Callable[[float], Settings],
    compute_mean: Callable[[Source, Settings], float],
) -> Any:
    """Average all entries, or each column in turn. `get_settings` takes the sample size."""
    if is_dask(x) and axis not in (None, 0, -x.ndim):
        raise ValueError(f"With Dask input, axis must be None or 0; got {axis}.")
    shape = () if axis is None else x.shape[1:]
    means = np.empty(shape)
    for column in np.ndindex(shape):
        read = partial(
            read_values, column=None if axis is None else column, weight_type=weight_type
        )
        dataset = DatasetSummary.measure(DaskTable(read, 0, x=x, sample_weight=sample_weight))
        source, preprocessor = open_partitions(dataset, True, weight_type, lambda _: GAUSSIAN)
        size = dataset.weights.sums[0] * dataset.weights.largest * (preprocessor.weight_unit or 1)
        means[column] = compute_mean(source, get_settings(size))
    return means if shape else float(means)
