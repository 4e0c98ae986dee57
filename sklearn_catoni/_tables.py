"""The labelled tables of `summary`, `covariance`, `contrast` and `wald_test`."""

from collections.abc import Sequence
from html import escape
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from ._serialization import add_version, restore_table
from ._solver.covariance.clusters import Clustering
from ._solver.covariance.intervals import compute_fieller_interval, compute_student_intervals
from ._solver.covariance.linearization import Linearization
from ._solver.covariance.sandwich import Errors, estimate_errors
from ._solver.covariance.wald import compute_wald_test, find_testable_combinations
from ._solver.sources.weights import Array
from ._validation import check_vector
from ._warnings import warn

ESTIMATOR_NOTES = {
    "least_squares": "least squares on the inliers, since the robust fit may miss the mean",
    "partly_least_squares": (
        "a mixture of the robust fit and least squares on the inliers, since the former may miss "
        "the mean"
    ),
    "robust_average": "the automatic fit's average of robust fits, and not this model's own solver",
    "plain_glm": "the plain generalised linear model on the inliers, which caps no amount",
}

# For each categorical column: the label of each level's dummy, or None; and the index of the base.
type FactorLabels = dict[str, tuple[list[str | None], int]]


class Analysis(NamedTuple):
    """A model's `theta` with its linearised equation, and how the rows depend on each other.

    The tables describe the equation's root. `report` says which estimator that is, and what the
    fit excluded. With fixed effects, theta has the slopes of only some `columns`.
    """

    linearization: Linearization
    theta: Array
    groups: Sequence[Clustering]
    lags: Any
    is_shrunken: bool
    report: dict[str, Any]
    columns: Array | None = None


class Quantities(NamedTuple):
    """The gradients in theta of some quantities, and their values at the equation's root."""

    functions: Array
    estimates: Array


class Table(pd.DataFrame):
    """A DataFrame that says, when printed, what was excluded and which estimator it shows."""

    @property
    def _constructor(self) -> type[Table]:
        return Table

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_table, (add_version({"frame": pd.DataFrame(self), "attrs": self.attrs}),)

    def _get_notes(self) -> list[str]:
        notes, reports = [], self.attrs.get("by_target", {}).values()
        if count := sum(bool(report.get("n_set_aside")) for report in reports):
            notes.append(
                f"Rows were set aside as corrupt for {count:,} of {len(reports):,} targets."
            )
        if self.attrs.get("n_set_aside"):
            notes.append(
                "{n_set_aside:,} of {n_rows:,} rows were set aside as corrupt. They hold "
                "{set_aside_share_of_y:.1%} of the total of |y|.".format_map(self.attrs)
            )
        first = next(iter(reports), self.attrs)
        for name, level_count in first.get("fixed_effects", {}).items():
            notes.append(f"{name!r} is a fixed effect, whose {level_count:,} levels are left out.")
        for estimator, description in ESTIMATOR_NOTES.items():
            if count := sum(report.get("estimator") == estimator for report in reports):
                notes.append(f"The estimates of {count:,} targets are from {description}.")
            if self.attrs.get("estimator") == estimator:
                notes.append(f"The estimates are from {description}.")
        return notes

    def to_string(self, *args: Any, **kwargs: Any) -> Any:
        """Render the table, and the notes under it."""
        text, notes = super().to_string(*args, **kwargs), self._get_notes()
        return "\n".join([text, "", *notes]) if text and notes else text

    def _repr_html_(self) -> Any:
        html = super()._repr_html_()
        return html and "\n".join([html, *(f"<p>{escape(note)}</p>" for note in self._get_notes())])


def feature_names(model: Any, columns: Sequence[str] | None = None) -> list[str]:
    """Return the labels of a fitted model's coefficients, given any names of its columns."""
    check_is_fitted(model, "coef_")
    return model._encoding.name_features(columns or model._get_column_names())


def linear_quantities(analysis: Analysis, functions: Array) -> Quantities:
    """Evaluate linear functions of theta."""
    linearization = analysis.linearization
    origins = functions[:, 0] * linearization.source.sample.origin
    return Quantities(functions, functions @ linearization.theta + origins)


