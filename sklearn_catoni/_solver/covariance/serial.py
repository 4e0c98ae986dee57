"""Errors for rows in time order, after Newey and West."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from ..sources.design import split_rows_into_blocks
from ..sources.weights import Array
from .linearization import Linearization, Terms

# Andrews's rule is unbounded for a random walk, so autocorrelations count up to this.
MAX_CORRELATION = 0.97


def _iter_contributions(basis: Array, terms: Terms, rows: range) -> Iterator[Array]:
    """Yield, a slice of rows at a time, what each adds to the whitened equation."""
    design, weights = terms.problem.design, terms.problem.weights
    for part in split_rows_into_blocks(len(rows), len(basis)):
        chosen = np.arange(rows[part].start, rows[part].stop)
        scores = terms.held_out_scores[chosen] * weights.values[chosen] / terms.size
        yield (design.select_rows(chosen).predict(basis) * scores).T


def _sum_moving_squares(blocks: Iterable[Array], lags: int, parameter_count: int) -> Array:
    """Return the sum of the outer products of a series' moving sums, with zeros beyond its ends."""
    squares, recent = (
        np.zeros((parameter_count, parameter_count)),
        np.zeros((lags, parameter_count)),
    )
    for block in chain(blocks, [np.zeros_like(recent)]):
        joined = np.vstack([np.zeros(parameter_count), recent, block])
        totals = np.cumsum(joined, axis=0)
        moving = totals[lags + 1 :] - totals[: -lags - 1]
        squares += moving.T @ moving
        recent = joined[len(joined) - lags :]
    return squares


@dataclass(frozen=True)
class _Segment:
    """The moving squares of consecutive rows, and their first and last `lags` contributions."""

    lags: int
    squares: Array
    head: Array
    tail: Array

    @classmethod
    def measure(cls, basis: Array, lags: int, terms: Terms) -> _Segment:
        rows = range(len(terms.scores))
        squares = _sum_moving_squares(_iter_contributions(basis, terms, rows), lags, len(basis))
        head, tail = (
            np.vstack([squares[:0], *_iter_contributions(basis, terms, end)])
            for end in (rows[:lags], rows[max(len(rows) - lags, 0) :])
        )
        return cls(lags, squares, head, tail)

    def __add__(self, later: _Segment) -> _Segment:
        lags, ends = self.lags, [self.tail, later.head]
        width = len(self.squares)
        joint, *apart = (
            _sum_moving_squares(each, lags, width) for each in (ends, ends[:1], ends[1:])
        )
        squares = self.squares + later.squares + joint - sum(apart)
        head, tail = np.vstack([self.head, later.head]), np.vstack([self.tail, later.tail])
        return _Segment(lags, squares, head[:lags], tail[max(len(tail) - lags, 0) :])


def compute_newey_west(linearization: Linearization, lags: int) -> Array:
    """Return the scores' covariance, with Bartlett's weights ``1 - lag / (lags + 1)``.

    That is the sum of squares of the scores' moving sums, over their length.
    """
    return linearization.reduce(partial(_Segment.measure, linearization.basis, lags)).squares / (
        lags + 1
    )


def choose_lags(linearization: Linearization) -> int:
    """Choose the lags by Andrews's rule, from a first-order autoregression of each score."""
    squares, products, row_count = linearization.reduce(
        partial(_sum_autoregression, linearization.basis)
    )
    correlations = products / np.maximum(squares, 1e-300)
    correlations = correlations.clip(-MAX_CORRELATION, MAX_CORRELATION)
    # The most persistent score decides, since too few lags err on the unsafe side.
    persistence = np.max(2 * np.abs(correlations) / (1 - correlations**2))
    return min(int(1.1447 * (persistence**2 * row_count) ** (1 / 3)), row_count - 1)


def _sum_autoregression(basis: Array, terms: Terms) -> tuple[Array, Array, int]:
    last, row_count = np.zeros(len(basis)), len(terms.scores)
    squares, products = np.zeros((2, len(basis)))
    for block in _iter_contributions(basis, terms, range(row_count)):
        squares += np.sum(block**2, axis=0)
        products += np.sum(block[1:] * block[:-1], axis=0) + last * block[0]
        last = block[-1]
    return squares, products, row_count
