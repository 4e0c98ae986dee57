"""Tables with categorical columns, held as codes.

A coded matrix is a CSR array that stores one entry for each column of the table: a number, or a 1
at the index of the row's level. A base level stores a zero. So it equals the matrix of dummies, in
memory that does not depend on the number of levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .design import MAX_COMPACT_ENTRIES, BlockScore, Design
from .sparse import SparseDesign, assemble_sparse
from .weights import Array


class Slot(NamedTuple):
    """The entries of one column of a table, and their indices among its `width` dummies."""

    values: Any
    indices: Any = 0
    width: int = 1


def assemble_coded_matrix(slots: Sequence[Slot], row_count: int) -> sparse.csr_array:
    """Join the columns of a table."""
    slots = [slot for slot in slots if slot.width]
    firsts = np.cumsum([0, *(slot.width for slot in slots)])
    shape, index_type = (
        (row_count, len(slots)),
        sparse.get_index_dtype(maxval=row_count * len(slots)),
    )
    data, indices = np.empty(shape), np.empty(shape, index_type)
    # In blocks, since a column of a long row-major array does not fit in the cache.
    for rows in (slice(first, first + 2**12) for first in range(0, row_count, 2**12)):
        for position, (values, own_indices, _) in enumerate(slots):
            data[rows, position] = values[rows]
            indices[rows, position] = own_indices[rows] if np.ndim(own_indices) else own_indices
        indices[rows] += firsts[:-1].astype(index_type)
    indptr = np.arange(row_count + 1, dtype=index_type) * len(slots)
    parts = data.ravel(), indices.ravel(), indptr
    return assemble_sparse(sparse.csr_array, (row_count, int(firsts[-1])), *parts)


def split_coded_matrix(X: sparse.csr_array, widths: Sequence[int]) -> list[Slot]:
    """Invert `assemble_coded_matrix`."""
    data, indices = (values.reshape(X.shape[0], -1).T for values in (X.data, X.indices))
    firsts, slots = np.cumsum([0, *widths]), list[Slot]()
    for first, width in zip(firsts, widths, strict=False):
        position = np.count_nonzero(widths[: len(slots)])
        if width > 1:
            slots.append(Slot(data[position], indices[position] - int(first), width))
        else:
            slots.append(Slot(data[position] if width else None, 0, width))
    return slots


@dataclass(frozen=True)
class UpdatedDesign(SparseDesign):
    """A sparse X less some dense rows: ``X[i] - sum(updates[k] for k in codes[:, i])``.

    Products and dense entries include the updates, and functions of the stored entries do not.
    """

    codes: Array = field(kw_only=True)
    updates: Array = field(kw_only=True)

    def select_rows(self, rows: Array) -> Design:
        """Return a copy of some rows."""
        return replace(self, X=self.X[rows], codes=self.codes[:, rows])

    def select_columns(self, columns: Array) -> Design:
        """Return a copy of some columns."""
        return replace(super().select_columns(columns), updates=self.updates[:, columns])  # type: ignore[call-arg]

    def move_centre(self, centre: Array, max_shift: float = 0.0) -> Design:
        """Return a view with the columns' origins at `centre`, which products subtract."""
        return super().move_centre(centre)

    def _read(self, rows: Any, columns: Any) -> Array:
        entries, updates = super()._read(rows, columns), self.updates[:, columns]
        for codes in self.codes[:, rows]:
            entries -= updates.take(codes, axis=0)
        return entries

    def _update_predictions(self, theta: Array, function: Any) -> Callable[[slice, Array], Any]:
        by_code = theta[..., 1:] @ self.updates.T

        def apply(rows: slice, predictions: Array) -> Any:
            for codes in self.codes[:, rows]:
                predictions -= by_code.take(codes, axis=-1)
            return function(rows, predictions)

        return apply

    def _sum_by_code(self, rows: slice, values: Array) -> Array:
        sums = np.zeros((*values.shape[:-1], len(self.updates)))
        for codes in self.codes[:, rows]:
            for total, part in zip(np.atleast_2d(sums), np.atleast_2d(values), strict=True):
                total += np.bincount(codes, part, len(total))
        return sums

    def map_predictions(self, theta: Array, function: Callable[[slice, Array], Any]) -> list[Any]:
        """Return a function's results for each slice of rows and their predictions."""
        return super().map_predictions(theta, self._update_predictions(theta, function))

    def project(self, values: Array | Callable[[slice], Array]) -> Array:
        """Return ``values @ design``."""
        values = values(slice(0, self.row_count)) if callable(values) else values
        sums = super().project(values)
        sums[..., 1:] -= self._sum_by_code(slice(None), values) @ self.updates
        return sums

    def sweep(self, theta: Array, score: BlockScore) -> tuple[Array, Any]:
        """Return ``scores @ design`` and the total of the summaries, reading X once."""

        def score_and_sum(rows: slice, predictions: Array) -> tuple[Array, Any]:
            scores, summary = score(rows, predictions)
            return scores, (summary, self._sum_by_code(rows, scores))

        sums, (summary, by_code) = super().sweep(
            theta, self._update_predictions(theta, score_and_sum)
        )
        sums[..., 1:] -= by_code @ self.updates
        return sums, summary


@dataclass(frozen=True)
class WithinDesign(UpdatedDesign):
    """Columns less their means in each row's levels. All methods include those updates."""

    _is_very_sparse = False

    def select_rows(self, rows: Array) -> Design:
        """Return a copy of some rows, which is dense if they are few."""
        selected = super().select_rows(rows)
        if len(rows) * self.column_count > MAX_COMPACT_ENTRIES:
            return selected
        return Design(selected.take(), self.centre)

    def _read_centred(self, rows: slice) -> Any:
        return sparse.csr_array(self.take(rows))
