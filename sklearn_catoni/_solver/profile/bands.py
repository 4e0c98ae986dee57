"""The distribution of held-out residuals, in bands of the prediction."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ..config import CONFIG
from ..sources.weights import TINY, Array

# Quantiles are stored at the levels with these logits. Stored models fix them.
LOGITS = np.sinh(np.linspace(-3.3, 3.3, 61))


class ResidualBands(NamedTuple):
    """For each band: its mean prediction, and its residuals' median, spread and quantiles.

    Between the `knots`, all are interpolated linearly.
    """

    knots: Array
    medians: Array
    spreads: Array
    quantiles: Array

    @classmethod
    def measure(cls, keys: Array, residuals: Array, counts: Array, floor: float) -> ResidualBands:
        """Summarise rows of `counts` observations, by their `keys`. Spreads have a `floor`."""
        bands = _assign_bands(keys, counts)
        sizes, order = np.bincount(bands, counts), np.argsort(residuals)
        members = [order[bands[order] == band] for band in range(len(sizes))]
        own = np.array([_compute_quantiles(residuals[rows], counts[rows]) for rows in members])
        medians = own[:, len(LOGITS) // 2]
        deviations = residuals - medians[bands]
        spreads = np.bincount(bands, counts * np.abs(deviations)) / sizes
        spreads = np.maximum(
            spreads, CONFIG.min_band_spread * np.median(spreads[bands]) + floor + TINY
        )

        # A band has too few rows in its tails, so there it takes the shape of all bands together.
        standardized = deviations / spreads[bands]
        order = np.argsort(standardized)
        shape = _compute_quantiles(standardized[order], counts[order])
        tail_counts = sizes[:, None] / (1 + np.exp(np.abs(LOGITS)))
        pooled_fractions = CONFIG.pooled_tail_rows / (CONFIG.pooled_tail_rows + tail_counts)
        pooled_fractions *= np.gradient(own, axis=1) > 0  # A point mass is known exactly.
        quantiles = own + pooled_fractions * (medians[:, None] + spreads[:, None] * shape - own)
        knots = np.bincount(bands, counts * keys) / sizes
        return cls(knots, medians, spreads, np.sort(quantiles, axis=1))

    def compute_quantile(self, keys: Array, level: float, factors: Any = 1.0) -> Array:
        """Return a quantile of the residuals, for rows with some `factors` on their spread."""
        by_band = [np.interp(logit(level), LOGITS, quantiles) for quantiles in self.quantiles]
        medians = np.interp(keys, self.knots, self.medians)
        quantiles = np.interp(keys, self.knots, by_band)
        return quantiles + (factors - 1) * (quantiles - medians)

    def standardize(self, keys: Array, residuals: Array, factors: Any = 1.0) -> Array:
        """Return residuals that are comparable between rows of different spread."""
        medians, spreads = (np.interp(keys, self.knots, each) for each in self[1:3])
        return (residuals - medians) / (spreads * factors)


def _assign_bands(keys: Array, counts: Array) -> Array:
    """Return codes from 0, of bands of about equal size. Equal keys share a band."""
    order, total = np.argsort(keys), counts.sum()
    band_count = int(np.clip(total / CONFIG.interval_band_rows, 1, CONFIG.max_interval_bands))
    ordered, cumulative = keys[order], np.append(0, np.cumsum(counts[order]))
    ends = (cumulative[np.searchsorted(ordered, ordered, side)] for side in ("left", "right"))
    ranks = (sum(ends) / 2 * band_count / total).astype(np.intp)
    bands = np.empty(len(keys), np.intp)
    bands[order] = np.cumsum(np.diff(ranks, prepend=ranks[0]) > 0)
    return bands


def _compute_quantiles(ordered: Array, counts: Array) -> Array:
    """Return the quantiles of sorted values at the `LOGITS`, with exponential tails beyond them.

    The k-th of n values is at the level ``(k - 1/3) / (n + 1/3)``, as Hyndman and Fan advise.
    """
    cumulative = np.cumsum(counts)
    logits = logit((cumulative - counts / 2 + 1 / 6) / (cumulative[-1] + 1 / 3))
    inside = LOGITS.clip(logits[0], logits[-1])
    quantiles = np.interp(inside, logits, ordered)
    slopes = (quantiles - quantiles[len(LOGITS) // 2]) / np.where(inside, inside, 1)
    return quantiles + slopes * (LOGITS - inside)
