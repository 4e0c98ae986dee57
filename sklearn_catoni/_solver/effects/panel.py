"""A problem on a coded matrix, split into its fixed effects and its other columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..optimize.lbfgs import Objective
from ..sources.coded import Slot, WithinDesign, assemble_coded_matrix, split_coded_matrix
from ..sources.design import Design
from ..sources.problem import Problem, prepare_problem
from ..sources.sparse import SparseDesign
from ..sources.weights import TINY, Array
from ..sources.whitening import Whitener, request_gram
from .levels import Layout, Levels

# A column is a function of the levels if they leave less than this fraction of its squares.
MIN_WITHIN_FRACTION = 1e-10
# Any origin within a column's range protects its digits, so a few rows decide it.
ORIGIN_ROWS = 33


@dataclass(frozen=True)
class Panel:
    """The `problem` with all dummies, as `levels` and the `slots` of the other columns.

    Those are held less their `centre`.

    `features` and `dummies` are the indices in the problem's theta of those columns, and of the
    levels. A base level has the index 0. `firsts` has the first code of each factor.
    """

    problem: Problem
    levels: Levels
    slots: list[Slot]
    centre: Array
    features: Array
    dummies: Array
    firsts: Array

    @classmethod
    def split(cls, problem: Problem, layout: Layout) -> Panel:
        """Take the codes out of a problem's matrix."""
        design = problem.design
        X = design.X if design.rows is None else design.X[design.rows]
        slots, starts = split_coded_matrix(X, layout.widths), np.cumsum([1, *layout.widths])
        codes, dummies, firsts = [], [], [0]
        for position, drops_base in zip(layout.positions, layout.drops_base, strict=True):
            values, indices, width = slots[position]
            codes.append(firsts[-1] + ((indices + 1) * (values != 0) if drops_base else indices))
            dummies += [np.zeros(int(drops_base), int), starts[position] + np.arange(width)]
            firsts.append(firsts[-1] + width + drops_base)
        levels, indices = Levels(np.array(codes, np.intp), firsts[-1]), np.concatenate(dummies)
        others = [slot for index, slot in enumerate(slots) if index not in layout.positions]
        is_feature = np.arange(starts[-1]) > 0
        is_feature[indices] = False
        origins = [
            np.median(slot.values[:ORIGIN_ROWS]) if slot.width == 1 else 0 for slot in others
        ]
        centre = np.repeat(np.array(origins, float), [slot.width for slot in others])
        others = [
            slot._replace(values=slot.values - origin) if slot.width == 1 else slot
            for slot, origin in zip(others, origins, strict=True)
        ]
        features = np.flatnonzero(is_feature)
        return cls(problem, levels, others, centre, features, indices, np.array(firsts))

    @cached_property
    def design(self) -> Design:
        """The other columns."""
        return SparseDesign(assemble_coded_matrix(self.slots, self.problem.row_count), self.centre)

    def reweight(self, mask: Array) -> Panel:
        """Return the panel in which only a mask of rows has weight."""
        panel = replace(self, problem=self.problem.reweight(mask))
        vars(panel)["design"] = self.design
        return panel

    def drop_empty_levels(self) -> Panel:
        """Drop the levels whose y is all zero, which have no finite effect under a log link."""
        if self.problem.family.is_linear:
            return self
        is_empty = self.levels.sum(self.problem.weights.values * self.problem.y) == 0
        return self.reweight(self.levels.expand(is_empty) == 0)

    def compute_level_hats(self, weights: Array, is_counted: Any = slice(None)) -> Array:
        """Return one observation's fraction of its levels' weight, summed over some factors."""
        inverses = 1 / np.maximum(self.levels.sum(weights), TINY)
        fractions = inverses[self.levels.codes[is_counted]].sum(axis=0)
        return self.problem.weights.per_observation * fractions

    def find_informative_rows(self) -> Array:
        """Mark the rows that have weight, and share each of their levels with another."""
        counts = self.problem.weights.observations.values
        return (self.levels.expand(self.levels.sum(counts) < 1.5) == 0) & (counts > 0)

    def fill_levels(self, effects: Array, totals: Array) -> Array:
        """Give each level without weight the weighted mean effect of its factor."""
        sums, sizes = np.add.reduceat([totals * effects, totals], self.firsts[:-1], axis=1)
        return np.where(totals > 0, effects, np.repeat(sums / (sizes + TINY), np.diff(self.firsts)))

    def make_problem(self, design: Design, mask: Array | None = None) -> Problem:
        """Return the problem of a mask of rows on the other columns, with an intercept."""
        problem = replace(self.problem, design=design, fit_intercept=True, present=None)
        return prepare_problem(problem if mask is None else problem.reweight(mask))

    def pack(self, slopes: Array, effects: Array) -> Array:
        """Return the problem's theta, given the design's `slopes` and the levels' effects."""
        theta, constant = np.zeros(1 + self.problem.design.column_count), -self.centre @ slopes
        firsts = self.firsts[:-1]
        bases = effects[firsts] * (self.dummies[firsts] == 0)
        effects, constant = effects - np.repeat(bases, np.diff(self.firsts)), constant + bases.sum()
        if not self.problem.fit_intercept:
            effects[: self.firsts[1]] += constant
        theta[self.dummies], theta[self.features] = effects, slopes
        theta[0] = self.problem.fit_intercept * (constant + self.problem.design.centre @ theta[1:])
        return theta

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """Invert `pack`. The constant goes to the first factor."""
        effects = theta[self.dummies] * (self.dummies > 0)
        slopes, intercept = theta[self.features], theta[0] - self.problem.design.centre @ theta[1:]
        effects[: self.firsts[1]] += intercept + self.centre @ slopes
        return slopes, effects

    def eliminate(self, weights: Array) -> Elimination:
        """Take the levels' weighted means out of the other columns (Frisch, Waugh and Lovell)."""
        levels, solve = self.levels, self.levels.make_solver(weights)
        sums, squares = [np.empty((levels.count, 0))], list[Any]([[]])
        for values, indices, width in (slot for slot in self.slots if slot.width):
            weighted, size = weights * values, levels.count * width
            cells = levels.codes if width == 1 else levels.codes * width + indices
            sums.append(sum(np.bincount(each, weighted, size) for each in cells).reshape(-1, width))  # type: ignore[union-attr]
            squares.append([weighted @ values] if width == 1 else sums[-1][: self.firsts[1]].sum(0))
        totals, sizes = np.hstack(sums), np.concatenate(squares)
        means = solve(totals) if totals.size else totals
        is_varying = sizes - np.vecdot(totals, means, axis=0) > MIN_WITHIN_FRACTION * sizes
        X = self.design.X
        if not is_varying.all():
            X, means = X.multiply(is_varying).tocsr(), means * is_varying
        design = WithinDesign(X, np.zeros(X.shape[1]), codes=levels.codes, updates=means)
        return Elimination(self, weights, design, solve)