def coefficient_covariance(analysis: Analysis, features: Sequence[str]) -> pd.DataFrame:
    """Return the covariance of the intercept, if there is one, and the coefficients."""
    functions, names = select_coefficients(analysis, features)
    return pd.DataFrame(estimate_named_errors(analysis, functions, names).covariance, names, names)


def coefficient_table(
    analysis: Analysis, features: Sequence[str], confidence_level: float
) -> Table:
    """Return the intercept, if there is one, and the coefficients, with their intervals."""
    functions, names = select_coefficients(analysis, features)
    errors = estimate_named_errors(analysis, functions, names)
    table = make_table(
        linear_quantities(analysis, functions), errors, confidence_level, names, "coef"
    )
    pilot = analysis.linearization.source.sample
    table["coef_"] = functions @ analysis.theta + functions[:, 0] * pilot.origin
    return add_report(table, analysis, errors)


def contrast_table(
    analysis: Analysis, baseline: Quantities, variant: Quantities, confidence_level: float
) -> Table:
    """Compare two mean predictions."""
    pairs = zip(baseline, variant, strict=True)
    compared = Quantities(*(np.concatenate([old, new, new - old]) for old, new in pairs))
    names = ["baseline", "variant", "difference"]
    errors = estimate_named_errors(analysis, compared.functions, names)
    table = make_table(compared, errors, confidence_level, names, "estimate")
    level, _, difference = compared.estimates
    covariance = errors.covariance[np.ix_([2, 0], [2, 0])]
    quantile = stdtrit(errors.degrees_of_freedom[[2, 0]].min(), (1 + confidence_level) / 2)
    lower, upper = compute_fieller_interval(difference, level, covariance, quantile)
    with np.errstate(divide="ignore", invalid="ignore"):  # The baseline may be zero.
        lift = difference / level
        gradient = np.array([1, -difference / level]) / level
        error = np.sqrt(np.maximum(gradient @ covariance @ gradient, 0))
    p_value = table.at["difference", "p_value"]
    table.loc["lift"] = lift, error, p_value, lower, upper
    return add_report(table, analysis, errors)


def wald_table(
    analysis: Analysis, features: Sequence[str], factors: FactorLabels, terms: Any, values: Any
) -> Table:
    """Test that some terms, or the products of a restriction matrix, equal `values`."""
    coefficients, names = select_coefficients(analysis, features)
    feature_count = len(features if analysis.columns is None else names)
    restrictions = _read_restrictions(terms, names, feature_count, factors)
    if np.ndim(values) > 1 or np.size(values) not in (1, len(restrictions)):
        raise ValueError(
            f"values must be one number, or one for each of the {len(restrictions)} restrictions; "
            f"got shape {np.shape(values)}."
        )
    functions, estimates = linear_quantities(analysis, restrictions @ coefficients)
    combinations = find_testable_combinations(analysis.linearization, functions)
    if not len(combinations):
        raise ValueError(
            "The columns are collinear or constant, so no combination of terms is identified."
        )
    deviations = combinations @ (estimates - check_vector(np.ravel(values), "values"))
    errors = estimate_named_errors(
        analysis, combinations @ functions, ["terms"] * len(combinations)
    )
    statistic, p_value = compute_wald_test(deviations, errors.covariance, errors.degrees_of_freedom)
    if len(combinations) == 1:
        # As in `summary`, a mean is corrected for its skewness.
        std_err, freedom = np.sqrt(np.abs(errors.covariance[0])), errors.degrees_of_freedom
        p_value = compute_student_intervals(
            deviations, std_err, freedom, errors.skewness, 0.95
        ).p_value[0]
    elif np.isnan(p_value) and not np.isnan(statistic):
        warn(
            f"There are too few independent rows or clusters to test {len(combinations)} "
            "restrictions at once, so p_value is NaN."
        )
    table = Table({"statistic": statistic, "df": len(combinations), "p_value": p_value}, ["wald"])
    return add_report(table, analysis, errors)


