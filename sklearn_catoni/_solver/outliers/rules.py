"""The rows that a fit excluded, described so that each partition can find its own.

A rule is a series of conditions, and a row that meets all of them is excluded. Models that
were fitted on Dask store their rules as plain data, so renaming a field needs a migration.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np

from ..families import GAUSSIAN
from ..sources.problem import Problem
from ..sources.weights import Array
from ..sources.whitening import Whitener

Condition = Callable[[Any], Array]
Rule = tuple[Condition, ...]


def match_rules(problem: Problem, rules: Sequence[Rule], among: Array | None = None) -> Array:
    """Return a mask of the rows that meet any rule, `among` those of a mask or else all."""
    selected = np.zeros(len(problem.y), bool)
    for rule in rules:
        # The first condition mostly leaves few rows for the others to look at.
        rows = np.flatnonzero(rule[0](problem) if among is None else among)
        for condition in rule[among is None :]:
            if len(rows):
                rows = rows[condition(problem.select_rows(rows))]
        selected[rows] = True
    return selected


def exclude_rows(rules: Sequence[Rule], problem: Problem) -> Problem:
    """Give zero weight to the rows that meet any rule."""
    return problem.reweight(~match_rules(problem, rules)) if rules else problem


@dataclass(frozen=True)
class Line:
    """A fit, with the origins of the columns and of y that it refers to."""

    theta: Array
    centre: Array
    origin: float

    @classmethod
    def from_theta(cls, problem: Problem, theta: Array) -> Line:
        """Record a fit to a problem."""
        return cls(theta, problem.design.centre, problem.origin)

    def compute_residuals(self, problem: Problem) -> Array:
        """Return the residuals in a problem, whatever its own origins are."""
        slopes = self.theta[1:]
        shift = (self.origin - problem.origin) + (problem.design.centre - self.centre) @ slopes
        return problem.compute_residuals(np.append(self.theta[0] + shift, slopes))


@dataclass(frozen=True)
class Ellipsoid:
    """The squared Mahalanobis distance from the `mean` of columns with the origin `centre`."""

    mean: Array
    root: Array
    centre: Array

    @classmethod
    def from_whitener(cls, whitener: Whitener) -> Ellipsoid:
        """Record a whitener, without the rows that it holds."""
        return cls(
            whitener.gram.mean, whitener.full_root, whitener.gram.source.sample.design.centre
        )

    def compute_distances(self, problem: Problem) -> Array:
        """Return the rows' distances."""
        mean = self.mean + (self.centre - problem.design.centre)
        return problem.design.compute_distances(mean, self.root)


@dataclass(frozen=True)
class Indices:
    """The rows at some indices."""

    positions: Array

    def __call__(self, problem: Problem) -> Array:
        return np.isin(problem.get_indices(), self.positions)


@dataclass(frozen=True)
class NonZeroTarget:
    """The rows whose target is not zero."""

    def __call__(self, problem: Problem) -> Array:
        return problem.target != 0


@dataclass(frozen=True)
class Target:
    """y less `centre`, times a power of the weight of one observation."""

    centre: float
    exponent: float

    def evaluate(self, problem: Problem) -> Array:
        """Return the value in each row."""
        return (problem.target - self.centre) * problem.weights.per_observation**self.exponent


@dataclass(frozen=True)
class Residual:
    """The residual from a line, times a power of the weight of one observation."""

    line: Line
    exponent: float

    def evaluate(self, problem: Problem) -> Array:
        """Return the value in each row."""
        return self.line.compute_residuals(problem) * problem.weights.per_observation**self.exponent


@dataclass(frozen=True)
class Column:
    """A column of X, as the user gave it."""

    index: int

    def evaluate(self, problem: Problem) -> Array:
        """Return the value in each row."""
        return problem.design.take(columns=[self.index])[:, 0] + problem.design.centre[self.index]


type Variable = Target | Residual | Column