@dataclass(frozen=True)
class Elimination:
    """The within `design` of a panel under some `weights`, and the solver for its levels."""

    panel: Panel
    weights: Array
    design: WithinDesign
    solve_levels: Callable[[Array], Array]

    def pack(self, theta: Array, effects: Array) -> Array:
        """Return the panel's theta, given effects and an uncentred fit on the within design."""
        effects = effects - self.design.updates @ theta[1:]
        effects[: self.panel.firsts[1]] += theta[0]
        totals = self.panel.levels.sum(self.weights)
        return self.panel.pack(theta[1:], self.panel.fill_levels(effects, totals))

    @cached_property
    def whitener(self) -> Whitener:
        """The whitener of the within design."""
        problem = replace(self.panel.problem, design=self.design, fit_intercept=False)
        weights = replace(problem.weights, values=self.weights)
        return request_gram(replace(problem, weights=weights), is_full=True)().make_whitener()


@dataclass(frozen=True)
class _EliminatedHessian:
    """A Hessian of all dummies, solved by its Schur complement. It serves as a `Whitener`."""

    elimination: Elimination
    curvature: float

    def solve(self, gradient: Array) -> Array:
        if gradient.ndim > 1:
            return np.array([self.solve(each) for each in gradient])
        elimination, panel = self.elimination, self.elimination.panel
        centre, firsts = panel.problem.design.centre, panel.firsts
        raw = gradient + gradient[0] * np.append(0, centre)
        by_level = raw[panel.dummies] * (panel.dummies > 0)
        totals = np.add.reduceat(by_level, firsts[:-1])
        total = raw[0] if panel.problem.fit_intercept else totals[0]
        by_level[firsts[:-1]] += total - totals  # A base level has what the others lack.
        within = raw[panel.features] - total * panel.centre - by_level @ elimination.design.updates
        theta = elimination.whitener.solve(np.append(0, within))
        effects = elimination.solve_levels(by_level * elimination.whitener.gram.size)
        return elimination.pack(theta, effects) / self.curvature

    def estimate_rounding_error(self, theta: Array) -> float:
        slopes = np.append(np.abs(theta[0]), theta[self.elimination.panel.features])
        return self.elimination.whitener.estimate_rounding_error(slopes)


@dataclass(frozen=True)
class EliminatedObjective:
    """An `objective` of all dummies, whose Hessian has the row weights of `weigh_rows(theta)`."""

    objective: Objective
    panel: Panel
    weigh_rows: Callable[[Array], Array]

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient."""
        return self.objective.evaluate(theta, guess)

    def make_preconditioner(self, theta: Array, ridge: object) -> Whitener:
        """Return the Hessian. There is no penalty."""
        weights = self.weigh_rows(theta)
        curvature = weights.sum() / self.panel.problem.weights.size
        return _EliminatedHessian(self.panel.eliminate(weights), curvature)  # type: ignore[return-value]
