"""Measuring a fit's profile, on a sample of its training rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..config import CONFIG
from ..covariance.linearization import linearize_root, weigh_by_information
from ..covariance.sandwich import compute_covariance
from ..optimize.penalty import Penalty
from ..outliers.preparation import estimate_exponent
from ..pipeline import OUTLIER_WEIGHT, FitResult
from ..scores import differentiate_mixture
from ..sources.design import Design
from ..sources.problem import Problem
from ..sources.sampling import draw_uniform_rows
from ..sources.weights import TINY, Array, Weights
from ..sources.whitening import Whitener
from .bands import ResidualBands
from .leverage import MAX_HAT, HatValues, TrainingHats, make_fit_whitener, measure_hat_values
from .limits import count_beyond_gap, estimate_limits, widen_limits
from .profile import Limits, LineErrors, NoiseModel, Profile, Rows
from .spread import SpreadModel

UNBOUNDED = -np.inf, np.inf
# Residuals below this fraction of y's spread are the rounding errors of single precision.
ROUNDED_RESIDUAL = 1e-6


def measure_profile(
    pilot: Problem, result: FitResult, penalty: Penalty, read_weights: Callable[[Problem], Problem]
) -> Profile:
    """Summarise the inliers of a fit. `read_weights` prepares the rows for its sandwich."""
    theta, inliers = result.solution.theta, result.inliers or _drop_ignored(pilot, result)
    weighted, information = read_weights(result.sample or inliers), 1.0
    if not pilot.family.is_linear:
        information = weighted.weights.mean(weighted.compute_information(theta))
        weighted = weigh_by_information(theta, information, weighted)
    penalty = replace(penalty, l2=penalty.l2 / information / pilot.family.deviance_unit)
    whitener = make_fit_whitener(weighted, theta, penalty)

    sample = _select_rows(inliers, inliers.weights.values > 0)
    factors = sample.weights.per_observation * sample.compute_information(theta) / information
    hat, held_out = measure_hat_values(sample, factors, whitener, penalty)
    rows = _make_rows(sample, theta)
    noise = _fit_noise_model(sample, rows)
    bands, spread, standardized = _measure_residuals(sample, rows, noise, held_out, whitener)
    profile = Profile(
        centre=pilot.design.centre,
        max_shift=pilot.design.max_shift,
        coef=theta[1:],
        noise=noise,
        hat=hat,
        limits=_estimate_limits(inliers, sample, hat, held_out.own, standardized),
        support=_find_support(rows.y, sample.weights.observations, noise.is_linear),
        seen_range=np.array([rows.eta.min(), rows.eta.max()] if noise.is_linear else UNBOUNDED),
        bands=bands,
        spread=spread,
        line_errors=_measure_line_errors(weighted, whitener, result, penalty),
    )
    is_excluded = (inliers.weights.values == 0) & (pilot.weights.values > 0)
    if not is_excluded.any():
        return profile
    excluded = _make_rows(_select_rows(pilot, is_excluded), theta)
    return _tighten_limits(profile, excluded, sample.design, standardized)


def _measure_residuals(
    sample: Problem, rows: Rows, noise: NoiseModel, hats: TrainingHats, whitener: Whitener
) -> tuple[ResidualBands | None, SpreadModel | None, Array]:
    """Model the leave-one-out residuals, and also return them standardised."""
    usable = np.flatnonzero(hats.own < MAX_HAT)
    if len(usable) < 2:
        return None, None, np.zeros(1)
    residuals, floor = noise.compute_residuals(rows), ROUNDED_RESIDUAL
    if noise.is_linear:
        residuals /= 1 - hats.own
        if whitener.root.ndim == 1 and whitener.rank:
            # A fit to very many columns follows its own rows, and new ones far less.
            rows = rows._replace(eta=rows.eta - hats.own * residuals * noise.compute_units(rows))
        residuals /= np.sqrt(1 + hats.held_out)
        floor *= np.std(rows.y) or abs(rows.y[0])
    else:
        # On the log scale, so that a zero stays one.
        residuals = (1 + residuals).clip(max=1e100) ** (1 / (1 - np.minimum(hats.own, 0.5))) - 1
    keys, residuals = noise.compute_keys(rows)[usable], residuals[usable]
    sample = _select_rows(sample, hats.own < MAX_HAT)
    counts = sample.weights.observations.values / np.mean(sample.factors)
    bands = ResidualBands.measure(keys, residuals, counts, floor)
    standardized, spread = bands.standardize(keys, residuals), None
    if noise.is_linear and whitener.root.ndim > 1:
        spread = SpreadModel.fit(sample, whitener, standardized)
    if spread is None:
        return bands, None, standardized
    medians = np.interp(keys, bands.knots, bands.medians)
    residuals = medians + (residuals - medians) / spread.evaluate(sample.design)
    bands = ResidualBands.measure(keys, residuals, counts, floor)
    return bands, spread, bands.standardize(keys, residuals)


def _drop_ignored(pilot: Problem, result: FitResult) -> Problem:
    """Drop the rows beyond a gap in the residuals, if a fit without screening ignored them."""
    if not result.alpha:
        return pilot
    sizes = np.abs(pilot.compute_residuals(result.solution.theta))
    ignored_count = int(np.sum(result.compute_robustness(pilot) < OUTLIER_WEIGHT))
    falling = np.sort(sizes)[::-1][: min(ignored_count, len(sizes) // 2) + 1]
    return pilot.reweight(sizes <= falling[count_beyond_gap(falling, CONFIG.ignored_gap_ratio)])


def _select_rows(problem: Problem, mask: Array) -> Problem:
    """Return the rows of a mask, or a sample of them if there are many."""
    rows = np.flatnonzero(mask)
    if (drawn := draw_uniform_rows(len(rows), 0)) is not None:
        rows = rows[drawn]
    if len(rows) == problem.row_count:
        return problem
    factors = np.broadcast_to(problem.factors, problem.row_count)[rows]
    design = problem.design.select_rows(rows)
    design = design.compact() if design.column_count <= CONFIG.min_gram_columns else design
    return replace(problem.select_rows(rows, design=design), factors=factors)


def _make_rows(problem: Problem, theta: Array) -> Rows:
    """Return rows of a problem in the user's units."""
    eta = problem.family.restore(problem.add_offset(problem.design.predict(theta)), problem.origin)
    weights = problem.weights
    given = None if weights.are_counts else weights.per_observation / weights.unit
    return Rows(problem.design, eta, given, problem.target)


