"""Held-out predictions, which a flexible model cannot bend to hide its outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..config import CONFIG
from ..sources.weights import Array, Weights

# Fits the model to a target, with factors on the rows' weights; predicts for all rows.
Refit = Callable[[Array, Array], Array]

# Residuals below this fraction of the compression's width are the model's rounding errors.
EXACT_RESIDUAL = 1e-8


@dataclass(frozen=True)
class Folds:
    """A model and its data, split into folds.

    A row with a count can be held out in several folds, so it has an *entry* for each.
    `rows`, `fold` and `weights` describe the entries, as do the methods' arrays.
    """

    refit: Refit
    row_y: Array
    rows: Array
    fold: Array
    weights: Weights
    is_rare_level: Array

    @classmethod
    def assign(
        cls,
        refit: Refit,
        y: Array,
        weights: Weights,
        order: Array,
        is_rare_level: Array,
        rng: Any,
        groups: Array | None = None,
    ) -> Folds:
        """Assign the weights at random, given the rows' `order` by content; `groups` as wholes."""
        if groups is None:
            assigned = weights.assign_folds(order, CONFIG.fold_count, rng)
        else:
            labels, firsts = np.unique(groups[order], return_index=True)
            folds = np.empty(len(labels), int)
            folds[rng.permutation(labels[np.argsort(firsts)])] = np.arange(len(labels))
            by_row = folds[groups] % CONFIG.fold_count
            assigned = [weights.values * (by_row == fold) for fold in range(CONFIG.fold_count)]
        fold, rows = np.nonzero(assigned)
        entries = Weights(np.array(assigned)[fold, rows], weights[rows].per_observation)
        return cls(refit, y, rows, fold, entries, is_rare_level[rows])

    @cached_property
    def y(self) -> Array:
        """The entries' targets."""
        return self.row_y[self.rows]

    @cached_property
    def _median(self) -> float:
        return float(self.weights.quantile(self.y))

    @cached_property
    def _width(self) -> float:
        return CONFIG.compression_width * self.weights.compute_scale(self.y)

    @property
    def can_judge(self) -> bool:
        """Whether every fold has an entry, and y varies."""
        return self.fold.max() + 1 == CONFIG.fold_count and self._width > 0

    def average_by_row(self, values: Any, factors: Any = 1.0) -> Array:
        """Average over each row's entries. A row without weight gets zero."""
        weights, row_count = self.weights.values * factors, len(self.row_y)
        totals = np.bincount(self.rows, weights, row_count)
        return np.bincount(self.rows, weights * values, row_count) / np.where(totals, totals, 1)

    def fit(self, target: Array, robustness: Any = 1.0, training: Any = 1.0) -> Array:
        """Fit the model to a mask of `training` entries, and predict for all entries."""
        weights = self.weights.values * training
        # The weights keep their total, which sets the strength of the model's own penalty.
        total = np.sum(weights * robustness)
        factors = training * robustness * (weights.sum() / total) if total else training
        is_changed = self.average_by_row(target != self.y, factors) > 0
        row_target = np.where(is_changed, self.average_by_row(target, factors), self.row_y)
        return self.refit(row_target, self.average_by_row(factors))[self.rows]

    def predict_held_out(self, target: Array, robustness: Any = 1.0) -> Array:
        """Predict each fold from the others."""
        predictions = np.empty(len(target))
        for inside in self.fold == np.arange(CONFIG.fold_count)[:, None]:
            predictions[inside] = self.fit(target, robustness, ~inside)[inside]
        return np.where(
            np.abs(predictions - target) < EXACT_RESIDUAL * self._width, target, predictions
        )

    def compress(self, values: Array) -> Array:
        """Compress the tails of y, for a first fit.

        Weights on y itself would remove a real segment of large values before any model
        had seen it.
        """
        return self._median + self._width * np.arcsinh((values - self._median) / self._width)

    def expand(self, predictions: Array) -> Array:
        """Undo the compression, within the range of y."""
        target = self.compress(self.y)
        within = predictions.clip(target.min(), target.max())
        return self._median + self._width * np.sinh((within - self._median) / self._width)

    def validate_extremes(self, predictions: Array) -> tuple[Array, Array]:
        """Return masks of the extreme entries that are predicted: really, and by chance.

        In a deep tree, two outliers that happen to be neighbours predict each other. A real
        segment of large values is predicted well far more often than such pairs occur.
        """
        far, predicted = self._match_extremes(self.y, predictions)
        expected = self.weights.mean(far) * (self.weights.values @ far)
        is_chance = self.weights.values @ predicted <= expected + 4 * np.sqrt(expected) + 2
        return predicted & ~is_chance, predicted & is_chance

    def find_unpredictable(self) -> Array:
        """Return a mask of the entries of rare levels whose y is of a plausible size.

        The other folds may hold no row of such a level, so a large residual says nothing.
        """
        deviations, common = np.abs(self.y - self._median), self.weights * ~self.is_rare_level
        typical = (common if common.size else self.weights).quantile(
            deviations, CONFIG.plausible_quantile
        )
        return self.is_rare_level & (deviations < CONFIG.plausible_factor * typical)

    def find_false_alarms(self, predictions: Array) -> Array:
        """Return a mask of the extreme predictions that y contradicts, as beside an outlier."""
        far, matched = self._match_extremes(predictions, self.y)
        return far & ~matched & (np.abs(self.y - self._median) < np.abs(predictions - self._median))

    def _match_extremes(self, values: Array, others: Array) -> tuple[Array, Array]:
        """Return masks of the far values, and of those that the others get halfway to."""
        far = np.abs(values - self._median) > 2 * self._width
        expected, reached = (self.compress(part) - self._median for part in (values, others))
        return far, far & (np.abs(expected - reached) < np.abs(expected) / 2)
