"""Every tuning constant of the solver. Block sizes and numerical guards stand beside their code.

The numbers in outliers/scorer.txt are fitted. A change to the detector's sample or candidates
needs ``make calibrate``.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Config:
    """The constants, by stage."""

    # Weights and columns

    #: Whole weights whose median exceeds this are not counts, unless y is discrete.
    max_typical_count: int = 5
    #: So many copies of a row are assigned to folds at random; any more are spread evenly.
    max_assigned_copies: int = 64
    #: Values are one-sided if their mean sign exceeds this, as for claims with a few refunds.
    one_sided_fraction: float = 0.8
    #: An entry this many spreads from its column's median is extreme.
    extreme_deviation: float = 8.0
    #: The full covariance matrix is used up to this many columns, or half the rows if more ...
    min_gram_columns: int = 256
    #: ... but never beyond this many.
    max_gram_columns: int = 1024
    #: The rows that each parameter needs, if a fit is to judge its own residuals.
    rows_per_parameter: int = 10
    #: The columns span a constant if they fit one with this root mean square error.
    constant_tolerance: float = 0.01

    # Samples of large data

    #: A sample has this many rows, or this many for each column if that is more.
    sample_rows: int = 4096
    sample_rows_per_column: int = 10
    #: The linear path's sample grows as this multiple of the root of the number of rows ...
    sample_rows_per_root: int = 8
    #: ... up to this size, which is also that of the log link's zeros and of its positive rows.
    large_sample_rows: int = 16_384
    #: A sample is thinned beyond this many rows, or this multiple of its intended size.
    min_sample_capacity: int = 65_536
    max_sample_excess: int = 6
    #: Each stratum has this log width, and keeps about this many rows.
    stratum_width: float = 0.1
    stratum_quota: int = 64
    #: A hat value is high from here on, and uneven from this multiple of the mean one.
    high_leverage: float = 0.02
    uneven_leverage: float = 3.0
    #: So many random directions give most distances to within a factor of two.
    sketch_size: int = 8
    #: A quantile of the pilot is known only where this many of its rows lie beyond.
    min_tail_rows: int = 8

    # The robust start

    #: A row's weight falls to 1/e at this many median deviations beyond the median distance in X.
    distance_width: float = 3.0
    #: The widths, in median residuals, of the convex loss, the bounded one, and the last one.
    convex_width: float = 0.25
    bounded_width: float = 1.5
    final_width: float = 2.5
    #: A stage takes so many steps at one width, to this precision in median residuals.
    stage_steps: int = 3
    stage_tolerance: float = 0.05
    #: It is repeated while it shrinks them to this fraction or less, at most so often.
    stage_progress: float = 0.9
    max_stages: int = 40
    #: One preconditioner serves all stages if at most this fraction of rows is below that weight.
    max_lost_fraction: float = 0.03
    lost_weight: float = 0.01
    #: So many random subsets are fitted, compared on so many rows, and so many are refined.
    subset_count: int = 500
    subset_test_rows: int = 1000
    refined_subset_count: int = 10
    #: With more parameters than this, hardly any subset is free of errors.
    max_subset_parameters: int = 50
    #: A subset's fit wins below this ratio of spreads, which chance seldom gives.
    subset_ratio: float = 0.8
    #: A submodel starts with so many columns, and each step adds as many more as it has.
    first_selected_columns: int = 5

    # Solvers

    #: The preconditioner of a bounded loss gives each row at least this weight.
    min_hessian_weight: float = 0.02
    #: An estimated curvature counts as at least this fraction of a typical one.
    min_curvature: float = 0.05
    #: One Newton step tracks the risk while it moves by less than this fraction.
    max_risk_step: float = 0.05
    #: The iteration limit of fits that only guide a decision, or that have a fallback.
    auxiliary_max_iter: int = 100
    #: Fits on a path of penalties are only compared, so they need this precision in scales.
    penalty_path_tolerance: float = 3e-3
    #: A wide lasso's path ends with this many coefficients for each row, if so many penalties have
    #: not lowered the held-out error.
    saturated_fraction: float = 0.6
    max_idle_penalties: int = 5

    # The cutoff path

    #: The number of linear candidates with the wide function.
    wide_cutoff_count: int = 7
    #: The log cutoffs rise as this power of their rank.
    cutoff_spacing: float = 1.4
    #: The cutoff of the narrow candidate, in median residuals. It suits bimodal noise.
    narrow_cutoff: float = 0.7
    #: There is no narrow candidate if y is rounded to this fraction of the median residual.
    max_narrow_step: float = 0.25
    #: Where most residuals tie, the lowest cutoff is at this fraction of the others' size.
    min_spread_fraction: float = 0.02
    #: A submodel's lowest cutoff is at this quantile of its residuals' sizes.
    submodel_quantile: float = 0.75
    #: The number of capped candidates of a log link; the lowest cap, in median amounts.
    cap_count: int = 5
    lowest_cap: float = 0.25
    #: A linear candidate is solved on the sample to this fraction of its standard error.
    path_tolerance: float = 0.1
    #: A refit is solved to this fraction.
    refit_tolerance: float = 0.03
    #: A candidate has converged on all rows once its next step is this fraction.
    max_newton_step: float = 0.4
    #: A candidate below the minimum-variance one, with this multiple of that variance, is dropped.
    idle_variance_ratio: float = 1.5

    # The model average

    #: Evidence, in standard errors: below the first it is chance, from the second it is real, and
    #: by the third the fit has moved to the baseline.
    weak_evidence: float = 2.0
    strong_evidence: float = 4.0
    decisive_evidence: float = 6.0
    #: An uneven spread counts for this fraction of its evidence: it biases a fit only with skew.
    spread_evidence_factor: float = 0.75
    #: The linear estimate of a held-out residual fails near a hat value of 1, so it stops here.
    max_held_out_hat: float = 0.75
    #: A candidate's variance assumes a curvature that is lower by this many standard errors.
    curvature_margin: float = 1.5
    #: The narrow candidate needs a curvature beyond this many standard errors, and counts in
    #: full from one more.
    narrow_curvature_margin: float = 3.0
    #: Without evidence of bias, a distance between candidates must exceed its noise by this much
    #: more for each e-fold by which the reference is noisier than the best.
    lepski_threshold: float = 1.25
    #: With strong evidence, a distance counts as bias beyond this fraction of its noise.
    biased_allowance: float = 0.6
    #: The weights fall as this power of the risk, which is more stable than selecting the least.
    risk_exponent: float = 2.5
    #: The baseline's weight is multiplied by this, so that near ties go to it.
    baseline_prior: float = 3.0
    #: Where the candidates are biased by construction, a slope stays within this many standard
    #: errors of the baseline's.
    max_translation: float = 1.0
    #: A candidate with less than this weight is not evaluated on all rows.
    negligible_weight: float = 1e-4
    #: A larger log gap in a log link's total is due to a few extreme predictions, and is left.
    max_total_gap: float = 0.1

    # The detector: the sample

    #: Of large data the detector sees this many rows at random, and the sparse strata in full.
    detector_sample_rows: int = 2048
    #: It inspects at most this many columns one by one. The others enter through the prediction.
    max_inspected_columns: int = 12
    #: Repeats of a row beyond this many count as further observations, and not as copies.
    max_copy_count: int = 5
    #: The scale of a mostly zero target is this quantile of its other values.
    amount_scale_quantile: float = 0.15
    #: The scorer was calibrated on up to this many columns.
    max_calibrated_columns: int = 50
    #: The log scale of a log link is linear below this quantile of the positive amounts.
    small_amount_quantile: float = 0.1

    # The detector: candidate groups

    #: No group lies within this many robust standard deviations of the median.
    min_deviation: float = 2.5
    #: In y or the residuals, one beyond a gap of this deviance may, since it inflates the scale.
    min_clear_deviation: float = 1.2
    clear_gap_deviance: float = 12.0
    #: The least deviance of a density gap with one row beyond it.
    min_gap_deviance: float = 1.5
    #: A group beyond an empty gap of this log width replaces those with this much overlap.
    clear_gap_width: float = 0.5
    similar_fraction: float = 0.6
    #: Cuts are tried where the log deviations cross a grid of this step.
    cut_grid_step: float = 0.06
    #: The scorer sees at most this many candidates in a round.
    max_candidates: int = 14
    #: All groups together hold at most this fraction of the rows.
    max_excluded_fraction: float = 0.45
    #: The tail begins at this score.
    tail_start: float = 0.2
    #: The hazard rate inside a gap with k rows beyond comes from the next 3 k + 20 rows.
    reference_factor: int = 3
    reference_rows: int = 20
    #: A prior for that rate, as a count and an exposure, since small data may have no rows inside.
    prior_count: float = 2.0
    prior_exposure: float = 0.6

    # The detector: rules that hold whatever the score

    #: A value this many times as far from the median as the others is a gross error.
    gross_ratio: float = 100.0
    #: Consecutive gaps of at least this ratio count as one, as between 999, 9999 and 99999.
    staircase_ratio: float = 7.0
    #: A deviation is unexplained if it is this many times what the other variables suggest.
    unexplained_ratio: float = 10.0
    #: Up to this many rows have no distribution of their own.
    max_singular_rows: int = 5
    #: A target with at most this many values is a set of tiers.
    max_target_levels: int = 5
    #: A column with at most this many values is categorical.
    max_column_levels: int = 12
    #: A group is isolated in a column this many standard deviations beyond the other rows.
    isolated_distance: float = 1.0
    #: So it is with fewer than this many rows for each member midway to it.
    isolated_crowding: float = 0.12
    #: An isolated group is on the line if its residuals are below this fraction of its deviations.
    max_unexplained_fraction: float = 0.4
    #: A group is separated if its least residual is this multiple of the others' greatest.
    separation_ratio: float = 1.2
    #: If at most this fraction of y is not zero, up to that fraction of it can be large buyers.
    max_amount_fraction: float = 0.4
    max_large_amounts: float = 0.05
    #: Membership surely depends on a column at this minus log p-value.
    dependence_evidence: float = 10.0
    #: Among zeros, a gross gap needs this fraction of the other values inside it.
    min_inner_fraction: float = 0.15
    #: Gross values without a staircase of gaps hold at most this fraction of the rows.
    max_scattered_fraction: float = 0.02
    #: A group is at the edge of a column if its median is beyond this quantile of the inliers.
    edge_quantile: float = 0.99
    #: It overlaps with them if this quantile of the group is within their range.
    overlap_quantile: float = 0.1

    # The detector: decisions

    #: The detector excludes at most this many groups.
    max_rounds: int = 16
    #: A stated contamination adds this to the first group's log odds, if it holds `stated_match` of
    #: that fraction. A smaller group gains in proportion.
    stated_log_odds: float = 12.0
    stated_match: float = 0.25
    #: The size of a group is inexact, and surely exceeds a stated fraction from this multiple on.
    stated_margin: float = 1.2
    #: A group that is not separated from the other rows is excluded only beyond these log odds.
    min_blended_log_odds: float = 0.75
    #: A group of a sample is dropped if its rule selects this many times the rows that it should.
    max_count_ratio: float = 3.0
    #: Log odds within this distance of zero are near even.
    even_log_odds: float = 2.0
    #: The fit depends on a group whose Cook's distance, in squared standard errors, exceeds this.
    influential_distance: float = 4.0
    #: Beyond this distance, the odds that draw a warning fall in proportion, by this much at most.
    dominant_distance: float = 500.0
    max_stake_log_odds: float = 2.5
    #: Excluded rows draw a warning if they hold this fraction of the rows or of a one-signed total.
    material_fraction: float = 0.05
    #: A row is outlying beyond this many scales, apart from the error of its prediction.
    outlying_deviation: float = 3.0
    #: The robust fit has ignored a group whose residuals all exceed this many scales.
    ignored_deviation: float = 5.0
    #: A kept group has no effect on the fit below this mean robustness weight.
    min_influential_weight: float = 0.3

    # Fixed effects

    #: A factor of more levels than this is eliminated, and with it any of more than the second.
    max_explicit_levels: int = 500
    max_joint_levels: int = 100
    #: Several factors take turns at their medians, or at their totals, so many times.
    polish_rounds: int = 4
    #: The robust effects take so many steps, in which rows lose weight beyond so many scales.
    effect_steps: int = 3
    effect_cutoff: float = 2.5

    # New rows

    #: The residuals have at most so many bands of the prediction, of at least so many rows.
    max_interval_bands: int = 8
    interval_band_rows: int = 25
    #: A band's spread is at least this fraction of a typical one.
    min_band_spread: float = 0.1
    #: In a band's tail, the shape of all bands together counts for this many rows.
    pooled_tail_rows: float = 1.0
    #: The spread follows the columns as far as their F statistic exceeds this.
    min_spread_statistic: float = 1.5
    #: A residual counts for at most this many spreads there.
    max_spread_size: float = 4.0
    #: The columns change a row's spread by at most this factor.
    max_spread_factor: float = 4.0
    #: An end of y's range is a bound if this fraction of the rows lies on it.
    min_bound_fraction: float = 0.05
    #: Zero is a bound if the least y is within this fraction of the mean above it.
    near_zero_fraction: float = 0.05
    #: The stored errors of the line omit a score's terms below this fraction of the largest.
    minor_term_fraction: float = 0.05
    #: A limit lies this many lengths of the tail, of so many rows, beyond the most extreme value.
    limit_tail_lengths: float = 2.0
    limit_tail_rows: int = 10
    #: It is at least this multiple of that value, and this fraction of the other side's limit.
    min_limit_ratio: float = 1.5
    min_side_fraction: float = 0.25
    #: Up to this fraction of the inliers are errors, if a gap of this ratio separates them.
    max_kept_error_fraction: float = 0.01
    kept_error_ratio: float = 3.0
    #: So are the rows that a fit without screening ignored, beyond a gap of this ratio.
    ignored_gap_ratio: float = 1.5
    #: Too many columns to sort have limits at this multiple of their most extreme values.
    wide_limit_ratio: float = 3.0

    # The other estimators, and the scorer

    #: More blocks resist more bad fits, but each is noisier and, under skew, further off.
    max_block_count: int = 5
    #: A candidate's weights vanish at a cutoff; a clipped gradient resists about as much
    #: when it levels off this many times sooner.
    cutoff_per_clip: float = 1.7
    #: The robustness of the spread: errors beyond about five times its root lose weight.
    spread_alpha: float = 0.08
    #: Noise averages out of a total and bias does not, so the mean of skewed amounts is judged
    #: as in totals of this many rows. Beyond the root of the rows' number, that would add more
    #: noise than the squared error has.
    rows_in_total: int = 30

    # The wrapper

    #: The number of folds of held-out predictions.
    fold_count: int = 3
    #: The first fit compresses y beyond this many scales from its median, and rows twice as far
    #: count as far out.
    compression_width: float = 3.0
    #: In a rare level, y is plausible within this multiple of that quantile of the deviations.
    plausible_factor: float = 15.0
    plausible_quantile: float = 0.75
    #: This fraction of the residuals lies beyond the cutoff.
    tail_fraction: float = 0.15
    #: Uneven spread is not a heavy tail, so each band of predictions has a cutoff of its own.
    #: There are at most so many bands, of at least so many rows.
    max_band_count: int = 10
    band_rows: int = 200
    #: The commonest value of y is a point mass from this fraction of the rows on.
    point_mass_fraction: float = 0.2
    #: Shrinking is not tried if it would leave this fraction of the noise's variance.
    light_tail_variance: float = 0.7
    #: It is given up as the evidence that X predicts the part it removes runs between these, in
    #: standard errors. They are low, since it is leaving the plain fit that needs proof.
    weak_shrinkage_bias: float = 1.5
    strong_shrinkage_bias: float = 2.5
    #: A model whose own residuals keep less than this fraction of the held-out squared error
    #: is flexible enough to hide outliers.
    min_fitted_error: float = 0.7


CONFIG = Config()
