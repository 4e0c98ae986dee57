"""Clustered errors for partitions, whose rows must first be shuffled by cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..sources.partitions import PartitionedSource, Preprocessor
from ..sources.problem import Problem
from ..sources.reader import Block, BlockReducer
from ..sources.sparse import make_design
from ..sources.weights import Array
from .clusters import LONG_CLUSTER, ClusterSums, Members, sum_clusters
from .linearization import Linearization, Terms


class KeyedTable(Protocol):
    """A table whose blocks have `keys`, and which can move rows between partitions."""

    def shuffle(
        self, make_rows: BlockReducer, width: int, reducer: Callable[[Array, Array], Any]
    ) -> Any:
        """Reduce the keys and rows that each block makes, once equal keys are in one partition."""


def sum_partitioned_clusters(
    table: KeyedTable, key_index: int, linearization: Linearization, functions: Array
) -> ClusterSums:
    """Sum over the clusters that one column of the blocks' keys marks."""
    source, basis = linearization.source, linearization.basis
    assert isinstance(source, PartitionedSource)
    make_rows = partial(
        _make_rows, source.preprocessor, linearization.compute_terms, basis, key_index
    )
    return table.shuffle(make_rows, len(basis) + 1, partial(_sum_rows, functions))


def _make_rows(
    preprocessor: Preprocessor,
    compute_terms: Callable[[Problem], Terms],
    basis: Array,
    key_index: int,
    block: Block,
    index: int,
) -> tuple[Array, Array] | None:
    """Return keys, with rows of whitened columns and a score times the roots of their weights.

    Only the sums of their products matter, so a long cluster is sent as its QR triangle.
    """
    if (terms := preprocessor.reduce_block(compute_terms, block, index)) is None:
        return None
    keys = block.drop_zero_weights().keys[:, key_index]
    rows = np.vstack([terms.problem.design.predict(basis), terms.scores]).T
    rows *= np.sqrt(terms.problem.weights.values / terms.size)[:, None]
    order = np.argsort(keys)
    _, firsts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    is_kept, is_long = np.ones(len(keys), bool), sizes > LONG_CLUSTER * len(basis)
    for first, size in zip(firsts[is_long], sizes[is_long], strict=True):
        members, width = order[first : first + size], rows.shape[1]
        rows[members[:width]] = np.linalg.qr(rows[members], mode="r")
        is_kept[members[width:]] = False
    return keys[is_kept], rows[is_kept]


def _sum_rows(functions: Array, keys: Array, rows: Array) -> ClusterSums:
    columns, scores = rows[:, :-1], rows[:, -1]
    basis = np.eye(columns.shape[1], columns.shape[1] + 1, k=1)
    members = Members(
        make_design(columns), basis, np.ones(len(keys)), scores, np.vecdot(columns, columns)
    )
    return sum_clusters(members, functions, np.unique(keys, return_inverse=True)[1])
