"""Rows for which a log link has no finite estimate, such as a level without claims.

The rows with ``x @ d < 0`` are separated if the direction d predicts zero in every row of positive
y, and is positive in none (Santos Silva and Tenreyro, 2010). The deviance then falls along d for
ever.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
lazy from scipy.optimize import linprog

from .sources.problem import Problem
from .sources.sampling import Inclusion, request_sample
from .sources.source import Deferred, Source
from .sources.weights import Array
from .sources.whitening import Distances, Gram, Whitener, request_gram

# A standardised value below this is zero.
TOLERANCE = 1e-6


class EmptyLevels(NamedTuple):
    """The `row_count` rows of fixed effects whose y is all zero, and their dummies' `columns`."""

    row_count: int
    columns: Array


class Separation(NamedTuple):
    """The `direction` that separates `row_count` rows, and the `columns` that mark them.

    `rate` is the overall one, `positive_count` counts the observations of positive y, and
    `distances` are those of all rows.
    """

    direction: Array
    row_count: int
    columns: Array
    rate: float
    positive_count: float
    distances: Distances

    def select(self, problem: Problem) -> Array:
        """Return a mask of the separated rows."""
        is_separated = problem.design.predict(self.direction) < -TOLERANCE
        return is_separated & (problem.target == 0) & (problem.weights.values > 0)

    def impute(self, problem: Problem) -> Problem:
        """Give each separated level the overall rate, times ``1 / (1 + m)``.

        It should have had m positive rows at that rate. This is its Bayesian estimate, if the
        overall rate is worth one such row.
        """
        assert problem.offset is not None
        if not len(rows := np.flatnonzero(self.select(problem))):
            return problem
        # A level with a fraction s of the weight lies at a squared distance of about 1 / s.
        expected_counts = self.positive_count / (
            1 + self.distances(problem.design.select_rows(rows))
        )
        y = problem.y.copy()
        y[rows] = self.rate * np.exp(problem.offset[rows]) / (1 + expected_counts)
        return replace(problem, y=y)


def request_separation(source: Source) -> Deferred[Separation | None]:
    """Request the test. It reads no rows if the pilot's positive ones span all directions of X."""
    pilot = source.sample
    if np.all((pilot.y > 0) | (pilot.weights.values == 0)):
        return lambda: None
    whitener = pilot.make_whitener()
    if _keep_positive(pilot).make_whitener().rank >= whitener.rank:
        return lambda: None
    get_gram = request_gram(source.transform(_keep_positive), pilot.is_tall)
    return lambda: _find_separation(source, whitener, get_gram())


def _keep_positive(problem: Problem) -> Problem:
    return problem.reweight(problem.y > 0)


def _find_separation(source: Source, whitener: Whitener, positive: Gram) -> Separation | None:
    """Look for d among the directions in which the `positive` rows do not vary."""
    spanned = positive.make_whitener()
    if spanned.rank >= whitener.rank:
        return None
    spreads = np.sqrt(whitener.gram.variance)
    constant = np.flatnonzero((positive.variance == 0) & (spreads > 0))
    combinations = _find_null_directions(spanned)

    def make_direction(coefficients: Array) -> Array:
        single, combined = np.split(coefficients, [len(constant)])
        return positive.make_thetas(constant, single / spreads[constant]) + combined @ combinations

    generic = make_direction(
        np.random.default_rng(0).uniform(1, 2, len(constant) + len(combinations))
    )
    get_totals = source.request(_sum_totals)
    sample = request_sample(source, partial(_include_outside_span, generic), size=0)()
    keys = sample.design.predict(generic).astype(np.float32)
    _, rows, copies = np.unique(keys, return_index=True, return_inverse=True)
    design = sample.design.select_rows(rows)
    blocks = [block - positive.mean[constant] for _, block in design.iter_blocks(constant)]
    single = sparse.vstack([_sparsify(block / spreads[constant]) for block in blocks], format="csr")
    values = sparse.hstack([single, _sparsify(design.predict(combinations).T)], format="csr")
    coefficients = _solve_separation(values)
    is_separated = values @ coefficients < -0.5
    if not is_separated.any():
        return None

    # Name the columns that vary in separated rows alone, and any that the other such rows need.
    is_marker = (abs(single).T @ ~is_separated == 0) & (abs(single).T @ is_separated > 0)
    columns = constant[is_marker]
    if np.any(is_separated & (abs(single) @ is_marker == 0)):
        sizes = np.abs(make_direction(coefficients)[1:]) * spreads
        columns = np.union1d(columns, np.flatnonzero(sizes > TOLERANCE * sizes.max()))
    total, exposure, positive_count = get_totals()
    row_count = round(np.sum(sample.factors * (is_separated[copies] & (sample.weights.values > 0))))
    direction, rate = make_direction(coefficients), total / exposure
    return Separation(direction, row_count, columns, rate, positive_count, whitener.distances)


def _find_null_directions(whitener: Whitener) -> Array:
    """Return, as rows, the combinations of varying columns that are constant."""
    gram, columns = whitener.gram, whitener.columns
    if whitener.rank == len(columns):
        return np.empty((0, len(gram.mean_row)))
    units = gram.variance[columns] ** -0.5
    vectors = np.linalg.eigh(gram.compute_covariance(columns) * units * units[:, None])[1]
    return gram.make_thetas(columns, vectors[:, : len(columns) - whitener.rank].T * units)


def _include_outside_span(direction: Array, problem: Problem) -> Inclusion:
    is_outside = np.abs(problem.design.predict(direction)) > TOLERANCE
    return Inclusion(1.0 * (is_outside & (problem.weights.values > 0)))


def _sum_totals(problem: Problem) -> Array:
    assert problem.offset is not None
    weights = problem.weights
    return np.array(
        [
            *(np.array([problem.y, np.exp(problem.offset)]) @ weights.values),
            weights.count(problem.y > 0),
        ]
    )


def _sparsify(values: Array) -> sparse.csr_array:
    return sparse.csr_array(values * (np.abs(values) > TOLERANCE))


def _solve_separation(values: sparse.csr_array) -> Array:
    """Return d such that ``values @ d`` is at most -1 in the most rows, and 0 in the others."""
    row_count, column_count = values.shape
    program = linprog(
        c=np.append(np.zeros(column_count), -np.ones(row_count)),
        A_ub=sparse.hstack([values, sparse.eye_array(row_count)]),
        b_ub=np.zeros(row_count),
        bounds=[(None, None)] * column_count + [(0, 1)] * row_count,
    )
    return program.x[:column_count] if program.success else np.zeros(column_count)
