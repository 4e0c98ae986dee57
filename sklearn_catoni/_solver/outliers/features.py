"""Unit-free features of candidate groups. Arrays have a row for each group.

No feature changes if y or a column is shifted, scaled or negated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..sources.weights import Array
from .candidates import Candidate
from .dependence import measure_dependence
from .sample import EPSILON, DetectionSample

# Beyond the sizes of the calibration, more rows change nothing.
MAX_ROW_COUNT = 30_000

type Features = dict[str, Array]


class Split(NamedTuple):
    """Masks of the members, and the rows' fractions among the members and among the inliers."""

    masks: Array
    members: Array
    inliers: Array
    member_counts: Array
    inlier_counts: Array

    def mean_of_members(self, values: Array) -> Array:
        """Average over each group."""
        return np.vecdot(self.members, values)

    def mean_of_inliers(self, values: Array) -> Array:
        """Average over the rows outside each group."""
        return np.vecdot(self.inliers, values)

    def max_of_inliers(self, values: Array) -> Array:
        """Take the maximum outside each group."""
        return np.where(self.masks, -np.inf, values).max(axis=-1)

    def std_of_members(self, values: Array) -> Array:
        """Take the standard deviation in each group."""
        return np.sqrt(self.mean_of_members((values - self.mean_of_members(values)[:, None]) ** 2))

    def std_of_inliers(self, values: Array) -> Array:
        """Take the standard deviation outside each group."""
        return np.sqrt(self.mean_of_inliers((values - self.mean_of_inliers(values)[:, None]) ** 2))


class Refits(NamedTuple):
    """Least squares without each group. `joint_residuals` are those of the fit to all rows."""

    design: Array
    inverses: Array
    residuals: Array
    joint_residuals: Array
    hat_values: Array
    sigmas: Array


def describe_candidates(
    sample: DetectionSample, candidates: Sequence[Candidate], excluded_count: Array | float
) -> Features:
    """Return each feature by name. Earlier rounds have excluded `excluded_count` observations."""
    split = split_rows(sample, np.array([candidate.mask for candidate in candidates]))
    refits = refit_inliers(sample, split)
    return (
        _describe_gaps(candidates)
        | _describe_size(sample, split, excluded_count)
        | _describe_separation(sample, split, refits)
        | _describe_members(sample, split, refits)
        | _describe_inliers(sample, split, refits)
        | _describe_dependence(sample, split)
    )


def get_cooks_distances(features: Features) -> Array:
    """Return how far each group moves least squares, in squared standard errors."""
    return np.expm1(np.sinh(features["cooks_distance"]))


def get_unexplained_fractions(features: Features) -> Array:
    """Return the members' typical residual from the inliers' line, over their deviation in y."""
    return np.exp(np.sinh(features["unexplained"]) / 2)


def split_rows(sample: DetectionSample, masks: Array) -> Split:
    """Weigh the rows inside and outside each mask."""
    members, inliers = masks * sample.counts, ~masks * sample.counts
    member_counts, inlier_counts = members.sum(axis=1), inliers.sum(axis=1)
    fractions = members / member_counts[:, None], inliers / inlier_counts[:, None]
    return Split(masks, *fractions, member_counts, inlier_counts)


def refit_inliers(sample: DetectionSample, split: Split) -> Refits:
    """Correct the robust fit by least squares on the inspected columns, and on its predictions."""
    factors = sample.noise_factors / sample.noise_factors.max()
    design = np.vstack([factors, sample.column_scores * factors])
    if not sample.has_all_columns:
        design = np.vstack([design, sample.target.scores - sample.residuals])
    fits = [
        _solve_weighted(design, sample.residuals, counts)
        for counts in (sample.counts, *(~split.masks * sample.counts))
    ]
    inverses, residuals, hat_values = map(np.array, zip(*fits, strict=True))
    degrees_of_freedom = np.maximum(split.inlier_counts - sample.parameter_count, 1)
    variances = split.mean_of_inliers(residuals[1:] ** 2) * split.inlier_counts / degrees_of_freedom
    sigmas = np.sqrt(variances) + EPSILON
    return Refits(design, inverses[1:], residuals[1:], residuals[0], hat_values[1:], sigmas)


