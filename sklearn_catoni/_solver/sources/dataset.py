"""The first passes over a table: count its rows, and fetch those that have given indices."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..families import TargetMeans
from .reader import Block, Reader, Table, concatenate_blocks
from .weights import ALL_ZERO, Array, Weights, WeightSummary


class DatasetSummary(NamedTuple):
    """The sizes of a table's partitions, and the totals that standardise its rows.

    Attributes
    ----------
    total_row_count, row_count
        The number of all rows, and of those that have weight.
    first_indices
        The number of rows with weight before each partition.
    """

    reader: Reader
    column_count: int
    total_row_count: int
    row_count: int
    first_indices: Array
    weights: WeightSummary
    means: TargetMeans

    @classmethod
    def measure(cls, table: Table) -> DatasetSummary:
        """Read the partitions for the first time."""
        reader = Reader(table)
        if (totals := reader.request(_summarize_block)()) is None:
            raise ValueError("Found 0 samples in all partitions, while at least 1 is required.")
        total_row_count, weights, records = totals
        if weights is None:
            raise ValueError(ALL_ZERO)
        indices, summaries, means = zip(*records, strict=True)
        counts = np.zeros(table.partition_count, int)
        counts[list(indices)] = [part.counts[0] for part in summaries]
        sizes = np.array([part.largest / weights.largest * part.sums[0] for part in summaries])
        return cls(
            reader=reader,
            column_count=table.column_count,
            total_row_count=total_row_count,
            row_count=int(counts.sum()),
            first_indices=np.cumsum(counts) - counts,
            weights=weights,
            means=TargetMeans.measure(*np.transpose(means), Weights(sizes)),  # type: ignore[call-arg]
        )

    def fetch_rows(self, indices: Array | None = None) -> Block:
        """Fetch the rows at some sorted indices, or all rows that have weight."""
        indices = np.arange(self.row_count) if indices is None else indices
        select = partial(_select_rows, indices, self.first_indices)
        return concatenate_blocks(self.reader.request(select)())

    def fetch_present_mask(self) -> Array | None:
        """Return a mask of the rows that have weight, which is as long as y; or None for all."""
        if self.row_count == self.total_row_count:
            return None
        return np.concatenate(self.reader.request(lambda block, _: [block.weights > 0])())


def _summarize_block(block: Block, index: int) -> tuple[Any, ...]:
    given = np.ones(len(block.y)) if block.weights is None else block.weights
    if not given.any():
        return len(given), None, None
    weights = WeightSummary.measure(given)
    means = TargetMeans.measure(block.y, block.offset, Weights(given / weights.largest))
    return len(given), weights, [(index, weights, means)]


def _select_rows(indices: Array, first_indices: Array, block: Block, index: int) -> list[Block]:
    block, first = block.drop_zero_weights(), first_indices[index]
    start, stop = np.searchsorted(indices, [first, first + len(block.y)])
    return [block.select_rows(indices[start:stop] - first)]
