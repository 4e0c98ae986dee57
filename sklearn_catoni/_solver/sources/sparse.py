"""Products with a sparse X, which copy at most one block of its rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .design import BLOCK_ENTRIES, COPIED_ENTRIES, SINGLE_BLOCK_ROWS, Design, split_rows_into_blocks
from .weights import Array

# Gathering one stored entry costs about as much as this many steps of a dense product.
GATHER_COST = 20


def make_design(X: Any) -> Design:
    """Return the design of all rows of an array or a sparse matrix, uncentred."""
    centre = np.zeros(X.shape[1])
    return SparseDesign(sparse.csr_array(X), centre) if sparse.issparse(X) else Design(X, centre)


@dataclass(frozen=True)
class SparseDesign(Design):
    """A design whose X is a CSR array."""

    @cached_property
    def _entries_per_row(self) -> int:
        return 1 + self.X.nnz // max(self.X.shape[0], 1)

    @property
    def _is_very_sparse(self) -> bool:
        """Whether second moments cost less from the stored entries than from dense blocks."""
        return self.column_count > GATHER_COST * self._entries_per_row

    def select_rows(self, rows: Array) -> Design:
        """Return a copy of few rows, or a view of many."""
        if len(rows) * self._entries_per_row > BLOCK_ENTRIES:
            return replace(self, rows=self._locate(rows))
        return replace(self, X=self.X[self._locate(rows)], rows=None)

    def select_columns(self, columns: Array) -> Design:
        """Return a copy of some columns."""
        shift = None if self.shift is None else self.shift[columns]
        return replace(self, X=self.X[:, columns], centre=self.centre[columns], shift=shift)

    def compact(self) -> Design:
        """Return a dense copy, unless products with it would be slower."""
        is_small = self.row_count * self.column_count <= COPIED_ENTRIES
        return self if self._is_very_sparse and not is_small else super().compact()

    def scale_rows(self, factors: Array, with_ones: bool) -> Any:
        """Return a copy of the centred columns, after any ones, with each row times its factor."""
        scaled = sparse.diags_array(factors) @ self._read_centred(slice(0, self.row_count))
        return sparse.hstack([factors[:, None][:, : int(with_ones)], scaled], format="csr")

    def _read(self, rows: Any, columns: Any) -> Array:
        if isinstance(columns, slice) and columns == slice(None):
            return (_view_rows(self.X, rows) if _is_range(rows) else self.X[rows]).toarray()
        if isinstance(rows, slice) and rows != slice(None):
            return self.X[rows][:, columns].toarray()
        return self.X[:, columns][rows].toarray()

    def _read_sparse(self, rows: slice) -> Any:
        return _view_rows(self.X, rows) if self.rows is None else self.X[self.rows[rows]]

    def _read_centred(self, rows: slice) -> Any:
        block = self._read_sparse(rows).astype(float, copy=False)
        if self.shift is None:
            return block
        shifts = self.shift[block.indices]
        if np.count_nonzero(shifts) == block.shape[0] * np.count_nonzero(self.shift):
            parts = block.data - shifts, block.indices, block.indptr
            return assemble_sparse(sparse.csr_array, block.shape, *parts)
        # Only a column that is mostly non-zero has a shift, so the block stays sparse.
        ones = sparse.csr_array(np.ones((block.shape[0], 1)))
        return block - ones @ sparse.csr_array(self.shift[None])

    def _iter_sparse_blocks(self) -> Iterator[tuple[slice, Any]]:
        for rows in self._get_slices(False):
            yield rows, self._read_centred(rows)

    def _get_slices(self, is_batch: bool) -> list[slice]:
        # Each block adds up a whole row of sums, so wide data needs long blocks.
        entries = max(BLOCK_ENTRIES // 2, 4 * self.column_count)
        max_rows = max(SINGLE_BLOCK_ROWS, self.column_count)
        return split_rows_into_blocks(self.row_count, self._entries_per_row, entries, max_rows)

    @cached_property
    def _views(self) -> dict[int, _Block]:
        return {
            rows.start: _Block.wrap(self._read_sparse(rows)) for rows in self._get_slices(False)
        }

    def _get_block(self, rows: slice) -> Any:
        if self._folded_shift is not self.shift:
            return _Block.wrap(self._read_centred(rows))
        return (
            self._views[rows.start] if self.rows is None else _Block.wrap(self._read_sparse(rows))
        )

    def sum_moments(self, weights: Array, columns: Any = slice(None)) -> tuple[Array, Array]:
        """Return the weighted sums of the centred columns, and of their products."""
        if not self._is_very_sparse:
            return super().sum_moments(weights, columns)
        return self._sum_sparse_moments(weights, columns)

    def _sum_sparse_moments(self, weights: Array, columns: Any) -> tuple[Any, Any]:
        sums = products = 0.0
        for rows, block in self._iter_sparse_blocks():
            chosen = block if isinstance(columns, slice) else block[:, columns]
            sums += weights[rows] @ chosen
            products += (chosen.T @ (sparse.diags_array(weights[rows]) @ chosen)).toarray()
        return sums, products

    def sum_products(self, thetas: Array, weights: Array) -> Array:
        """Return the Gram matrix of some fits' predictions, under weights of any sign."""
        if not self._is_very_sparse:
            return super().sum_products(thetas, weights)
        sums, products = self._sum_sparse_moments(weights, slice(None))
        return thetas @ np.block([[weights.sum(), sums], [sums[:, None], products]]) @ thetas.T

    def sum_squares(self, weights: Array) -> Any:
        """Return the diagonal of the Gram matrix."""
        blocks = self._iter_sparse_blocks()
        return sum(weights[..., rows] @ _square_entries(block) for rows, block in blocks)

    def compute_distances(self, mean: Array, root: Array) -> Array:
        """Return each row's squared norm after `mean` is subtracted and `root` applied."""
        if root.ndim > 1 and not self._is_very_sparse:
            return super().compute_distances(mean, root)
        precision = root**2 if root.ndim == 1 else root @ root.T
        scaled_mean = precision * mean if root.ndim == 1 else precision @ mean
        parts = [
            _compute_quadratic_forms(block, precision) - 2 * (block @ scaled_mean)
            for _, block in self._iter_sparse_blocks()
        ]
        return np.maximum(np.concatenate(parts) + mean @ scaled_mean, 0)

    def sum_entries(
        self, function: Callable[[Array, Any], Array], factors: Array, weights: Array
    ) -> Any:
        """Sum ``weights[i] * function(factors[i] * x[i, j], j)`` down each centred column j."""
        at_zero = function(np.zeros(self.column_count), slice(None))
        sums = at_zero * weights.sum()
        for rows, block in self._iter_sparse_blocks():
            counts, columns = np.diff(block.indptr), block.indices
            values = function(block.data * factors[rows].repeat(counts), columns) - at_zero[columns]
            sums += np.bincount(columns, values * weights[rows].repeat(counts), self.column_count)
        return sums

    def _iter_block_ranges(self) -> Iterator[tuple[Array, Array]]:
        for _, block in self._iter_sparse_blocks():
            low, high = np.zeros((2, self.column_count))  # Any column may be zero.
            np.minimum.at(low, block.indices, block.data)
            np.maximum.at(high, block.indices, block.data)
            yield low, high

    def find_row_maxima(self, function: Callable[[Array, Any], Array]) -> tuple[Array, Array]:
        """Return each row's largest ``function(x[i, j], j)``, and its j. It must be least at 0."""
        maxima, columns = np.empty(self.row_count), np.zeros(self.row_count, np.intp)
        for rows, block in self._iter_sparse_blocks():
            values, counts = function(block.data, block.indices), np.diff(block.indptr)
            scores = assemble_sparse(
                sparse.csr_array, block.shape, values, block.indices, block.indptr
            )
            maxima[rows] = scores.max(axis=1).toarray()
            is_largest = values == maxima[rows].repeat(counts)
            owners = np.arange(len(counts)).repeat(counts)
            columns[rows][owners[is_largest]] = block.indices[is_largest]
        return maxima, columns

    @cached_property
    def is_binary(self) -> Array:
        """A mask of the columns that take zero and one other value."""
        ones = np.ones(self.row_count)
        counts = self.sum_entries(lambda x, _: 1.0 * (x != 0), ones, ones)
        # The non-zero entries are all equal if the Cauchy-Schwarz inequality is tight.
        is_tight = self.project(ones)[1:] ** 2 > (1 - 1e-9) * counts * self.sum_squares(ones)
        return is_tight & (counts < self.row_count)