def _fit_noise_model(sample: Problem, rows: Rows) -> NoiseModel:
    is_linear, counts = sample.family.is_linear, sample.weights.observations
    if rows.weights is None:
        return NoiseModel(is_linear, None, 0.0)
    sizes = np.abs(rows.y - rows.eta) * (rows.y != 0)
    exponent = estimate_exponent(sizes, -np.log(rows.weights), counts) if is_linear else 0.0
    return NoiseModel(is_linear, float(counts.quantile(rows.weights)), exponent)


def _find_support(y: Array, counts: Weights, is_linear: bool) -> Array:
    """Return the bounds of y: its ends if they recur, or zero for amounts that come near it."""
    ends = np.array([y.min(), y.max()])
    fractions = counts.mean(y[:, None] == ends)
    is_bound = fractions > max(CONFIG.max_singular_rows / counts.size, CONFIG.min_bound_fraction)
    is_amount = not is_linear or 0 <= ends[0] < CONFIG.near_zero_fraction * counts.mean(y)
    return np.where(is_bound & is_linear, ends, [0.0 if is_amount else -np.inf, np.inf])


def _estimate_limits(
    inliers: Problem, sample: Problem, hat: HatValues, own_hats: Array, standardized: Array
) -> Limits:
    # An exact fit has residuals below one spread, since that has a floor.
    residual = estimate_limits(standardized[None], minimum=1.0)[:, 0]
    conditional = np.full((2, len(hat.columns)), np.inf)
    if sample.design.column_count > CONFIG.min_gram_columns:
        rows = np.flatnonzero(inliers.weights.values)
        rows = rows[:: 1 + len(rows) // CONFIG.min_sample_capacity]
        ranges = inliers.design.select_rows(rows).compute_ranges() * [[-1], [1]]
        return Limits(widen_limits(CONFIG.wide_limit_ratio * ranges), conditional, residual)
    entries = sample.design.take().T
    is_checked = np.broadcast_to(inliers.columns.is_continuous, len(entries))[hat.columns]
    if hat.root.ndim > 1 and hat.root.shape[1] > 1 and own_hats.mean() < 0.5:
        precision = hat.root[is_checked] @ hat.root.T
        gradients = precision @ (entries[hat.columns] - hat.mean[:, None]) / (1 - own_hats)
        conditional[:, is_checked] = estimate_limits(gradients)
    return Limits(estimate_limits(entries), conditional, residual)


def _tighten_limits(
    profile: Profile, excluded: Rows, inliers: Design, standardized: Array
) -> Profile:
    """Move the limits in, so that the excluded rows pass them and no inlier does."""
    limits = np.column_stack([profile.limits.columns, profile.limits.residual])
    explanation = profile.explain(excluded)
    if not len(missed := np.flatnonzero(explanation.scores <= 1)):
        return profile
    values = explanation.standardized_residuals[missed]
    causes = explanation.causes[missed]
    for column in np.unique(causes[causes >= 0]):
        is_cause = causes == column
        values[is_cause] = excluded.design.take(missed[is_cause], np.array([column]))[:, 0]
    ends = np.column_stack([inliers.compute_ranges(), [standardized.min(), standardized.max()]])
    sides = (values > 0).astype(np.intp)
    extremes = np.abs(ends[sides, causes])
    is_beyond = np.abs(values) > extremes
    middles = (np.abs(values) + extremes) / 2 + TINY
    np.minimum.at(limits, (sides[is_beyond], causes[is_beyond]), middles[is_beyond])
    return profile._replace(
        limits=profile.limits._replace(columns=limits[:, :-1], residual=limits[:, -1])
    )


def _measure_line_errors(
    sample: Problem, whitener: Whitener, result: FitResult, penalty: Penalty
) -> LineErrors | None:
    """Estimate the covariance that `summary` would give, from a sample."""
    freedom = sample.weights.observations.size - whitener.rank - sample.fit_intercept
    is_small = sample.design.column_count <= CONFIG.min_gram_columns
    if not (
        result.score and penalty.is_smooth and is_small and len(whitener.basis) and freedom > 0
    ):
        return None
    theta = result.solution.theta
    root = theta if result.root is None or not penalty.is_none else result.root
    # A sandwich does not depend on the size of its score, and hardly on its minor terms.
    largest = max(factor for factor, _ in result.score)
    score = [term for term in result.score if term[0] > CONFIG.minor_term_fraction * largest]
    derivatives = differentiate_mixture(score, root, sample)
    linearization = linearize_root(sample, whitener, root, lambda _: derivatives)
    covariance = compute_covariance(
        linearization._replace(exclusion_errors=result.exclusion_errors)
    )
    terms = derivatives.scores * sample.weights.per_observation
    terms, counts = terms / (np.abs(terms).max() + TINY), sample.weights.observations.values
    skewness = counts @ (terms * terms * terms) / ((counts @ terms**2) ** 1.5 + TINY)
    return LineErrors(root - theta, covariance, float(freedom), float(skewness))
