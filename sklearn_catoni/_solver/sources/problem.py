"""A regression problem in memory: a partition, a sample, or a whole `Source`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..families import GAUSSIAN, Family
from .columns import ColumnStatistics, centre_at_medians
from .design import Design
from .sampling import draw_pilot, draw_uniform_rows
from .source import Deferred, Distribution, RowFunction
from .sparse import make_design
from .weights import Array, Weights
from .whitening import Ridge, Whitener, request_gram

NO_STATISTICS = ColumnStatistics()


class PilotRows(NamedTuple):
    """The rows of a pilot sample, each of which represents `factors` rows, and their design."""

    rows: Array
    factors: Array | float
    design: Design


@dataclass(frozen=True)
class Problem:
    """X, y and the weights, without the user's rows of weight zero.

    Attributes
    ----------
    y, offset, origin
        As the family standardises them. `origin` is the intercept of a zero theta.
    target
        y as the user gave it.
    is_tall
        Whether the full covariance matrix of the columns is used.
    present
        A mask of the user's rows that are here, or None for all.
    pilot, columns
        The pilot sample of large data, and the statistics of its columns.
    factors, indices
        For a sample: the rows that each row represents, which the weights include, and its
        index among all rows.
    first_index
        For a partition: the number of rows before it.
    """

    design: Design
    y: Array
    target: Array
    weights: Weights
    fit_intercept: bool
    family: Family = GAUSSIAN
    offset: Array | None = None
    origin: float = 0.0
    is_tall: bool = True
    present: Array | None = None
    pilot: PilotRows | None = None
    columns: ColumnStatistics = NO_STATISTICS
    factors: Array | float = 1.0
    indices: Array | None = None
    first_index: int | None = None
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    # The interface of a source

    @cached_property
    def _pilot_problem(self) -> Problem:
        assert self.pilot is not None
        return replace(self.select_rows(*self.pilot), columns=self.columns)

    @property
    def sample(self) -> Problem:
        """The pilot sample."""
        return self if self.pilot is None else self._pilot_problem

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.y)

    def request(self, reducer: Callable[[Problem], Any]) -> Deferred[Any]:
        """Defer a reducer until its result is needed."""
        return partial(reducer, self)

    def reduce(self, reducer: Callable[[Problem], Any]) -> Any:
        """Apply a reducer to the one partition."""
        return reducer(self)

    def transform(self, step: Callable[[Problem], Problem]) -> Problem:
        """Apply a function to the one partition."""
        return step(self)

    def request_distribution(self, get_values: RowFunction) -> Deferred[Distribution]:
        """Defer a function of the rows, and return its values with their weights."""
        return lambda: (get_values(self), self.weights)

    def compute_quantile(self, get_values: RowFunction, level: float) -> float:
        """Return a quantile of a function of the rows."""
        return float(self.weights.quantile(get_values(self), level))

    # Other problems

    def select_rows(
        self, rows: Any, factors: Array | float = 1.0, design: Design | None = None
    ) -> Problem:
        """Return the problem on a sample whose rows each represent `factors` rows."""
        return replace(
            self,
            design=design or self.design.select_rows(rows),
            y=self.y[rows],
            target=self.target[rows],
            weights=self.weights[rows] * factors,
            offset=None if self.offset is None else self.offset[rows],
            pilot=None,
            columns=NO_STATISTICS,
            factors=factors,
            indices=self.get_indices(rows),
            first_index=None,
        )

    def append(self, other: Problem) -> Problem:
        """Return a copy of this sample, followed by that of another partition."""
        arrays = {
            name: np.append(getattr(self, name), getattr(other, name))
            for name in ("y", "target", "offset", "indices")
            if getattr(self, name) is not None
        }
        design, weights = self.design.stack(other.design), self.weights.append(other.weights)
        return replace(self, design=design, weights=weights, **arrays)

    def reweight(self, factors: Array) -> Problem:
        """Return the problem with its weights multiplied."""
        if factors.dtype == bool and factors.all():
            return self
        return replace(self, weights=self.weights * factors)

    def extract_fold(self, weights: Array) -> Problem:
        """Return an independent problem with new weights, without the rows whose weight is zero."""
        weighted = replace(self, weights=Weights(weights, self.weights.per_observation))
        return prepare_problem(replace(weighted.select_rows(np.flatnonzero(weights)), indices=None))

    def extract_columns(self, columns: Array) -> Problem:
        """Return an independent problem on the same rows and some of the columns."""
        return prepare_problem(replace(self, design=self.design.select_columns(columns)))

    def replace_target(self, target: Array) -> Problem:
        """Return the problem of another y, for all the user's rows. It shares the work on X."""
        target = target if self.present is None else target[self.present]
        return self.share_cache(_standardize(replace(self, target=target)))

    def share_cache(self, problem: Problem) -> Problem:
        """Let a problem that differs only in y reuse the work on X."""
        vars(problem)["_cache"] = self._cache
        vars(problem.sample)["_cache"] = self.sample._cache
        return problem

    def get_cached[Result](self, function: Callable[[Problem], Result]) -> Result:
        """Return a function of the problem, computed once. All targets share the result."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]

    # Fits

    def pack(self, coef: Array, intercept: float) -> Array:
        """Convert coefficients and an intercept to theta."""
        at_centre = intercept + self.design.centre @ coef - self.origin
        return np.append(at_centre * self.fit_intercept, coef)

    def unpack(self, theta: Array) -> tuple[Array, float]:
        """Convert theta to coefficients and an intercept."""
        return theta[1:], float(theta[0] + self.origin - self.design.centre @ theta[1:])

    def add_offset(self, predictions: Array, rows: slice = slice(None)) -> Array:
        """Return the raw predictions of some rows."""
        return predictions if self.offset is None else predictions + self.offset[rows]

    def compute_residuals(self, theta: Array) -> Array:
        """Return the deviance residuals: for least squares, y minus the predictions."""
        return self.family.compute_residuals(self.y, self.add_offset(self.design.predict(theta)))[0]

    def compute_information(self, theta: Array) -> Any:
        """Return the expected curvature of half of each row's deviance."""
        if self.family.is_linear:
            return 1.0
        return self.family.compute_information(self.add_offset(self.design.predict(theta)))

    def make_whitener(self, factors: Array | float = 1.0, ridge: Ridge = 0.0) -> Whitener:
        """Factorise the Hessian of half the mean squared residual, with factors on the rows."""
        weighted = self.reweight(factors) if isinstance(factors, np.ndarray) else self
        gram = request_gram(weighted, self.is_tall)()
        return gram.make_whitener(max(gram.size, np.finfo(float).tiny) / self.weights.size, ridge)

    def compute_hat_values(self, distances: Array, size: float) -> Array:
        """Return the leverage of one observation in each row, among `size` observations."""
        return self.weights.per_observation * (self.fit_intercept + distances) / size

    # The identity of rows

    def get_indices(self, rows: Array | None = None) -> Array:
        """Return the indices among all rows of some of these rows, or of all."""
        rows = np.arange(self.row_count) if rows is None else rows
        return (self.first_index or 0) + rows if self.indices is None else self.indices[rows]

    def compute_row_keys(self) -> Array:
        """Return numbers that are equal for equal rows of X, whatever its units."""
        squares = self.sample.design.sum_squares(self.sample.weights.fractions)
        return self.design.compute_row_keys(np.sqrt(np.where(squares, squares, 1)))

    def find_distinct_rows(self) -> Array:
        """Return one of each set of equal rows, sorted by content."""
        return np.unique(self.y + 1j * self.compute_row_keys(), return_index=True)[1]

    def count_distinct_rows(self) -> int:
        """Count the rows that differ from each other."""
        return self.row_count if np.diff(np.sort(self.y)).all() else len(self.find_distinct_rows())

    def expand_rows(self, values: Array) -> Array:
        """Insert zeros for the user's rows of weight zero."""
        if self.present is None:
            return values
        expanded = np.zeros(len(self.present), values.dtype)
        expanded[self.present] = values
        return expanded