@dataclass(frozen=True)
class _Block:
    """A sparse matrix with its transpose, which scipy would construct for every product."""

    matrix: Any
    transposed: Any

    __array_ufunc__ = None  # So that numpy leaves products to this class.

    @classmethod
    def wrap(cls, matrix: Any) -> _Block:
        parts = matrix.data, matrix.indices, matrix.indptr
        return cls(matrix, assemble_sparse(sparse.csc_array, matrix.shape[::-1], *parts))

    @property
    def T(self) -> _Block:
        return _Block(self.transposed, self.matrix)

    def __rmatmul__(self, values: Array) -> Array:
        return (self.transposed @ values.T).T


def assemble_sparse(container: type, shape: Any, data: Array, indices: Array, indptr: Array) -> Any:
    """Build a sparse array on views of arrays, which scipy's constructor would copy."""
    matrix = container(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def _is_range(rows: Any) -> bool:
    return isinstance(rows, slice) and None not in (rows.start, rows.stop) and rows.step is None


def _view_rows(X: Any, rows: slice) -> Any:
    indptr = X.indptr[rows.start : rows.stop + 1]
    stored, shape = slice(indptr[0], indptr[-1]), (len(indptr) - 1, X.shape[1])
    return assemble_sparse(
        sparse.csr_array, shape, X.data[stored], X.indices[stored], indptr - indptr[0]
    )


def _square_entries(block: Any) -> Any:
    return assemble_sparse(
        sparse.csr_array, block.shape, block.data**2, block.indices, block.indptr
    )


def _compute_quadratic_forms(block: Any, matrix: Array) -> Array:
    """Return ``x @ matrix @ x`` for each row x, from the pairs of its stored entries."""
    if matrix.ndim == 1:
        return _square_entries(block) @ matrix
    forms, counts = np.zeros(block.shape[0]), np.diff(block.indptr)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        for part in split_rows_into_blocks(len(rows), count**2):
            indices = block.indptr[rows[part], None] + np.arange(count)
            columns, values = block.indices[indices], block.data[indices]
            pairs = matrix[columns[:, :, None], columns[:, None]]
            forms[rows[part]] = np.einsum("ij,ijk,ik->i", values, pairs, values)
    return forms
