"""Passes over the partitions of a table. Each pass runs all reducers that are pending."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from .source import Deferred
from .weights import Array


class Block(NamedTuple):
    """Some rows as the user gave them. All but X and y may be None.

    `keys` has a column of hashed labels for each clustering.
    """

    X: Any
    y: Array
    weights: Any = None
    offset: Any = None
    keys: Any = None

    def select_rows(self, rows: Array) -> Block:
        """Return a copy of some rows."""
        return Block._make(None if values is None else values[rows] for values in self)

    def drop_zero_weights(self) -> Block:
        """Return the rows that have weight."""
        is_complete = self.weights is None or self.weights.all()
        return self if is_complete else self.select_rows(np.flatnonzero(self.weights))


def concatenate_blocks(blocks: list[Block]) -> Block:
    """Stack blocks, with X as a dense array of float64."""
    X = np.vstack([block.X.toarray() if sparse.issparse(block.X) else block.X for block in blocks])
    _, *others = zip(*blocks, strict=True)
    arrays = (None if parts[0] is None else np.concatenate(parts) for parts in others)
    return Block._make([X.astype(float, copy=False), *arrays])


# Maps a partition's rows, and its index, to a summary that `add_summaries` can add up.
type BlockReducer = Callable[[Block, int], Any]


class Table(Protocol):
    """The partitions of a table, wherever they are stored and computed."""

    column_count: int
    partition_count: int

    def reduce(self, reducer: BlockReducer) -> Any:
        """Read each partition once, and add the summaries of those with rows, in their order."""


class Reader:
    """Defers reducers until a result is needed, since a pass may be a scan of many files."""

    def __init__(self, table: Table):
        self._table = table
        self._pending: list[tuple[BlockReducer, list[Any]]] = []

    def request(self, reducer: BlockReducer) -> Deferred[Any]:
        """Schedule a reducer for the next pass."""
        results: list[Any] = []
        self._pending.append((reducer, results))

        def get_result() -> Any:
            if not results:
                self._run_pass()
            return results[0]

        return get_result

    def _run_pass(self) -> None:
        (reducers, outputs), self._pending = zip(*self._pending, strict=True), []
        results = self._table.reduce(partial(_run_reducers, reducers)) or [None] * len(outputs)
        for output, result in zip(outputs, results, strict=True):
            output.append(result)


def _run_reducers(reducers: tuple[BlockReducer, ...], block: Block, index: int) -> tuple[Any, ...]:
    return tuple(reducer(block, index) for reducer in reducers)
