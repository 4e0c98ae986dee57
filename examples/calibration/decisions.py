"""The decisions to calibrate on: each candidate's features, and the risk of excluding it."""

from typing import NamedTuple

import numpy as np
from errors import CALIBRATION_KINDS, draw_log_uniform

from sklearn_catoni._solver.averaging.linear import request_linear_average
from sklearn_catoni._solver.config import CONFIG
from sklearn_catoni._solver.outliers.candidates import propose_candidates
from sklearn_catoni._solver.outliers.constraints import find_gross_errors
from sklearn_catoni._solver.outliers.detector import describe_input, exclude_group, make_rule
from sklearn_catoni._solver.outliers.features import describe_candidates
from sklearn_catoni._solver.outliers.preparation import (
    request_detection_input,
)
from sklearn_catoni._solver.outliers.rules import match_rules
from sklearn_catoni._solver.settings import UNSCREENED
from sklearn_catoni._solver.sources.problem import make_problem
from sklearn_catoni._solver.start import fit_row_start
from sklearn_catoni._validation import read_weights

ROUND_COUNT = 3
# This fraction of the samples of a positive target is seen as a log link would see it.
LOG_LINK_FRACTION = 0.15


class Decision(NamedTuple):
    """One round on one sample. `risks` are those of keeping all rows, then of each exclusion.

    They are the excess risks of least squares, over its expected one without errors.
    `automatic_risk` is that of the product's own fit to all rows.
    """

    features: dict
    risks: np.ndarray
    automatic_risk: float
    error_fractions: np.ndarray
    is_clean: bool
    weight: float = 1.0
    false_alarm_cost: float = 0.0


class Population:
    """A table, with what the excess risk of a fit to its samples needs."""

    def __init__(self, X, y, weights=None):
        self.X, self.y, self.weights = X, y, weights
        self.roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        self.centre, self.spread = X.mean(axis=0), X.std(axis=0) + 1e-300
        design = self.make_design(X, slice(None))
        self.moments = design.T @ design / len(y)
        inverse = np.linalg.pinv(self.moments, hermitian=True)
        self.best = inverse @ design.T @ (y * self.roots) / len(y)
        residuals = y * self.roots - design @ self.best
        self.noise = np.std(residuals / self.roots)
        self.coef = self.best[1:] / self.spread
        self.risk_per_row = np.mean(np.vecdot(design @ inverse, design) * residuals**2)

    def make_design(self, X, rows):
        return np.c_[np.ones(len(X)), (X - self.centre) / self.spread] * self.roots[rows, None]

    def compute_risks(self, design, target, masks):
        """Return the excess risk of least squares on all given rows, then without each mask."""
        residuals, risks = target - design @ self.best, []
        for mask in [np.zeros(len(target), bool), *masks]:
            kept = design[~mask]
            norms = np.linalg.norm(kept, axis=0) + 1e-300
            gram = kept.T @ kept / norms / norms[:, None] + 1e-10 * np.eye(len(norms))
            error = np.linalg.solve(gram, residuals[~mask] @ kept / norms) / norms
            risks.append(error @ self.moments @ error)
        return np.array(risks)


def draw_decisions(
    population,
    clean_count,
    corrupt_count,
    largest_size,
    rng,
    errors=CALIBRATION_KINDS,
    least_size=14,
):
    """Return the decisions on some samples of up to `largest_size` rows."""
    kinds, odds = list(errors), np.array(list(errors.values()))
    table_size, column_count = population.X.shape
    least_size, decisions = min(max(least_size, 4 * column_count), largest_size), []
    for index in range(clean_count + corrupt_count):
        is_full = rng.random() < 0.35
        size = largest_size if is_full else int(draw_log_uniform(rng, least_size, largest_size))
        has_repeats = size > table_size / 2 or rng.random() < 0.1
        rows = rng.choice(table_size, size, replace=has_repeats)
        X, y = population.X[rows], population.y[rows]
        if index >= clean_count:
            rng.choice(kinds, p=odds / odds.sum())(X, y, population, rng)
        unit = population.risk_per_row / size * (1 if has_repeats else 1 - size / table_size)
        if np.ptp(y) and unit:
            decisions += _run_rounds(population, rows, X, y, unit, rng)
    return decisions


def _compute_automatic_risk(population, problem, start, is_kept):
    """Return the excess risk of the product's own fit, which already resists symmetric tails."""
    inliers = problem.reweight(is_kept)
    average = request_linear_average(inliers, start, UNSCREENED)()
    coef, intercept = problem.unpack(average.solve(inliers, UNSCREENED, start.unit).theta)
    error = np.r_[intercept + population.centre @ coef, coef * population.spread] - population.best
    return error @ population.moments @ error


def _run_rounds(population, rows, X, y, risk_unit, rng):
    """Yield the decisions of a detector that always chooses well."""
    moves = (y - population.y[rows]) - (X - population.X[rows]) @ population.coef
    is_error = np.abs(moves) > 1e-6 * population.noise
    weights = read_weights(None if population.weights is None else population.weights[rows], y)
    is_logarithmic = y.min() >= 0 and weights.are_counts and rng.random() < LOG_LINK_FRACTION
    seen = (
        np.log1p(y / np.quantile(y[y > 0], CONFIG.small_amount_quantile)) if is_logarithmic else y
    )
    problem = make_problem(X, seen, weights, fit_intercept=True)
    if not (start := fit_row_start(problem.sample)).scale:
        return
    data = request_detection_input(problem, start, fit_row_start, None, is_logarithmic)()
    design, target = population.make_design(X, rows), y * population.roots[rows]
    is_kept = np.ones(len(y), bool)
    for _ in range(ROUND_COUNT):
        sample = describe_input(data)
        if gross := find_gross_errors(sample, is_logarithmic):
            rule = make_rule(sample, gross[0])
        elif candidates := propose_candidates(sample):
            rules = [make_rule(sample, (candidate.condition,)) for candidate in candidates]
            masks = [match_rules(problem, [rule])[is_kept] for rule in rules]
            features = describe_candidates(sample, candidates, np.sum(~is_kept) * sample.unit_count)
            risks = population.compute_risks(design[is_kept], target[is_kept], masks) / risk_unit
            automatic_risk = risks[0]
            if not is_logarithmic and is_error[is_kept].any():
                automatic_risk = _compute_automatic_risk(population, problem, data.start, is_kept)
                automatic_risk /= risk_unit
            fractions = np.array(
                [is_error[is_kept] @ (mask / max(mask.sum(), 1)) for mask in masks]
            )
            is_clean = not is_error[is_kept].any()
            yield Decision(features, risks, automatic_risk, fractions, is_clean)
            useful = np.flatnonzero((fractions > 0.7) & (risks[1:] < 0.8 * risks[0]))
            if not len(useful):
                return
            rule = rules[
                useful[risks[1:][useful].argmin()] if rng.random() < 0.7 else rng.choice(useful)
            ]
        else:
            return
        is_kept &= ~match_rules(problem, [rule])
        if is_kept.mean() < 0.55:
            return
        data = exclude_group(data, rule, needs_refit=True)