def _read_restrictions(
    terms: Any, names: list[str], feature_count: int, factors: FactorLabels
) -> Array:
    """Return a matrix with a row for each restriction, and a column for each of the `names`."""
    if isinstance(terms, pd.DataFrame):
        weights = _read_restrictions(terms.to_numpy(), list(terms), terms.shape[1], {})
        return weights @ _select_terms(list(map(str, terms)), names)
    labels = [terms] if isinstance(terms, str) else list(terms)
    if labels and all(isinstance(label, str) for label in labels):
        return np.vstack([_select_term(label, names, factors) for label in labels])
    matrix = np.atleast_2d(np.asarray(terms, dtype=float))
    if (
        matrix.ndim > 2
        or matrix.shape[1] not in (feature_count, len(names))
        or not np.isfinite(matrix).all()
    ):
        raise ValueError(
            f"terms must be names, or a finite matrix with a column for each of the "
            f"{feature_count} features, after one for any intercept; got shape {matrix.shape}."
        )
    return np.pad(matrix, [(0, 0), (len(names) - matrix.shape[1], 0)])


def _select_term(label: str, names: list[str], factors: FactorLabels) -> Array:
    """Select a coefficient, or the differences of a factor's other levels from its base."""
    if label not in factors:
        return _select_terms([label], names)
    levels, base = factors[label]
    if not set(levels) - {None} <= set(names):
        raise ValueError(f"{label!r} is a fixed effect, whose levels are too many to test.")
    return np.delete(compare_levels(levels, base, names), base, axis=0)


def _select_terms(labels: Sequence[str | None], names: list[str]) -> Array:
    if unknown := [label for label in labels if label not in [*names, None]]:
        raise ValueError(
            f"terms has the unknown names {unknown}; expected labels of summary's rows, or names "
            "of categorical columns."
        )
    return 1.0 * (np.array(labels, object)[:, None] == np.array(names, object))


def compare_levels(levels: Sequence[str | None], base: int, names: list[str]) -> Array:
    """Return each level's difference from the base, as a row over the coefficients' `names`."""
    rows = _select_terms(levels, names)
    return rows - rows[base]


def select_coefficients(analysis: Analysis, features: Sequence[str]) -> tuple[Array, list[str]]:
    """Return the functions of theta that are the users' parameters, and their names."""
    problem = analysis.linearization.source.sample
    if analysis.columns is not None:
        names = [features[column] for column in analysis.columns]
        return np.eye(len(names) + 1)[1:], names
    functions = np.eye(len(features) + 1)
    functions[0, 1:] = -problem.design.centre
    first = 0 if problem.fit_intercept else 1
    names = list(features)
    if problem.fit_intercept and "intercept" in names:
        label = "intercept (feature)"
        while label in names:
            label += "'"
        names[names.index("intercept")] = label
    return functions[first:], ["intercept", *names][first:]


def estimate_named_errors(analysis: Analysis, functions: Array, names: list[str]) -> Errors:
    """Estimate the errors, and warn of those that are unknown or invalid."""
    errors = estimate_errors(analysis.linearization, functions, analysis.groups, analysis.lags)
    if unidentified := list(compress(names, errors.unidentified)):
        message = f"The columns are collinear or constant, so {unidentified} are unidentified."
        warn(f"{message} They get NaN; drop a redundant column.")
    if lonely := list(dict.fromkeys(compress(names, errors.single_cluster))):
        message = f"{lonely} each rest on a single cluster, whose own noise cannot be measured."
        warn(f"{message} They get NaN.")
    if analysis.is_shrunken:
        message = "With an l2_penalty the intervals are invalid for the true coefficients"
        warn(f"{message}: they cover the shrunken ones.")
    return errors


def make_table(
    quantities: Quantities, errors: Errors, confidence_level: float, names: list[str], heading: str
) -> Table:
    estimates = quantities.estimates
    std_err = np.sqrt(np.maximum(errors.covariance.diagonal(), 0))
    intervals = compute_student_intervals(
        estimates, std_err, errors.degrees_of_freedom, errors.skewness, confidence_level
    )
    return Table({heading: estimates, "std_err": std_err, **intervals._asdict()}, names)


def add_report(table: Table, analysis: Analysis, errors: Errors) -> Table:
    table.attrs = analysis.report | ({} if errors.lags is None else {"lags": errors.lags})
    return table
