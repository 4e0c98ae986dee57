"""Products with a dense X.

X is read in blocks of rows, with the centring folded into the products, so that arrays of any
dtype, memory-mapped ones included, are neither copied nor converted. Rows run along the last
axis of every array that comes in or goes out, so a batch of fits costs one pass.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .parallel import map_blocks
from .source import add_summaries
from .weights import Array

# A block stays in the processor's cache between the two products of a sweep, and so do the
# vectors that go with it. A single fit has fewer of those than a batch.
BLOCK_ENTRIES = 2**20
BATCH_BLOCK_ROWS, SINGLE_BLOCK_ROWS = 2**13, 2**15
# A block that has to be converted or centred is a copy, so it is smaller.
COPIED_ENTRIES = 2**17
# A design of up to this many entries is worth a compact copy.
MAX_COMPACT_ENTRIES = 4 * BLOCK_ENTRIES
# Columns whose centre is this many spreads from zero lose digits in a Gram matrix, or in any
# product, unless they are centred first.
MAX_GRAM_SHIFT, MAX_FOLDED_SHIFT = 3.0, 1e4
# Variation below this fraction of the numbers that it came from is rounding error.
ROUNDING = 1e-13

# Maps a slice of rows and their predictions to their scores and an additive summary.
type BlockScore = Callable[[slice, Array], tuple[Array, Any]]


def split_rows_into_blocks(
    row_count: int, width: int, entries: int = BLOCK_ENTRIES, max_rows: int = BATCH_BLOCK_ROWS
) -> list[slice]:
    """Split the rows into slices of about `entries` numbers."""
    length = min(max(entries // max(width, 1), 16), max_rows)
    return [slice(first, first + length) for first in range(0, row_count, length)]


@dataclass(frozen=True)
class Design:
    """The matrix ``[1, X[rows] - shift]``, whose columns are the user's less `centre`.

    `shift` differs from `centre` only if X is a copy that is centred already. `max_shift` is the
    largest shift of a column, in its spreads. Where that is large, as for timestamps, each block
    is centred before use, which is slower but keeps the digits.
    """

    X: Any
    centre: Array
    rows: Array | None = None
    shift: Array | None = None
    max_shift: float = 0.0

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.X.shape[0] if self.rows is None else len(self.rows)

    @property
    def column_count(self) -> int:
        """The number of columns, without that of ones."""
        return self.X.shape[1]

    # Other designs

    def _locate(self, rows: Any) -> Any:
        return rows if self.rows is None else self.rows[rows]

    def select_rows(self, rows: Array) -> Design:
        """Return a view of some rows."""
        return Design(self.X, self.centre, self._locate(rows), self.shift, self.max_shift)

    def select_columns(self, columns: Array) -> Design:
        """Return a copy of some columns."""
        return Design(self.take(columns=columns), self.centre[columns])

    def move_centre(self, centre: Array, max_shift: float = 0.0) -> Design:
        """Return a view with the columns' origins at `centre`, in the user's coordinates."""
        shift = centre - (self.centre if self.shift is None else self.centre - self.shift)
        view = self._as_view()
        return replace(
            view, centre=centre, shift=shift if shift.any() else None, max_shift=max_shift
        )

    def _as_view(self) -> Design:
        return self

    def stack(self, *others: Design) -> Design:
        """Return a dense copy of these rows, followed by those of others with the same centre."""
        return Design(np.vstack([part.take() for part in (self, *others)]), self.centre)

    def compact(self) -> Design:
        """Return the copy on which products are the fastest, unless it would be large."""
        if self.row_count * self.column_count > MAX_COMPACT_ENTRIES:
            return self
        transposed = np.ones((self.column_count + 1, self.row_count))
        for rows, block in self.iter_blocks():
            transposed[1:, rows] = block.T
        options = {"max_shift": self.max_shift, "transposed": transposed}
        return _CompactDesign(transposed[1:].T, self.centre, **options)

    def scale_rows(self, factors: Array, with_ones: bool) -> Any:
        """Return a copy of the centred columns, after any ones, with each row times its factor."""
        return np.hstack([factors[:, None][:, : int(with_ones)], self.take() * factors[:, None]])

    # Entries

    def _read(self, rows: Any, columns: Any) -> Array:
        if isinstance(rows, np.ndarray) and not isinstance(columns, slice):
            return self.X[np.ix_(rows, columns)]
        return self.X[rows, columns]

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> Array:
        """Return some centred entries, without the ones; they may be a view of X."""
        block = self._read(self._locate(rows), columns)
        if self.shift is None:
            return block.astype(float, copy=False)
        return block - self.shift[columns]

    def split_columns(self) -> list[slice]:
        """Split the columns into slices that are small enough to copy."""
        return split_rows_into_blocks(self.column_count, self.row_count, BLOCK_ENTRIES // 2)

    @cached_property
    def _copied_slices(self) -> list[slice]:
        # No shorter than the Gram matrix that each adds to.
        entries = max(COPIED_ENTRIES, min(self.column_count**2, BLOCK_ENTRIES))
        return split_rows_into_blocks(self.row_count, self.column_count, entries)

    def iter_blocks(self, columns: Any = slice(None)) -> Iterator[tuple[slice, Array]]:
        """Yield slices of rows with their centred entries."""
        for rows in self._copied_slices:
            yield rows, self.take(rows, columns)

    # Products with vectors

    @cached_property
    def _folded_shift(self) -> Array | None:
        """The shift that `_get_block` leaves for the products to subtract."""
        return self.shift if self.max_shift <= MAX_FOLDED_SHIFT else None

    def _get_slices(self, is_batch: bool) -> list[slice]:
        is_view = self.rows is None and self.X.dtype == float and self._folded_shift is self.shift
        entries = BLOCK_ENTRIES if is_view else COPIED_ENTRIES
        max_rows = BATCH_BLOCK_ROWS if is_batch else SINGLE_BLOCK_ROWS
        return split_rows_into_blocks(self.row_count, self.column_count, entries, max_rows)

    def _get_block(self, rows: slice) -> Any:
        if self._folded_shift is not self.shift:
            return self.take(rows)
        return self.X[self._locate(rows)].astype(float, copy=False)

    def _predict_block(self, block: Any, theta: Array) -> Array:
        intercept, coef = theta[..., 0], theta[..., 1:]
        if self._folded_shift is not None:
            intercept = intercept - coef @ self._folded_shift
        return np.add(coef @ block.T, intercept[..., None], order="C")

    def _project_block(self, block: Any, values: Array) -> Array:
        sums = np.empty((*values.shape[:-1], self.column_count + 1))
        sums[..., 0] = values.sum(axis=-1)
        sums[..., 1:] = values @ block
        if self._folded_shift is not None:
            sums[..., 1:] -= sums[..., :1] * self._folded_shift
        return sums

    def map_predictions(self, theta: Array, function: Callable[[slice, Array], Any]) -> list[Any]:
        """Return a function's results for each slice of rows and their predictions."""

        def apply(rows: slice) -> Any:
            return function(rows, self._predict_block(self._get_block(rows), theta))

        return list(map_blocks(apply, self._get_slices(theta.ndim > 1)))

    def predict(self, theta: Array) -> Array:
        """Return ``theta @ design.T``."""
        predictions = np.empty((*theta.shape[:-1], self.row_count))
        self.map_predictions(theta, lambda rows, values: np.copyto(predictions[..., rows], values))
        return predictions

    def project(self, values: Array | Callable[[slice], Array]) -> Array:
        """Return ``values @ design``; a function gives them a slice of rows at a time."""

        def project_rows(rows: slice) -> Array:
            part = values(rows) if callable(values) else values[..., rows]
            return self._project_block(self._get_block(rows), part)

        return reduce(add_summaries, map_blocks(project_rows, self._get_slices(False)))

    def sweep(self, theta: Array, score: BlockScore) -> tuple[Array, Any]:
        """Return ``scores @ design`` and the total of the summaries, reading X once."""

        def sweep_rows(rows: slice) -> tuple[Array, Any]:
            block = self._get_block(rows)
            scores, summary = score(rows, self._predict_block(block, theta))
            return self._project_block(block, scores), summary

        return reduce(add_summaries, map_blocks(sweep_rows, self._get_slices(theta.ndim > 1)))

    def sum_squared_predictions(self, thetas: Array) -> Array:
        """Return each row's sum of the squares of some fits' predictions."""
        sums = np.empty(self.row_count)
        self.map_predictions(
            thetas, lambda rows, part: np.einsum("ij,ij->j", part, part, out=sums[rows])
        )
        return sums

    def compute_row_keys(self, spreads: Array | float = 1.0) -> Array:
        """Return a fingerprint of each row, from its columns in units of their `spreads`."""
        coefficients = np.sin(np.arange(1.0, self.column_count + 1)) / spreads
        # The lower precision hides rounding errors, which depend on a row's index.
        return self.predict(np.append(np.pi, coefficients)).astype(np.float32)

    # Second moments

    def sum_moments(self, weights: Array, columns: Any = slice(None)) -> tuple[Array, Array]:
        """Return the weighted sums of the centred columns, and of their products."""
        is_folded = self.shift is not None and self.max_shift <= MAX_GRAM_SHIFT
        design = replace(self, shift=None) if is_folded else self

        def sum_rows(rows: slice) -> tuple[Array, Array]:
            # Equal weights may be a view of one number, which BLAS cannot take.
            block, part = design.take(rows, columns), np.ascontiguousarray(weights[rows])
            if part.min() == part.max():
                return part @ block, part[0] * (block.T @ block)
            scaled = block * np.sqrt(part)[:, None]
            return part @ block, scaled.T @ scaled

        sums, products = reduce(add_summaries, map_blocks(sum_rows, self._copied_slices))
        if self.shift is None or not is_folded:
            return sums, products
        shift = self.shift[columns]
        centred = sums - weights.sum() * shift
        moved = products - np.outer(sums, shift) - np.outer(shift, centred)
        # A column that equals its centre wherever there is weight leaves only rounding errors.
        varies = moved.diagonal() > ROUNDING * products.diagonal()
        return centred * varies, moved * np.outer(varies, varies)

    def sum_products(self, thetas: Array, weights: Array) -> Array:
        """Return the Gram matrix of some fits' predictions, under weights of any sign."""
        # Predictions first: a Gram matrix of ill-conditioned columns would lose its digits.
        total = np.zeros((len(thetas), len(thetas)))
        for rows, block in self.iter_blocks():
            predictions = block @ thetas[:, 1:].T + thetas[:, 0]
            total += (predictions.T * weights[rows]) @ predictions
        return total

    def sum_squares(self, weights: Array) -> Any:
        """Return the diagonal of the Gram matrix."""
        return sum(weights[..., rows] @ block**2 for rows, block in self.iter_blocks())

    def sum_centred_squares(self, weights: Array, mean: Array) -> Array:
        """Return the weighted sums of the columns' squared deviations from `mean`."""
        sums = self.project(weights)
        return np.abs(
            self.sum_squares(weights) - 2 * mean * sums[..., 1:] + mean**2 * sums[..., :1]
        )

    def compute_distances(self, mean: Array, root: Array) -> Array:
        """Return each row's squared norm after `mean` is subtracted and `root` applied.

        A one-dimensional root is a diagonal matrix.
        """
        distances = np.empty(self.row_count)
        for rows, block in self.iter_blocks():
            whitened = (block - mean) * root if root.ndim == 1 else (block - mean) @ root
            np.einsum("ij,ij->i", whitened, whitened, out=distances[rows])
        return distances

    # Functions of the entries

    def sum_entries(
        self, function: Callable[[Array, Any], Array], factors: Array, weights: Array
    ) -> Any:
        """Sum ``weights[i] * function(factors[i] * x[i, j], j)`` down each centred column j."""
        return sum(
            weights[rows] @ function(block * factors[rows, None], slice(None))
            for rows, block in self.iter_blocks()
        )

    def compute_ranges(self) -> Array:
        """Return the least and the greatest entry of each column."""
        ranges = np.array([[np.inf], [-np.inf]]).repeat(self.column_count, axis=1)
        for low, high in self._iter_block_ranges():
            ranges[:] = np.minimum(ranges[0], low), np.maximum(ranges[1], high)
        return ranges

    def _iter_block_ranges(self) -> Iterator[tuple[Array, Array]]:
        return ((block.min(axis=0), block.max(axis=0)) for _, block in self.iter_blocks())

    def find_row_maxima(self, function: Callable[[Array, Any], Array]) -> tuple[Array, Array]:
        """Return each row's largest ``function(x[i, j], j)``, and its j. It must be least at 0."""
        maxima, columns = np.empty(self.row_count), np.empty(self.row_count, np.intp)
        for rows, block in self.iter_blocks():
            values = function(block, slice(None))
            maxima[rows], columns[rows] = values.max(axis=1), values.argmax(axis=1)
        return maxima, columns

    @cached_property
    def is_binary(self) -> Array:
        """A mask of the columns that take two values."""
        # Three rows mostly decide it for continuous data.
        if self.row_count > 2 and np.diff(np.sort(self.take(slice(3)), axis=0), axis=0).all():
            return np.zeros(self.column_count, bool)
        low, high = self.compute_ranges()
        ones = np.ones(self.row_count)
        between = self.sum_entries(lambda x, j: 1.0 * ((low[j] < x) & (x < high[j])), ones, ones)
        return (between == 0) & (low < high)


@dataclass(frozen=True)
class _CompactDesign(Design):
    """A design that is one block. `transposed` has its columns as rows, the ones first."""

    transposed: Array = field(kw_only=True)

    def _as_view(self) -> Design:
        return Design(self.X, self.centre)

    def compact(self) -> Design:
        return self

    def predict(self, theta: Array) -> Array:
        return theta @ self.transposed

    def project(self, values: Array | Callable[[slice], Array]) -> Array:
        return (values(slice(None)) if callable(values) else values) @ self.transposed.T

    def sweep(self, theta: Array, score: BlockScore) -> tuple[Array, Any]:
        scores, summary = score(slice(None), theta @ self.transposed)
        return scores @ self.transposed.T, summary
