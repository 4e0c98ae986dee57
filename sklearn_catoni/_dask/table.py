"""Dask collections as a `Table`: each pass is a task for each partition, and a tree of sums.

A pass is written as one layer of tasks. With a ``delayed`` call for each, the time to build and
send the graph would grow faster than the number of partitions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy from dask.delayed import Delayed
lazy from dask.highlevelgraph import HighLevelGraph
lazy from dask.task_spec import DataNode, Task, TaskRef

from .._solver.sources.reader import Block, BlockReducer
from .._solver.sources.source import add_summaries
from .._solver.sources.weights import Array
from .collections import (
    align_collections,
    count_rows,
    fix_partitions,
    map_rows,
    refuse_disk_shuffle,
)

# So many summaries are added up by one task.
FAN_IN = 8
# The scratch space is made of pieces that are too small for glibc to map them apart.
SCRATCH_PIECE, SCRATCH_PIECES = 100_000, 400

# Makes a block of one partition's arguments, by name; if `is_first`, it checks every value.
ReadBlock = Callable[..., Block]


class DaskTable:
    """The rows of some `arguments`, of which the first has `column_count` columns."""

    def __init__(self, read: ReadBlock, column_count: int, **arguments: Any):
        collections = align_collections(arguments)
        constants = {name: each for name, each in arguments.items() if name not in collections}
        with fix_partitions():
            self._parts = list(map_rows(dict, collections).to_delayed())
        refuse_disk_shuffle(self._parts[0].dask)
        self._collections, self._read = collections, partial(read, **constants)
        self._lengths: list[int] = []
        self.column_count, self.partition_count = column_count, len(self._parts)

    def _make_job(self, reducer: BlockReducer) -> Callable[[dict[str, Any], int], Any]:
        return partial(_reduce_partition, partial(self._read, is_first=not self._lengths), reducer)

    def reduce(self, reducer: BlockReducer) -> Any:
        """Read each partition once, and add the summaries of those with rows, in their order."""
        summary, lengths = compute_total(
            _map_partitions(partial(_add_length, self._make_job(reducer)), self._parts)
        )
        if self._lengths and self._lengths != lengths:
            raise ValueError(
                "The partitions have changed since they were first read. Seed any random step "
                "that makes them, or persist them."
            )
        self._lengths = lengths
        return summary

    def shuffle(
        self, make_rows: BlockReducer, width: int, reducer: Callable[[Array, Array], Any]
    ) -> Any:
        """Reduce the keys and rows that each block makes, once equal keys are in one partition."""
        job = self._make_job(make_rows)
        tables = _map_partitions(lambda *part: _make_frame(job(*part), width), self._parts)
        shuffled = dd.from_delayed(tables, _make_frame(None, width), verify_meta=False).shuffle(
            "key"
        )
        return compute_total(
            _map_partitions(partial(_reduce_frame, reducer), shuffled.to_delayed())
        )

    def map_blocks(self, function: Callable[[Block], Array], dtype: type) -> Any:
        """Return a lazy Series or array of a function's values, in partitions like the rows'."""
        read = partial(self._read, is_first=False)
        return map_rows(partial(_map_block, read, function, dtype), self._collections, dtype)


def _map_partitions(job: Callable[[Any, int], Any], parts: Sequence[Any]) -> list[Any]:
    """Apply a job to each of some delayed parts, which share one graph, and to its index."""
    name, graph = f"catoni-{uuid4().hex}", dict(parts[0].dask)
    # As a task of its own, the job travels to each worker once.
    tasks: list[Any] = [DataNode(f"job-{name}", job)]
    for index, part in enumerate(parts):
        # A part that is made within the task is never stored, or moved to another worker.
        made = graph[part.key] if isinstance(graph[part.key], Task) else TaskRef(part.key)
        tasks.append(Task((name, index), _run_job, tasks[0].ref(), made, index))
    return _add_layer(parts[0], name, tasks)[1:]


def compute_total(parts: Sequence[Any]) -> Any:
    """Compute the total of some delayed parts in their order, so that few are held at once."""
    while len(parts) > 1:
        name, references = f"add-{uuid4().hex}", [TaskRef(part.key) for part in parts]
        runs = (references[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
        parts = _add_layer(
            parts[0], name, [Task((name, k), _add_all, *run) for k, run in enumerate(runs)]
        )
    return parts[0].compute()


def _add_layer(part: Any, name: str, tasks: Sequence[Any]) -> list[Any]:
    """Add a layer of tasks to the graph of a delayed part; return their delayed results."""
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, [part])
    return [Delayed(task.key, graph, layer=name) for task in tasks]


def _run_job(job: Callable[[Any, int], Any], part: Any, index: int) -> Any:
    with _reserve_heap():
        return job(part, index)


@contextmanager
def _reserve_heap() -> Iterator[None]:
    """Keep a gap in the heap for temporary arrays, which halves the time of a pass.

    Dask's workers have glibc hand freed memory back at once, so every such array would be paged in
    anew. A gap below a piece that is still in use cannot be handed back.
    """
    pieces = [np.empty(SCRATCH_PIECE, np.uint8) for _ in range(SCRATCH_PIECES)]
    del pieces[:-1]
    yield


def _add_all(*summaries: Any) -> Any:
    return reduce(add_summaries, summaries)


def _reduce_partition(
    read: ReadBlock, reducer: BlockReducer, partition: dict[str, Any], index: int
) -> Any:
    try:
        block = read(**partition) if count_rows(partition) else None
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from None
    return None if block is None else reducer(block, index)


def _add_length(job: Callable[..., Any], partition: dict[str, Any], index: int) -> Any:
    return job(partition, index), [count_rows(partition)]


def _map_block(
    read: ReadBlock, function: Callable[[Block], Array], dtype: type, partition: dict[str, Any]
) -> Array:
    values = function(read(**partition)) if count_rows(partition) else np.empty(0)
    return values.astype(dtype, copy=False)


def _make_frame(summary: tuple[Array, Array] | None, width: int) -> pd.DataFrame:
    keys, rows = summary or (np.empty(0, np.uint64), np.empty((0, width)))
    return pd.DataFrame(rows).rename(columns=str).assign(key=keys)


def _reduce_frame(reducer: Callable[[Array, Array], Any], table: pd.DataFrame, index: int) -> Any:
    keys, rows = table["key"].to_numpy(), table.drop(columns="key").to_numpy()
    return reducer(keys, rows) if len(keys) else None
