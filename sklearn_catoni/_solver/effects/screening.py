"""Finding errors among rows whose levels each have their own effect.

Each level's median row is its anchor, and the others are judged by their distance from it. An
anchor has no residual of its own, so it is left out: else a level of one row would look exact and
shrink the scale. Of two rows, the anchor is the one nearer to all other levels, so an error does
not make its partner look corrupt. A level of one or two rows is no evidence for a gross effect.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..outliers.preparation import fit_log_transform
from ..outliers.rules import match_rules
from ..outliers.screening import DetectionProblem, Screening, screen_rows
from ..settings import Settings
from ..sources.problem import Problem, make_problem
from ..sources.sampling import PILOT_SEED, get_sample_size
from ..sources.weights import Array, Weights
from ..start import fit_row_start
from .panel import Panel


class MedianFit(NamedTuple):
    """A high-breakdown fit, and a mask of the rows that set its effects."""

    slopes: Array
    effects: Array
    is_anchor: Array


def fit_medians(panel: Panel, y: Array, counts: Array) -> MedianFit:
    """Fit the slopes to differences within levels, and the effects by median polish."""
    levels, factor_count = panel.levels, len(panel.levels.codes)
    effects, rows, partners = np.zeros(levels.count), *_draw_pairs(panel, counts)
    differences = panel.design.take(rows) - panel.design.take(partners)
    for _ in range(1 if factor_count == 1 else CONFIG.polish_rounds):
        adjusted, theta = y - levels.expand(effects), np.zeros(1 + differences.shape[1])
        if differences.size:
            weights = Weights.make_equal(len(rows))
            pairs = make_problem(differences, adjusted[rows] - adjusted[partners], weights, False)
            theta = fit_row_start(pairs.sample).theta
        residuals, is_anchor = adjusted - panel.design.predict(theta), np.zeros(len(y), bool)
        for factor, codes in enumerate(levels.codes):
            residuals += effects[codes]
            centre = np.median(residuals[rows]) if len(rows) else 0.0
            anchors = levels.find_medians(factor, residuals, counts, centre)
            effects[codes[anchors]] = residuals[anchors]
            residuals -= effects[codes]
            is_anchor[anchors] = True
    return MedianFit(theta[1:], effects, is_anchor)


def _draw_pairs(panel: Panel, counts: Array) -> tuple[Array, Array]:
    """Draw rows, each with another from its level of the first factor."""
    rng, present = np.random.default_rng(PILOT_SEED), np.flatnonzero(counts)
    order = present[np.argsort(panel.levels.codes[0, present], kind="stable")]
    codes = panel.levels.codes[0, order]
    sizes = np.bincount(codes)
    chosen = np.flatnonzero(sizes[codes] > 1)
    if len(chosen) > (size := get_sample_size(panel.design.column_count)):
        chosen = rng.choice(chosen, size, replace=False)
    firsts, lengths = (np.cumsum(sizes) - sizes)[codes[chosen]], sizes[codes[chosen]]
    return order[chosen], order[firsts + (chosen - firsts + rng.integers(1, lengths)) % lengths]


def _limit_effects(panel: Panel, fit: MedianFit, counts: Array) -> Array:
    """Replace the gross effects of the first factor's levels of one or two rows by the median."""
    sizes, effects = np.bincount(panel.levels.codes[0], counts, panel.levels.count), fit.effects
    is_small = (sizes > 0) & (sizes < 2.5)
    low, median, high = np.quantile(effects[sizes > 0], [0.1, 0.5, 0.9])
    deviations = np.abs(effects - median)
    limit = max(CONFIG.unexplained_ratio * (high - low), 2 * deviations[sizes > 2.5].max(initial=0))
    return np.where(is_small & (deviations > limit) & (limit > 0), median, effects)


def _subtract_effects(
    transform: Callable[[Problem], Problem], row_effects: Array, problem: Problem
) -> Problem:
    problem = transform(problem)
    return replace(problem, y=problem.y - row_effects[problem.get_indices()])


def screen_panel(panel: Panel, settings: Settings) -> tuple[Array, Screening, MedianFit]:
    """Return a mask of the excluded rows, their screening, and the fit that judged them.

    That of a log link is to the logarithms of its positive amounts.
    """
    source = panel.make_problem(panel.design)
    is_linear, counts = source.family.is_linear, source.weights.observations.values
    transform = (lambda problem: problem) if is_linear else fit_log_transform(source.sample)
    counts = counts * (is_linear | (source.target > 0))
    fit = fit_medians(panel, transform(source).y, counts)
    limited = _limit_effects(panel, fit, counts)
    is_judged = (counts > 0) & (~fit.is_anchor | (panel.levels.expand(limited - fit.effects) != 0))
    if settings.contamination == 0 or not source.reweight(is_judged).sample.weights.size:
        return np.zeros(len(counts), bool), Screening(), fit
    adjust = partial(_subtract_effects, transform, panel.levels.expand(limited))
    linear = adjust(source).reweight(is_judged)
    problem = DetectionProblem(linear, adjust, fit_row_start(linear.sample), fit_row_start)
    # A stated fraction is of all rows, and all errors are among those that are judged.
    if settings.contamination:
        fraction = settings.contamination / source.weights.mean(is_judged)
        settings = replace(settings, contamination=min(fraction, 0.5))
    screening = screen_rows(source, problem, settings)
    return match_rules(source, screening.rules), screening, fit
