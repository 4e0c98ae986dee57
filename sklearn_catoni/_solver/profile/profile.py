"""What a fitted model keeps of its training rows, and how it judges other rows."""

from typing import Any, NamedTuple

import numpy as np

from ..covariance.intervals import compute_student_intervals
from ..sources.design import Design
from ..sources.weights import TINY, Array
from .bands import ResidualBands
from .leverage import HatValues
from .limits import compute_scores
from .spread import SpreadModel

# The index of y among the causes, which are otherwise columns.
TARGET = -1
# The exponential of a larger raw prediction could not be divided by.
MAX_LOG_MEAN = 600.0


class Rows(NamedTuple):
    """Some rows in the user's units. `eta` is their raw prediction, and `y` may be None."""

    design: Design
    eta: Array
    weights: Any = None
    y: Any = None


class NoiseModel(NamedTuple):
    """The residuals of a fit, in a form that has the same distribution in all rows of a band.

    Those of a linear fit are multiplied by a power of the row's weight. Those of a log link are
    ratios to the mean, and the weight enters the key of their bands. `typical_weight` is None
    unless the fit had relative weights.
    """

    is_linear: bool
    typical_weight: float | None
    weight_exponent: float

    def _get_relative_weights(self, rows: Rows) -> Any:
        if rows.weights is None or self.typical_weight is None:
            return 1.0
        return np.where(rows.weights > 0, rows.weights / self.typical_weight, 1.0)

    def compute_keys(self, rows: Rows) -> Array:
        """Return the values that assign rows to bands."""
        return rows.eta if self.is_linear else rows.eta + np.log(self._get_relative_weights(rows))

    def compute_means(self, rows: Rows) -> Array:
        """Return the predictions."""
        return rows.eta if self.is_linear else np.exp(rows.eta.clip(-MAX_LOG_MEAN, MAX_LOG_MEAN))

    def compute_units(self, rows: Rows) -> Any:
        """Return the unit of each row's residual."""
        if self.is_linear:
            return self._get_relative_weights(rows) ** -self.weight_exponent
        return self.compute_means(rows)

    def compute_residuals(self, rows: Rows) -> Array:
        """Return the residuals in those units."""
        return (rows.y - self.compute_means(rows)) / self.compute_units(rows)


class LineErrors(NamedTuple):
    """The root of the equation of the intervals, less the fit; and its covariance matrix.

    `skewness` is that of the mean prediction, which serves for all rows.
    """

    shift: Array
    covariance: Array
    degrees_of_freedom: float
    skewness: float


class Limits(NamedTuple):
    """How far clean values go below and above zero, as two rows with a column for each variable.

    `conditional` are those of the residuals of the columns in `hat`, given the other columns.
    """

    columns: Array
    conditional: Array
    residual: Array


class Explanation(NamedTuple):
    """Each row's `scores`, which are beyond 1 for outliers, and the variables that are at fault."""

    scores: Array
    causes: Array
    standardized_residuals: Array
    hat_values: Array


