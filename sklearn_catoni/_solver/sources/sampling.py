"""Samples of large data. A row's index decides its random variate, so all sources draw alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from .source import Deferred, Source
from .weights import TINY, Array
from .whitening import Distances
lazy from .problem import Problem

# Samples with different seeds are independent. With a common seed such as 0, the variates would
# be the very numbers that simulated data was made from.
IMPORTANCE_SEED, PILOT_SEED, DETECTOR_SEED = 0x5C17A9E3D0, 0x5C17A9E3D1, 0x5C17A9E3D2


def get_sample_size(column_count: int) -> int:
    """Return the number of rows that a sample should have."""
    return max(CONFIG.sample_rows, CONFIG.sample_rows_per_column * column_count)


def is_large(row_count: int, column_count: int) -> bool:
    """Test whether data is worth a sample."""
    return row_count > 2 * get_sample_size(column_count)


def draw_uniform_rows(row_count: int, column_count: int) -> Array | None:
    """Draw sorted indices with equal probabilities, or return None if the data is small."""
    if not is_large(row_count, column_count):
        return None
    # Seeded, so that fits repeat; not strided, which periodic rows would defeat.
    rng = np.random.default_rng(0)
    return np.unique(rng.integers(row_count, size=get_sample_size(column_count)))


def draw_variates(row_count: int, first_index: int, seed: int) -> Array:
    """Return a uniform variate for each row from `first_index` on."""
    return np.random.Generator(np.random.PCG64(seed).advance(first_index)).random(row_count)


def assign_log_strata(sizes: Array, lower_limit: float) -> Array:
    """Stratify sizes on a log scale. The first stratum has those below `lower_limit`."""
    logs = np.log(np.maximum(sizes, lower_limit))
    logs -= np.log(lower_limit)
    logs /= CONFIG.stratum_width
    return logs.astype(np.intp)


class Inclusion(NamedTuple):
    """The inclusion probabilities of a partition's rows. Each field is an array or one number.

    A sample that grows too large is thinned, but not below the `floors`. Each of the `strata`
    keeps a quota of rows, so where rows are sparse, as in a tail, the sample has them all.
    """

    probabilities: Any
    floors: Any = 0.0
    strata: Any = 0

    def select(self, rows: Array) -> Inclusion:
        """Return arrays for some rows."""
        return Inclusion._make(
            field[rows] if np.ndim(field) else np.full(len(rows), field) for field in self
        )

    def adjust(self, thinning: float, stratum_counts: Array) -> Array:
        """Return the probabilities after thinning, floors and quotas."""
        quotas = CONFIG.stratum_quota / np.maximum(stratum_counts, 1)
        adjusted = np.maximum(thinning * self.probabilities, self.floors)
        return np.maximum(adjusted, quotas[self.strata])


@dataclass(frozen=True)
class PrioritySample:
    """The rows whose variates are below their probabilities. Those of partitions add up.

    More than `capacity` rows are thinned by a common factor. More partitions can only lower that
    factor and the quotas' probabilities, so no row that was dropped is ever needed again.
    """

    problem: Problem
    variates: Array
    inclusion: Inclusion
    stratum_counts: Array
    capacity: int
    thinning: float = 1.0

    @classmethod
    def draw(
        cls, get_inclusion: Callable[[Problem], Inclusion], size: int, seed: int, problem: Problem
    ) -> PrioritySample:
        """Draw from one partition, for a sample of about `size` rows in all."""
        inclusion, row_count = get_inclusion(problem), problem.row_count
        variates = draw_variates(row_count, problem.first_index or 0, seed)
        has_strata = np.ndim(inclusion.strata)
        counts = np.bincount(inclusion.strata) if has_strata else np.array([row_count])
        capacity = max(CONFIG.min_sample_capacity, CONFIG.max_sample_excess * size)
        sample = cls(problem, variates, inclusion, counts, capacity)._filter()._thin()
        if problem.first_index is None:
            return sample
        # A view would keep the whole partition in memory.
        return replace(
            sample, problem=replace(sample.problem, design=sample.problem.design.stack())
        )

    def __add__(self, other: PrioritySample) -> PrioritySample:
        counts = np.zeros(max(len(self.stratum_counts), len(other.stratum_counts)), int)
        for part in self.stratum_counts, other.stratum_counts:
            counts[: len(part)] += part
        return PrioritySample(
            problem=self.problem.append(other.problem),
            variates=np.append(self.variates, other.variates),
            inclusion=Inclusion(*map(np.append, self.inclusion, other.inclusion, strict=True)),
            stratum_counts=counts,
            capacity=self.capacity,
            thinning=min(self.thinning, other.thinning),
        )._thin()

    @property
    def probabilities(self) -> Array:
        """The probabilities by which the rows were drawn, which may exceed 1."""
        return self.inclusion.adjust(self.thinning, self.stratum_counts)

    def _thin(self) -> PrioritySample:
        if len(self.variates) <= self.capacity:
            return self._filter()
        priorities = self.variates / np.maximum(self.inclusion.probabilities, TINY)
        thinning = np.partition(priorities, self.capacity)[self.capacity]
        return replace(self, thinning=min(self.thinning, thinning))._filter()

    def _filter(self) -> PrioritySample:
        rows = np.flatnonzero(self.variates < self.probabilities)
        problem, inclusion = self.problem.select_rows(rows), self.inclusion.select(rows)
        return replace(self, problem=problem, variates=self.variates[rows], inclusion=inclusion)


def request_sample(
    source: Source,
    get_inclusion: Callable[[Problem], Inclusion],
    size: int,
    seed: int = IMPORTANCE_SEED,
    poststratify: bool = False,
) -> Deferred[Problem]:
    """Request a sample whose rows are weighted by their inverse probabilities (Horvitz-Thompson).

    If those are equal within each stratum, `poststratify` makes its total count exact.
    """
    get_drawn = source.request(partial(PrioritySample.draw, get_inclusion, size, seed))

    def finish() -> Problem:
        drawn = get_drawn()
        factors, strata = 1 / np.minimum(drawn.probabilities, 1), drawn.inclusion.strata
        if poststratify:
            factors = drawn.stratum_counts[strata] / np.bincount(strata)[strata]
        problem = drawn.problem
        return problem.select_rows(np.arange(problem.row_count), factors, problem.design.compact())

    return finish


class Leverage(NamedTuple):
    """Approximate hat values, in a `unit` that makes them average 1 in a sample.

    The columns of the mask `is_unseen` are at their `mean` in all rows of that sample.
    """

    distances: Distances
    unit: float
    is_unseen: Array
    mean: Array

    @classmethod
    def measure(cls, sample: Problem) -> Leverage:
        """Whiten by a sample. A row outside the span of its rows gets a huge value."""
        whitener = sample.get_cached(Problem.make_whitener)
        is_unseen, rank = whitener.gram.variance == 0, whitener.rank
        if rank < len(whitener.columns):
            whitener = whitener.restrict(~is_unseen, damping=1e-8)
        mean_weight = sample.weights.size / (float(np.mean(sample.factors)) * sample.row_count)
        unit = 1 / mean_weight / (1 + rank)
        return cls(whitener.approximate_distances, unit, is_unseen, whitener.gram.mean)

    def evaluate(self, problem: Problem) -> Array:
        """Return the value in each row."""
        leverage = self.distances(problem.design)
        leverage += 1
        leverage *= problem.weights.values
        leverage *= self.unit
        return leverage

    def compute_inclusion(self, rate: Any, problem: Problem) -> Inclusion:
        """Raise an ordinary row's `rate` by leverage. Each unseen column is a stratum."""
        probabilities = np.maximum(self.evaluate(problem), 1) * rate
        if not self.is_unseen.any():
            return Inclusion(probabilities, rate)
        rows = np.flatnonzero(problem.design.compute_distances(self.mean, 1.0 * self.is_unseen))
        probabilities[rows] += 1
        strata, columns = np.zeros(problem.row_count, np.intp), np.flatnonzero(self.is_unseen)
        for part, entries in problem.design.select_rows(rows).iter_blocks(columns):
            strata[rows[part]] = 1 + np.argmax(entries != self.mean[columns], axis=1)
        return Inclusion(probabilities, rate, strata)


def has_even_leverage(sample: Problem) -> bool:
    """Test whether a sample is uniform, and has many rows in each direction of X.

    It has not for a rare dummy, or a column with a long tail.
    """
    if np.ndim(sample.factors):
        return False
    whitener, column_count = sample.get_cached(Problem.make_whitener), sample.design.column_count
    hat = sample.weights.fractions * whitener.distances(sample.design)
    is_even = hat.max() < max(CONFIG.high_leverage, CONFIG.uneven_leverage * hat.mean())
    return not column_count or bool(is_even and whitener.rank == column_count)


def draw_pilot(source: Source, uniform: Problem) -> Problem:
    """Return a `uniform` sample if it has even leverage, or else a sample by leverage."""
    if has_even_leverage(uniform):
        return uniform
    get_inclusion = partial(Leverage.measure(uniform).compute_inclusion, 1 / uniform.factors)
    return request_sample(source, get_inclusion, uniform.row_count, PILOT_SEED)()