def _solve_weighted(design: Array, target: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the inverse Gram matrix, and the residuals and the hat values of all rows."""
    weighted = design * counts
    gram = weighted @ design.T
    norms = np.sqrt(gram.diagonal()) + EPSILON
    products = norms * norms[:, None]
    inverse = np.linalg.inv(gram / products + EPSILON * np.eye(len(design))) / products
    residuals = target - inverse @ (weighted @ target) @ design
    return inverse, residuals, np.abs(np.einsum("in,in->n", inverse @ design, design))


def _compress(values: Array) -> Array:
    return np.arcsinh(values)


def _log_ratio(numerators: Array, denominators: Array) -> Array:
    return _compress(np.log((numerators + EPSILON) / (denominators + EPSILON)))


def _describe_gaps(candidates: Sequence[Candidate]) -> Features:
    deviances, widths = np.transpose([candidate.evidence for candidate in candidates], (2, 1, 0))
    features = {}
    for index, name in enumerate(["target", "residual", "column"]):
        features[f"{name}_gap_deviance"] = _compress(np.log1p(deviances[index]))
    return features | {"gap_width": _compress(3 * widths.max(axis=0))}


def _describe_size(
    sample: DetectionSample, split: Split, excluded_count: Array | float
) -> Features:
    row_count = sample.counts.sum()
    seen_row_count = min(row_count, MAX_ROW_COUNT)
    fractions = np.maximum(split.member_counts / row_count, 1 / MAX_ROW_COUNT)
    rows_per_parameter = min(row_count / sample.parameter_count, 30)
    return {
        "member_count": np.log(fractions * seen_row_count + 0.5),
        "member_fraction": np.log(fractions),
        "rows_per_parameter": np.full(len(fractions), np.log(rows_per_parameter)),
        "excluded_before": np.log1p(np.minimum(excluded_count / split.member_counts, 20)),
    }


def _describe_separation(sample: DetectionSample, split: Split, refits: Refits) -> Features:
    """Compare the members with the inliers' own tail: in y, in the residuals and in X."""
    hat_values = refits.hat_values
    variances = np.where(split.masks, 1 + hat_values.clip(max=1), (1 - hat_values).clip(min=0.05))
    studentized = refits.residuals / np.sqrt(variances)
    deviations = sample.target.scores - split.mean_of_inliers(sample.target.scores)[:, None]
    features: Features = {}
    for name, values in {"target": deviations, "residual": studentized}.items():
        sizes = np.abs(values)
        mean = split.mean_of_inliers(sizes) + EPSILON
        floor = (mean + sample.target.step / 2)[:, None]
        upper, lower = (split.max_of_inliers(side * values)[:, None] for side in (1, -1))
        logs = np.log(sizes + floor)
        excess = logs - np.log(np.maximum(np.where(values > 0, upper, lower), 0) + floor)
        root_fourth_moment = split.mean_of_inliers(np.square(sizes * sizes)) ** 0.25
        features |= {
            f"{name}_separation": _compress(2 * split.mean_of_members(excess)),
            f"{name}_least_separation": _compress(4 * np.where(split.masks, excess, np.inf).min(1)),
            f"{name}_distance": _compress(
                split.mean_of_members(logs) - np.log(root_fourth_moment + floor[:, 0])
            ),
            f"{name}_side_distance": _compress(_measure_side_distance(split, values, floor)),
            f"{name}_inlier_kurtosis": _log_ratio(root_fourth_moment, mean),
        }
    logs = np.log(hat_values + split.mean_of_inliers(hat_values)[:, None] + EPSILON) / 2
    mean_logs = split.mean_of_members(logs)
    return features | {
        "leverage": _compress(mean_logs - split.mean_of_inliers(logs)),
        "leverage_separation": _compress(2 * (mean_logs - split.max_of_inliers(logs))),
    }


def _measure_side_distance(split: Split, values: Array, floor: Array) -> Array:
    """Return the members' mean log size, over the inliers' root mean square on the same side."""
    is_upper, squares = values > 0, values * values
    upper, lower = (
        np.sqrt(split.mean_of_inliers(squares * side) / (split.mean_of_inliers(side) + EPSILON))
        for side in (is_upper, ~is_upper)
    )
    spreads = np.where(is_upper, upper[:, None], lower[:, None]) + floor / 10
    return split.mean_of_members(np.log1p(np.abs(values) / spreads))


def _describe_members(sample: DetectionSample, split: Split, refits: Refits) -> Features:
    """Describe how the members lie among themselves, and what they do to the fit."""
    scores, residuals, sigmas = sample.target.scores, refits.residuals, refits.sigmas
    sizes, floors = np.abs(residuals), 0.1 * sigmas[:, None]
    mean_size = split.mean_of_members(sizes) + EPSILON
    fitted = scores - residuals
    fitted -= split.mean_of_inliers(fitted)[:, None]
    fitted /= split.std_of_inliers(fitted)[:, None] + floors
    deviations = scores - split.mean_of_inliers(scores)[:, None]
    directions = np.sign(deviations)
    unexplained = np.log((sizes + sigmas[:, None]) / (np.abs(deviations) + sigmas[:, None]))
    predictive = np.log1p(sizes / (sigmas[:, None] * np.sqrt(1 + refits.hat_values)))
    alignment = split.mean_of_members(_compress(directions * fitted))
    masking = np.log((np.abs(refits.joint_residuals) + floors) / (sizes + floors))
    change = split.mean_of_inliers((refits.joint_residuals - residuals) ** 2) * split.inlier_counts
    seen_fraction = min(MAX_ROW_COUNT / sample.counts.sum(), 1)
    has_several = split.member_counts > 1.5 * sample.unit_count
    return {
        "one_sidedness": np.abs(split.mean_of_members(np.sign(residuals))),
        "target_ties": has_several * np.exp(-30 * split.std_of_members(scores) / mean_size),
        "target_spread": has_several * _log_ratio(split.std_of_members(scores) + sigmas, sigmas),
        "residual_spread": split.std_of_members(np.log(sizes + sigmas[:, None])).clip(max=2),
        "robust_residual": _compress(
            split.mean_of_members(np.log1p(np.abs(sample.residual.scores)))
        ),
        # Genuine large values lie where the prediction is large.
        "prediction": _compress(alignment),
        "prediction_z": _compress(
            alignment * np.sqrt(sample.compute_effective_counts(split.masks))
        ),
        "prediction_spread": split.std_of_members(_compress(fitted)).clip(max=2),
        "unexplained": _compress(2 * split.mean_of_members(unexplained)),
        "predictive_residual": _compress(split.mean_of_members(predictive)),
        "conflict": _compress(3 * np.log1p(change / (split.inlier_counts * sigmas**2)) ** 0.5),
        "masking": _compress(split.mean_of_members(masking)),
        "cooks_distance": _compress(
            np.log1p(seen_fraction * change / (sample.parameter_count * sigmas**2))
        ),
    }


def _describe_inliers(sample: DetectionSample, split: Split, refits: Refits) -> Features:
    """Describe the noise that is left, whose own tail could have made the group."""
    scores, sigmas = sample.target.scores, refits.sigmas
    standardized = refits.residuals / sigmas[:, None]
    side = split.mean_of_members(np.sign(standardized))
    sizes = np.abs(standardized)
    centred_sizes = sizes - split.mean_of_inliers(sizes)[:, None]
    sums = (split.inliers * centred_sizes) @ refits.design.T
    coefficients = np.matvec(refits.inverses, sums) * split.inlier_counts[:, None]
    explained = np.abs(np.vecdot(sums, coefficients))
    # A genuine tail lies where the noise is widest, and errors lie anywhere.
    widths = np.tanh(coefficients @ refits.design / (2 * np.sqrt(explained)[:, None] + EPSILON))
    alignment = split.mean_of_members(widths) - split.mean_of_inliers(widths)
    skew = split.mean_of_inliers(standardized**2 * standardized)
    r_squared = explained / (split.mean_of_inliers(centred_sizes**2) + EPSILON)
    chance = (len(refits.design) - 1) / sample.compute_effective_counts(~split.masks)
    weights = sample.counts / sample.counts.sum()
    joint_sigma = np.sqrt(weights @ refits.joint_residuals**2)
    joint_std = np.sqrt(weights @ (scores - weights @ scores) ** 2)
    signal = _log_ratio(split.std_of_inliers(scores), sigmas)
    _, levels = np.unique(sample.values, return_inverse=True)
    mode_fractions = [np.bincount(levels, fractions).max() for fractions in split.inliers]
    return {
        "inlier_skew": _compress(side * skew),
        "inlier_asymmetry": _compress(np.abs(skew)),
        "noise_alignment": alignment,
        "heteroscedasticity": np.sqrt(np.clip(r_squared - chance, 0, 1)),
        "signal": signal,
        "signal_gain": signal - _log_ratio(joint_std, joint_sigma),
        "point_mass": np.array(mode_fractions),
        "discreteness": np.full(len(sigmas), sample.target.level_count**-0.5),
    }


def _describe_dependence(sample: DetectionSample, split: Split) -> Features:
    """Describe the column that best predicts who is in a group."""
    columns, evidence, purity, isolation, crowding = measure_dependence(sample, split.masks)
    level_counts = np.array([view.level_count for view in sample.columns] or [1])[columns]
    has_continuous_column = not all(map(sample.is_categorical, sample.columns))
    member_counts = sample.compute_effective_counts(split.masks)
    return {
        "dependence": _compress(evidence / 3),
        "dependence_per_member": np.sqrt(evidence / member_counts).clip(max=3),
        "purity": purity,
        "isolation": _compress(_compress(isolation)),
        "crowding": np.log(crowding + 0.05),
        "has_continuous_column": np.full(len(purity), 1.0 * has_continuous_column),
        "column_discreteness": level_counts**-0.5 * np.tanh(evidence / 5),
    }