class Profile(NamedTuple):
    """A summary of a fit's inliers, for columns with the origin `centre`.

    `bands` is None if the fit leaves no residuals, `spread` if their size does not depend on the
    columns, and `line_errors` if the fit has no intervals. `support` has the bounds of y, which
    hold for raw predictions within the `seen_range`.
    """

    centre: Array
    max_shift: float
    coef: Array
    noise: NoiseModel
    hat: HatValues
    limits: Limits
    support: Array
    seen_range: Array
    bands: Any
    spread: Any
    line_errors: Any

    def encode(self) -> dict[str, Any]:
        """Convert to dicts, numbers and arrays, which any release can open."""
        fields = self._asdict().items()
        return {name: each._asdict() if hasattr(each, "_asdict") else each for name, each in fields}

    @classmethod
    def decode(cls, record: dict[str, Any]) -> Profile:
        """Invert `encode`."""
        parts = {name: record[name] and part(**record[name]) for name, part in PARTS.items()}
        return cls(**record | parts)

    def centre_design(self, design: Design) -> Design:
        """Return a view of a design with the origin of the fit."""
        return design.move_centre(self.centre, self.max_shift)

    def predict_observation_interval(self, rows: Rows, confidence_level: float) -> Array:
        """Return the ends of the interval for y, as two columns."""
        noise, design = self.noise, self.centre_design(rows.design)
        keys, factors = noise.compute_keys(rows), self._widen(design, self.hat.evaluate(design))
        levels = (1 - confidence_level) / 2, (1 + confidence_level) / 2
        quantiles = [self.bands.compute_quantile(keys, level, factors) for level in levels]
        ends = noise.compute_means(rows) + noise.compute_units(rows) * np.array(quantiles)
        is_seen = (self.seen_range[0] <= rows.eta) & (rows.eta <= self.seen_range[1])
        return np.where(is_seen, ends.clip(*self.support), ends).T

    def _widen(self, design: Design, hat: Array) -> Any:
        """Return the factors on new rows' spreads: for the error of a linear fit, and for X."""
        factors = np.sqrt(1 + hat) if self.noise.is_linear else 1.0
        return factors if self.spread is None else factors * self.spread.evaluate(design)

    def predict_mean_interval(self, rows: Rows, confidence_level: float) -> Array:
        """Return the ends of the interval for the mean, which always holds the prediction."""
        shift, covariance, freedom, skewness = self.line_errors
        design = self.centre_design(rows.design)
        values, vectors = np.linalg.eigh(covariance)
        variances = design.sum_squared_predictions((vectors * np.sqrt(values.clip(0))).T)
        _, lower, upper = compute_student_intervals(
            design.predict(shift), np.sqrt(variances), freedom, np.array(skewness), confidence_level
        )
        ends = rows.eta + np.array([np.minimum(lower, 0), np.maximum(upper, 0)])
        return self.noise.compute_means(rows._replace(eta=ends)).T

    def explain(self, rows: Rows) -> Explanation:
        """Score each row by its most outlying variable.

        An error in a column also makes a large residual, so the columns are blamed first.
        """
        design = self.centre_design(rows.design)
        hat, standardized = self.hat.evaluate(design), np.zeros(design.row_count)
        if rows.y is not None and self.bands is not None:
            keys, residuals = self.noise.compute_keys(rows), self.noise.compute_residuals(rows)
            standardized = self.bands.standardize(keys, residuals, self._widen(design, hat))
            standardized[np.isnan(rows.y)] = 0
        limits = self.limits.columns
        marginal, columns = design.find_row_maxima(lambda x, j: compute_scores(x, limits[:, j]))
        conditional, suspects = self._score_conditionally(design, standardized, rows)
        residual = compute_scores(standardized, self.limits.residual)
        scores = np.array([marginal, conditional, residual])
        views = np.where(scores.max(axis=0) > 1, np.argmax(scores > 1, axis=0), scores.argmax(0))
        causes = np.choose(views, [columns, suspects, TARGET])
        return Explanation(scores.max(axis=0), causes, standardized, hat)

    def _score_conditionally(
        self, design: Design, standardized: Array, rows: Rows
    ) -> tuple[Array, Array]:
        """Score how far each row's columns disagree, and return the one that best explains it.

        That is the largest likelihood ratio of an error in one entry, if X and y are Gaussian.
        """
        scores, suspects = np.zeros(design.row_count), np.zeros(design.row_count, np.intp)
        is_checked = np.isfinite(self.limits.conditional[0])
        if not is_checked.any():
            return scores, suspects
        columns, mean, root, base, _ = self.hat
        precision = root @ root.T
        for part, block in design.iter_blocks(columns):
            gradients = (block - mean) @ precision
            scores[part] = compute_scores(gradients, self.limits.conditional).max(axis=1)
            slopes = np.zeros(len(columns))
            if rows.y is not None and self.bands is not None:
                slopes = self.coef[columns] / np.median(self.bands.spreads)
            sizes = np.abs(gradients - base * np.outer(standardized[part], slopes))
            ratios = sizes / np.sqrt(precision.diagonal() + base * slopes**2 + TINY)
            suspects[part] = columns[np.argmax(ratios * is_checked, axis=1)]
        return scores, suspects


PARTS: dict[str, Any] = {
    "noise": NoiseModel,
    "hat": HatValues,
    "limits": Limits,
    "bands": ResidualBands,
    "spread": SpreadModel,
    "line_errors": LineErrors,
}
