"""Lining up the partitions of Dask arrays and DataFrames, and mapping a function over them."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as da
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy from dask.utils import get_default_shuffle_method, key_split

from .._validation import is_dask

# The name of the task that opens the store of a shuffle on disk.
DISK_SHUFFLE_KEY = "zpartd"
HOW_TO_ALIGN = "Take them from one DataFrame, or give them the same chunks of rows."


def is_frame(collection: Any) -> bool:
    """Tell a Dask DataFrame or Series from an array."""
    return hasattr(collection, "map_partitions")


def fix_partitions() -> AbstractContextManager[Any]:
    """Fix the partitions and the order of their rows, which every pass relies on.

    Dask would merge the partitions of files if few columns are read. Without a cluster it would
    shuffle on disk, where the order depends on which task ends first.
    """
    method = get_default_shuffle_method()
    stable_method = "tasks" if method == "disk" else method
    options = {"optimization.tune.active": False, "dataframe.shuffle.method": stable_method}
    return dask.config.set(options)


def refuse_disk_shuffle(graph: Mapping[Any, Any]) -> None:
    """Refuse a graph that `fix_partitions` came too late for, since its rows have no order."""
    if any(key_split(key) == DISK_SHUFFLE_KEY for key in graph):
        raise ValueError(
            "The data is shuffled on disk, so its rows come in another order on every read, and "
            "X and y may not match. Pass DataFrames and Series without shuffle_method='disk', "
            "or persist the shuffled DataFrame before taking arrays from it."
        )


def align_collections(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that have rows, as collections of the first one's kind."""
    given = {name: each for name, each in arguments.items() if not isinstance(each, Real | None)}
    for name, each in given.items():
        if not (is_dask(each) and hasattr(each, "ndim")):
            raise ValueError(
                f"{' and '.join(given)} must all be Dask arrays or DataFrames, or none of them; "
                f"{name} is a {type(each).__name__}. Convert it, as with dask.array.from_array."
            )
    (first, leader), *_ = given.items()
    given = {name: _convert_like(leader, each) for name, each in given.items()}
    for name, each in given.items():
        if each.npartitions != given[first].npartitions:
            raise ValueError(
                f"The partitions of {first} and {name} do not line up: {first} has "
                f"{given[first].npartitions}, and {name} has {each.npartitions}. {HOW_TO_ALIGN}"
            )
    return given


def _convert_like(leader: Any, collection: Any) -> Any:
    """Return a collection as the `leader`'s kind, with whole rows in each partition."""
    if is_frame(collection):
        with fix_partitions():
            return collection if is_frame(leader) else collection.to_dask_array()
    array = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return array.to_dask_dataframe() if is_frame(leader) else array


def count_rows(partition: dict[str, Any]) -> int:
    """Return the number of rows in one partition of some collections, which must agree."""
    (first, row_count), *others = ((name, each.shape[0]) for name, each in partition.items())
    for name, length in others:
        if length != row_count:
            raise ValueError(
                f"The partitions of {first} and {name} do not line up: one has {row_count:,} rows "
                f"of {first}, and {length:,} of {name}. {HOW_TO_ALIGN}"
            )
    return row_count


def map_rows(
    function: Callable[[dict[str, Any]], Any],
    collections: dict[str, Any],
    dtype: Any = float,
    column_count: int = 0,
) -> Any:
    """Map each partition to one value for each row, or `column_count`, in a collection of its kind.

    All collections are one expression, so that Dask reads what they share once, and no more
    columns of a file than they need. For frames, `dtype` may map names of columns to their types.
    """
    leader = next(iter(collections.values()))
    columns = {name: _get_columns(collection) for name, collection in collections.items()}
    apply = partial(_apply, function, columns)
    if is_frame(leader):
        meta = dict.fromkeys(range(column_count), dtype) if column_count else (None, dtype)
        meta = dtype if isinstance(dtype, dict) else meta
        frames = collections.values()
        mapped = dd.map_partitions(
            apply, *frames, meta=meta, align_dataframes=False, enforce_metadata=False
        )
        if _stay_aligned(leader, [frame for frame in frames if frame is not leader]):
            return mapped
        with fix_partitions():
            return dd.from_delayed(mapped.to_delayed(), meta, verify_meta=False)
    pairs: list[Any] = []
    for name, array in collections.items():
        pairs += array, ("rows", *(f"{name} {axis}" for axis in range(1, array.ndim)))
    new_axes = {"columns": column_count} if column_count else {}
    options = {"align_arrays": False, "meta": np.empty(0, dtype)}
    return da.blockwise(apply, ("rows", *new_axes), *pairs, new_axes=new_axes, **options)


def _stay_aligned(leader: Any, others: list[Any]) -> bool:
    """Test whether frames have one origin, or else have their partitions merged alike by Dask."""
    return all(
        set(leader.dask) & set(frame.dask)
        or _count_merged_partitions(frame) == _count_merged_partitions(leader)
        for frame in others
    )


def _count_merged_partitions(frame: Any) -> int:
    # Dask merges the partitions of a read only below another operation.
    return frame.map_partitions(len, meta=(None, int)).optimize().npartitions


def _get_columns(collection: Any) -> list[Any] | None:
    return list(collection.columns) if is_frame(collection) and collection.ndim == 2 else None


def _align_columns(name: str, part: Any, expected: list[Any] | None) -> Any:
    """Put a partition's columns in the order of the metadata, which Dask does not enforce."""
    if expected is None or list(part.columns) == expected:
        return part
    if Counter(part.columns) != Counter(set(expected)):
        raise ValueError(
            f"A partition of {name} has the columns {list(part.columns)}; expected {expected}."
        )
    return part[expected]


def _apply(
    function: Callable[[dict[str, Any]], Any], columns: dict[str, list[Any] | None], *parts: Any
) -> Any:
    pairs = zip(columns, map(_unwrap, parts), strict=True)
    result = function({name: _align_columns(name, part, columns[name]) for name, part in pairs})
    if isinstance(result, np.ndarray) and isinstance(parts[0], pd.DataFrame):
        return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, parts[0].index)
    return result


def _unwrap(part: Any) -> Any:
    """Take a block out of Dask's list of one for each further axis. Dask's own way copies it."""
    return _unwrap(part[0]) if isinstance(part, list) else part