@dataclass(frozen=True)
class Threshold:
    """The rows in which a variable is below `lower` or above `upper`."""

    variable: Variable
    lower: float
    upper: float

    def __call__(self, problem: Problem) -> Array:
        values = self.variable.evaluate(problem)
        return (values < self.lower) | (values > self.upper)


@dataclass(frozen=True)
class PredictionRatio:
    """The rows whose target is over `ratio` times as far from `centre` as a line predicts."""

    line: Line
    centre: float
    ratio: float

    def __call__(self, problem: Problem) -> Array:
        deviations = problem.target - self.centre
        predicted = np.sign(deviations) * (deviations - self.line.compute_residuals(problem))
        return np.abs(deviations) > self.ratio * predicted


@dataclass(frozen=True)
class StudentizedResidual:
    """The rows beyond `limit` from a fit to `size` other rows, allowing for its own error."""

    line: Line
    limit: float
    ellipsoid: Ellipsoid
    size: float

    def __call__(self, problem: Problem) -> Array:
        hat = problem.compute_hat_values(self.ellipsoid.compute_distances(problem), self.size)
        return np.abs(self.line.compute_residuals(problem)) > self.limit * np.sqrt(1 + hat)


@dataclass(frozen=True)
class DistanceThreshold:
    """The rows outside an ellipsoid in X, or else those `inside` it."""

    ellipsoid: Ellipsoid
    limit: float
    inside: bool = False

    def __call__(self, problem: Problem) -> Array:
        return (self.ellipsoid.compute_distances(problem) > self.limit) != self.inside


@dataclass(frozen=True)
class LogAmounts:
    """The linear problem of a log link's amounts, on which its outliers are detected.

    Its target is ``log(shift + amount / unit)``, where the amount is y, times a power of the
    weight of one observation, over a power of the offset's exponential. With a `shift` of 1, zeros
    stay zeros, and small amounts, which cannot harm the fit, have no tail.
    """

    unit: float
    weight_exponent: float
    offset_exponent: float
    shift: float = 1.0

    def __call__(self, problem: Problem) -> Problem:
        assert problem.offset is not None
        amounts = problem.y * problem.weights.per_observation**self.weight_exponent
        amounts *= np.exp(-self.offset_exponent * problem.offset) / self.unit
        logs = np.log(np.maximum(self.shift + amounts, np.finfo(float).tiny))
        return replace(problem, y=logs, target=logs, family=GAUSSIAN, offset=None, origin=0.0)


@dataclass(frozen=True)
class Transformed:
    """The rows that meet a rule about a transformed problem."""

    transform: Callable[[Problem], Problem]
    rule: Rule

    def __call__(self, problem: Problem) -> Array:
        return match_rules(self.transform(problem), [self.rule])


RECORD_TYPES: dict[str, type] = {
    "line": Line,
    "ellipsoid": Ellipsoid,
    "indices": Indices,
    "nonzero_target": NonZeroTarget,
    "target": Target,
    "residual": Residual,
    "column": Column,
    "threshold": Threshold,
    "prediction_ratio": PredictionRatio,
    "studentized_residual": StudentizedResidual,
    "distance": DistanceThreshold,
    "log_amounts": LogAmounts,
    "transformed": Transformed,
}
TYPE_NAMES = {record_class: name for name, record_class in RECORD_TYPES.items()}


def encode_rules(value: Any) -> Any:
    """Convert rules, or any part of one, to lists, dicts, numbers and arrays."""
    if isinstance(value, list | tuple):
        return [encode_rules(item) for item in value]
    if not is_dataclass(value):
        return value
    fields = {name: encode_rules(item) for name, item in vars(value).items()}
    return {"type": TYPE_NAMES[type(value)]} | fields


def decode_rules(value: Any) -> Any:
    """Invert `encode_rules`."""
    if isinstance(value, list):
        return tuple(decode_rules(item) for item in value)
    if not isinstance(value, dict):
        return value
    fields = {name: decode_rules(item) for name, item in value.items() if name != "type"}
    return RECORD_TYPES[value["type"]](**fields)