def sort_by_content(y: Array, get_row_keys: Callable[[], Array]) -> Array:
    """Sort the rows by y and its ties by X, so that a seeded draw ignores their order."""
    order = np.argsort(y)
    return order if np.diff(y[order]).all() else np.lexsort([get_row_keys(), y])


def read_as_relative(unit: float, problem: Problem) -> Problem:
    """Read counts as relative weights, which gives the wider intervals."""
    values = problem.weights.values * unit
    units = values / problem.factors
    return replace(problem, weights=Weights(values, np.where(units > 0, units, 1.0), unit))


def make_problem(
    X: Any,
    y: Array,
    weights: Weights,
    fit_intercept: bool,
    family: Family = GAUSSIAN,
    offset: Array | None = None,
    has_fixed_effects: bool = False,
) -> Problem:
    """Set up the regression of y on X. Fixed effects need neither a Gram matrix nor a pilot."""
    problem = Problem(make_design(X), y, y, weights, fit_intercept, family, offset)
    if not (present := weights.values > 0).all():
        problem = problem.select_rows(np.flatnonzero(present))
        problem = replace(problem, present=present, indices=None)
    return prepare_problem(_standardize(problem), has_fixed_effects)


def make_location_problem(values: Array, weights: Weights) -> Problem:
    """Set up the mean of some values: a regression without columns."""
    return make_problem(np.empty((len(values), 0)), values, weights, fit_intercept=True)


def _standardize(problem: Problem) -> Problem:
    """Derive y and the offset from the user's."""
    family, origin = problem.family, 0.0
    if problem.fit_intercept:
        uniform = draw_uniform_rows(problem.row_count, problem.design.column_count)
        rows = slice(None) if uniform is None else uniform
        origin = family.choose_origin(problem.target[rows], problem.weights[rows])
    y, offset = family.standardize(problem.target, problem.offset, origin)
    return replace(problem, y=y, offset=offset, origin=origin)


def prepare_problem(problem: Problem, is_wide: bool = False) -> Problem:
    """Centre the columns, and draw and measure the pilot sample."""
    design, weights, row_count = problem.design, problem.weights, problem.row_count
    max_columns = np.clip(row_count / 2, CONFIG.min_gram_columns, CONFIG.max_gram_columns)
    is_tall = bool(design.column_count <= max_columns) and not is_wide
    uniform = draw_uniform_rows(row_count, design.column_count) if is_tall else None
    if problem.fit_intercept:
        # Wide data is centred only to protect its digits, for which a few rows are enough.
        rows = uniform if is_tall else np.unique(np.linspace(0, row_count - 1, 33).astype(int))
        design = centre_at_medians(design, rows, weights)
    design = design.compact() if uniform is None and not is_wide else design
    problem = replace(problem, design=design, is_tall=is_tall, pilot=None, columns=NO_STATISTICS)
    if not is_tall:
        return problem
    sample, pilot = problem, None
    if uniform is not None:
        compact = design.select_rows(uniform).compact()
        sample = draw_pilot(
            problem, problem.select_rows(uniform, row_count / len(uniform), compact)
        )
        pilot = PilotRows(sample.get_indices(), sample.factors, sample.design)
    columns = ColumnStatistics.measure(sample.design, sample.weights, problem.fit_intercept)
    return replace(problem, pilot=pilot, columns=columns)
