"""The estimating equation of the slopes, after the fixed effects are eliminated from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..covariance.linearization import Linearization, Terms, linearize
from ..scores import Mixture, differentiate_mixture
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.weights import Array
from .fit import fit_plain
from .panel import Panel

# The correction for a row's leverage in its level is unbounded, so it stops here.
MAX_LEVEL_HAT = 0.99


def linearize_within(
    panel: Panel,
    theta: Array,
    mixture: Mixture,
    settings: Settings,
    is_root: bool,
    clusters: Sequence[Array],
) -> Linearization:
    """Linearise as `linearize` does. `clusters` has each row's code in any clusterings."""
    if not len(panel.features):
        raise ValueError("X has only fixed effects, so there are no coefficients to tabulate.")
    panel = panel.drop_empty_levels()
    problem, levels = panel.problem, panel.levels
    if not (is_root or problem.family.is_linear):
        theta, is_root = fit_plain(panel, settings, theta).theta, True
    scores, robustness, _ = differentiate_mixture(mixture, theta, problem)
    robustness = np.maximum(robustness, 1e-100)
    factors = robustness * problem.compute_information(theta)
    elimination = panel.eliminate(problem.weights.values * factors)
    slopes, effects = panel.unpack(theta)
    effects += elimination.design.updates @ slopes
    if not is_root:
        effects += levels.fit_effects(elimination.weights, scores / robustness)

    within = replace(problem, design=elimination.design, fit_intercept=True, is_tall=True)
    if problem.family.is_linear:
        within = replace(within, y=within.y - levels.expand(effects))
    else:
        within = replace(within, offset=within.add_offset(levels.expand(effects)))
    within = within.reweight(panel.find_informative_rows())
    linearization = linearize(within, np.append(0, slopes), mixture, settings, is_root)

    # An effect hides part of its rows' noise, except from a cluster that holds them all.
    is_crossed = [not any(_is_nested(own, each) for each in clusters) for own in levels.codes]
    hats = panel.compute_level_hats(problem.weights.values, np.array(is_crossed))
    corrections = np.maximum(1 - hats, 1 - MAX_LEVEL_HAT) ** -0.5
    compute_terms = partial(_correct_terms, linearization.compute_terms, corrections)
    return linearization._replace(compute_terms=compute_terms)


def _is_nested(codes: Array, clusters: Array) -> bool:
    by_level = np.empty(codes.max() + 1, clusters.dtype)
    by_level[codes] = clusters
    return bool(np.all(by_level[codes] == clusters))


def _correct_terms(
    compute_terms: Callable[[Problem], Terms], corrections: Array, problem: Problem
) -> Terms:
    terms = compute_terms(problem)
    scores, held_out = terms.scores * corrections, terms.held_out_scores * corrections
    return terms._replace(scores=scores, held_out_scores=held_out)
