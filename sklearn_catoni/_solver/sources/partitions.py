"""A source that is too large for memory, of which only samples are fetched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..families import Family, TargetMeans
from .columns import ColumnStatistics
from .dataset import DatasetSummary
from .histogram import BIN_WIDTH, Histogram
from .problem import Problem, make_problem
from .reader import Block, Reader
from .sampling import draw_pilot, draw_uniform_rows
from .source import Deferred, Distribution, RowFunction
from .sparse import make_design
from .weights import Array, Weights, WeightSummary


class Preprocessor(NamedTuple):
    """Turns a block into a `Problem` with the pilot's coordinates, and applies the `steps`.

    `weight_unit` is the factor on relative weights, or None for counts.
    """

    first_indices: Array
    fit_intercept: bool
    family: Family
    weight_unit: float | None
    centre: Array
    max_shift: float
    origin: float
    steps: tuple[Callable[[Problem], Problem], ...] = ()

    def make_problem(self, block: Block, first_index: int = 0) -> Problem:
        """Return the problem of some rows, all of which have weight."""
        y, offset = self.family.standardize(block.y, block.offset, self.origin)
        problem = Problem(
            design=make_design(block.X).move_centre(self.centre, self.max_shift),
            y=y,
            target=block.y,
            weights=_read_weights(block, self.weight_unit),
            fit_intercept=self.fit_intercept,
            family=self.family,
            offset=offset,
            origin=self.origin,
            first_index=first_index,
        )
        for step in self.steps:
            problem = step(problem)
        return problem

    def reduce_block(self, reducer: Callable[[Problem], Any], block: Block, index: int) -> Any:
        """Apply a reducer to a partition's problem, unless none of its rows has weight."""
        block, first_index = block.drop_zero_weights(), int(self.first_indices[index])
        return reducer(self.make_problem(block, first_index)) if len(block.y) else None

    def map_block(self, function: RowFunction, block: Block) -> Array:
        """Return a function's values for the rows that have weight, and zeros for the others."""
        values, present = np.zeros(len(block.y)), block.drop_zero_weights()
        if len(present.y):
            rows = slice(None) if block.weights is None else block.weights > 0
            values[rows] = function(self.make_problem(present))
        return values


@dataclass(frozen=True)
class PartitionedSource:
    """The `Source` of `row_count` rows that have weight."""

    reader: Reader
    preprocessor: Preprocessor
    row_count: int
    sample: Problem

    def request(self, reducer: Callable[[Problem], Any]) -> Deferred[Any]:
        """Request the total of a summary of each partition."""
        return self.reader.request(partial(self.preprocessor.reduce_block, reducer))

    def reduce(self, reducer: Callable[[Problem], Any]) -> Any:
        """Return that total now."""
        return self.request(reducer)()

    def transform(self, step: Callable[[Problem], Problem]) -> PartitionedSource:
        """Return the source with a function applied to each partition."""
        preprocessor = self.preprocessor._replace(steps=(*self.preprocessor.steps, step))
        return replace(self, preprocessor=preprocessor, sample=step(self.sample))

    def request_distribution(self, get_values: RowFunction) -> Deferred[Distribution]:
        """Request a histogram of a function of the rows."""
        weights, values = self.sample.weights, get_values(self.sample)
        centre = float(weights.quantile(values))
        unit = weights.compute_scale(values) or np.finfo(float).eps * abs(centre) or 1e-100
        get_histogram = self.request(partial(Histogram.measure, get_values, centre, unit))
        return lambda: get_histogram().distribution

    def compute_quantile(self, get_values: RowFunction, level: float) -> float:
        """Return a quantile of a function of the rows: roughly, and then by finer bins."""
        values, weights = self.request_distribution(get_values)()
        centre = float(weights.quantile(values, level))
        measure = partial(Histogram.measure, get_values, centre, BIN_WIDTH * abs(centre) or 1e-100)
        values, weights = self.reduce(measure).distribution
        return float(weights.quantile(values, level))


def open_partitions(
    dataset: DatasetSummary,
    fit_intercept: bool,
    weight_type: str,
    make_family: Callable[[TargetMeans], Family],
) -> tuple[Problem | PartitionedSource, Preprocessor]:
    """Set up the regression. Data that is not worth a sample is fetched whole."""
    indices = draw_uniform_rows(dataset.row_count, dataset.column_count)
    block = dataset.fetch_rows(indices)
    unit = None
    if block.weights is not None:
        summary = WeightSummary.measure(block.weights) if indices is None else dataset.weights
        unit = summary.choose_unit(weight_type, block.y)
    weights = _read_weights(block, unit)
    means = (
        TargetMeans.measure(block.y, block.offset, weights) if indices is None else dataset.means
    )
    family = make_family(means)
    problem = make_problem(block.X, block.y, weights, fit_intercept, family, block.offset)
    coordinates = problem.design.centre, problem.design.max_shift, problem.origin
    preprocessor = Preprocessor(dataset.first_indices, fit_intercept, family, unit, *coordinates)
    if indices is None:
        return problem, preprocessor
    factor = dataset.row_count / len(indices)
    uniform = replace(problem, weights=weights * factor, factors=factor, indices=indices)
    source = PartitionedSource(dataset.reader, preprocessor, dataset.row_count, uniform)
    if (pilot := draw_pilot(source, uniform)) is not uniform:
        columns = ColumnStatistics.measure(pilot.design, pilot.weights, fit_intercept)
        source = replace(source, sample=replace(pilot, columns=columns))
    return source, preprocessor


def _read_weights(block: Block, unit: float | None) -> Weights:
    if block.weights is None:
        return Weights.make_equal(len(block.y))
    return Weights.from_unit(block.weights, unit)
