"""The intercept of a log link's automatic fit, which restores what capping the amounts removed."""

from functools import partial

import numpy as np

from ..config import CONFIG
from ..equations import ALL_ROWS, find_constant_direction
from ..families import MAX_RAW_PREDICTION
from ..optimize.penalty import Penalty
from ..scores import compute_terms
from ..sources.problem import Problem
from ..sources.source import Source
from ..sources.weights import TINY, Array, Weights
from .weights import ramp


def calibrate_intercept(source: Source, theta: Array, penalty: Penalty) -> Array:
    """Shift all raw predictions by a constant, if the model has one that is not penalised.

    The least deviance balances the actual and expected terms. Here the largest excess of the
    former is reduced to the second largest. Unless the power is 1 that does not match the total of
    y, which depends on the rows of the largest means, and so is noisier. The intercept moves there
    as the gap between the two stands out from its noise.
    """
    pilot = source.sample
    if not (pilot.fit_intercept or penalty.is_none):
        return theta
    totals, products, largest = source.reduce(partial(_sum_terms, theta))
    counts, terms = np.transpose(largest)[0], np.transpose(largest)[1:]
    actual, expected = terms[:2]
    if (max_excess := Weights(counts).find_second_largest(actual - expected)) > 0:
        np.minimum(actual, expected + max_excess, out=actual)
    totals, products = totals + terms @ counts, products + (terms * counts) @ terms.T
    balanced, matched = np.log(totals[::2] / totals[1::2])
    gradient = np.array([-1, 1, 1, -1]) / totals
    variance = max(gradient @ products @ gradient, TINY)
    # As a fraction, the gap that a few rows make cannot stand out from their noise.
    z_score = -np.expm1(-abs(matched - balanced)) / np.sqrt(variance)
    gap = np.clip(matched - balanced, -CONFIG.max_total_gap, CONFIG.max_total_gap)
    shift = balanced + gap * ramp(z_score, CONFIG.weak_evidence / 2, CONFIG.weak_evidence)
    return theta + shift * pilot.get_cached(find_constant_direction)


def _sum_terms(theta: Array, problem: Problem) -> tuple[Array, Array, list[Array]]:
    """Sum four terms and their products: the actual and expected one, y and its mean.

    The two rows of the largest excess are listed instead, each after its number of observations.
    """
    predictions, counts = problem.design.predict(theta), problem.weights.observations.values.copy()
    means = np.exp(problem.add_offset(predictions).clip(-MAX_RAW_PREDICTION, MAX_RAW_PREDICTION))
    terms = np.array([*compute_terms(problem, ALL_ROWS, predictions), problem.y, means])
    terms *= problem.weights.per_observation * (counts > 0)
    rows = np.argpartition(terms[1] - terms[0], min(1, len(counts) - 1))[:2]
    largest = [np.append(counts[row], terms[:, row]) for row in rows]
    counts[rows] = 0
    return terms @ counts, (terms * counts) @ terms.T, largest
