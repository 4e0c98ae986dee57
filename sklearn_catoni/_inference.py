"""The base class of the estimators that give intervals."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from ._base import LinearRegressor
from ._parameters import check_parameters
from ._solver.covariance.clusters import Clustering, make_clusterings
from ._solver.covariance.linearization import linearize
from ._solver.covariance.record import find_first_difference, request_checksums, restore_score
from ._solver.effects.covariance import linearize_within
from ._solver.effects.panel import Panel
from ._solver.outliers.rules import Condition, Indices, Rule, exclude_rows, match_rules
from ._solver.pipeline import FitResult
from ._solver.scores import PLAIN_SCORE, CatoniLoss, Mixture
from ._solver.settings import Settings
from ._solver.sources.design import Design
from ._solver.sources.problem import Problem, read_as_relative
from ._solver.sources.source import Deferred, Source
from ._solver.sources.weights import Array, WeightSummary
from ._solver.sources.whitening import request_gram
from ._targets import by_target
from ._validation import check_lags, is_dask, read_cluster_codes
lazy from ._tables import (
    Analysis,
    Quantities,
    Table,
    coefficient_covariance,
    coefficient_table,
    feature_names,
    linear_quantities,
)

# The covariance is a dense matrix, and takes time cubic in this.
MOST_FEATURES = 5000
# Terms of negligible weight are not stored, so a wholly robust score sums to a little less than 1.
MIN_ROBUST_FRACTION = 0.999
OTHER_DATA = "Pass the X, y and sample_weight that the model was fitted to, in the same order."


class Training(NamedTuple):
    """What is said to be the training data, with its weights read as the fit would.

    Attributes
    ----------
    row_count
        The number of the user's rows, those without weight included.
    get_present
        Returns a mask of the rows that have weight, or None for all.
    weights
        The summary of the weights, if they may be counts.
    """

    source: Source
    row_count: int
    get_present: Deferred[Array | None]
    weights: WeightSummary | None
    groups: list[Clustering]
    cluster_codes: Sequence[Array] = ()

    @classmethod
    def from_problem(cls, problem: Problem, groups: Any) -> Training:
        """Describe data in memory."""
        values, present = (
            problem.weights.values,
            problem.expand_rows(np.ones(problem.row_count, bool)),
        )
        summary = WeightSummary.measure(values) if values.max() > 1 else None
        codes = read_cluster_codes(groups, present)
        clusterings = make_clusterings(codes)
        return cls(problem, len(present), lambda: problem.present, summary, clusterings, codes)


class RegressorWithIntervals(LinearRegressor):
    """A linear regressor with `summary` and `covariance`."""

    alpha: float | str
    _checksums: Array | None
    # The terms of the automatic fit's score. Stored models fix this name.
    _score_rungs: list[dict[str, Any]]
    # Changes in the intercept and the coefficients, as vectors.
    _exclusion_errors: list[Array]

    def _get_attributes(self, problem: Problem, result: FitResult) -> dict[str, Any]:
        return super()._get_attributes(problem, result) | self._request_checksums(problem)()

    def _get_estimates(self, problem: Problem, result: FitResult) -> dict[str, Any]:
        errors = [_move_origin(error, -problem.design.centre) for error in result.exclusion_errors]
        stored = {"_score_rungs": list(result.score_terms), "_exclusion_errors": errors}
        return super()._get_estimates(problem, result) | stored

    def _request_checksums(self, source: Source) -> Deferred[dict[str, Array]]:
        """Request the attributes by which `summary` recognises the training data."""
        get_checksums = request_checksums(source)
        return lambda: {"_checksums": get_checksums()}

    def _minimizes_risk(self, settings: Settings) -> bool:
        """Test whether the fit is a root of the Catoni risk's gradient, or else automatic."""
        if settings.alpha is not None:
            raise ValueError(
                f'The intervals of {type(self).__name__} need alpha="auto". For those of a '
                "fit at a numeric alpha, use CatoniRegressor."
            )
        return False

    def _identify_estimator(self) -> str:
        """Name the estimator that the automatic fit's intervals belong to."""
        robust_fraction = sum(term["share"] for term in self._score_rungs)
        if robust_fraction > MIN_ROBUST_FRACTION:
            return "robust_average"
        return "partly_least_squares" if robust_fraction else "least_squares"

    def _make_risk_score(self, settings: Settings, deviance_unit: float) -> Mixture:
        """Return the score of the Catoni risk at its minimum."""
        if not self.alpha_ * self.scale_:
            return PLAIN_SCORE
        cutoff = self.scale_ / np.sqrt(self.alpha_ * deviance_unit)
        return [(1.0, CatoniLoss(settings.influence, cutoff, self.risk_ / deviance_unit))]

    def _summarize(self, confidence_level: float, *args: Any, **rows: Any) -> pd.DataFrame:
        check_parameters(confidence_level=confidence_level)
        tabulate = partial(
            self._table, names=feature_names(self), confidence_level=confidence_level
        )
        return self._tabulate(tabulate, *args, **rows)

    def _estimate_covariance(self, *args: Any, **rows: Any) -> pd.DataFrame:
        tabulate = partial(coefficient_covariance, features=feature_names(self))
        return self._tabulate(tabulate, *args, **rows)

    def _tabulate(
        self,
        tabulate: Callable[[Analysis], pd.DataFrame],
        X: Any,
        y: Any,
        sample_weight: Any,
        *args: Any,
        **rows: Any,
    ) -> pd.DataFrame:
        """Tabulate what `_analyse` finds, for each target."""

        def tabulate_target(model: Any, target: Any, weights: Any) -> pd.DataFrame:
            return tabulate(model._analyse(X, target, weights, *args, **rows))

        return by_target(self, y, sample_weight, tabulate_target)

    def _analyse(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, lags: Any, **rows: Any
    ) -> Analysis:
        """Check that this is the training data, and linearise the fit on it.

        `rows` holds any further arrays that `fit` took.
        """
        settings, layout = self._get_settings(), None if is_dask(X) else self._get_layout()
        if not settings.penalty.is_smooth:
            raise ValueError(
                "Intervals are invalid with an l1_penalty, an l1_radius or positive=True, which "
                "hold coefficients at zero. Refit without them, on rows that did not "
                "select the features."
            )
        eliminated = [layout.widths[position] for position in layout.positions] if layout else []
        if self.coef_.size - sum(eliminated) > MOST_FEATURES:
            raise ValueError(f"Intervals take at most {MOST_FEATURES} features.")
        is_root = self._minimizes_risk(settings)
        training = self._read_training(X, y, sample_weight, groups, **rows)
        if training.row_count != (fitted_count := self._count_training_rows()):
            raise ValueError(
                f"X has {training.row_count} rows, but the fit had {fitted_count}. {OTHER_DATA}"
            )
        source, pilot = training.source, training.source.sample
        check_lags(lags, groups, source.row_count)
        rules, is_outlier = self._get_rules(training)
        get_checksums = self._request_checksums(source)
        get_report_sums = source.request(partial(_sum_marked_rows, rules, is_outlier))
        inliers = source.transform(partial(exclude_rows, rules))
        observation_count = pilot.weights.observations.size
        if self.weight_type == "auto" and pilot.weights.are_counts and training.weights:
            # Of the two readings, this one gives the wider intervals.
            inliers = inliers.transform(partial(read_as_relative, training.weights.relative_unit))
            observation_count = source.row_count
        if observation_count <= self.coef_.size + self.fit_intercept:
            raise ValueError(
                "The coefficients are unidentified: intervals need more rows than parameters."
            )
        if not inliers.sample.weights.size:
            raise ValueError(f"sample_weight differs from that of the fit. {OTHER_DATA}")
        self._check_training_data(pilot, get_checksums())
        theta, unit = pilot.pack(self.coef_, self.intercept_), pilot.family.deviance_unit
        score = (
            self._make_risk_score(settings, unit)
            if is_root
            else restore_score(self._score_rungs, settings.influence)
        )
        estimator = "fit" if is_root else self._identify_estimator()
        report = _make_report(training.row_count, *get_report_sums()) | {"estimator": estimator}
        equation, columns = (score, settings.divide_deviance(unit), is_root), None
        if layout is None:
            errors = [_move_origin(error, pilot.design.centre) for error in self._exclusion_errors]
            linearization = linearize(inliers, theta, *equation)._replace(exclusion_errors=errors)
        else:
            panel = Panel.split(inliers.sample, layout)
            linearization = linearize_within(panel, theta, *equation, training.cluster_codes)
            theta, columns = np.append(0, theta[panel.features]), panel.features - 1
            report["fixed_effects"] = {
                self._get_column_names()[position]: int(level_count)
                for position, level_count in zip(
                    layout.positions, np.diff(panel.firsts), strict=True
                )
            }
        if estimator == "fit":
            linearization = linearization._replace(theta=theta)
        is_shrunken = bool(settings.penalty.l2)
        return Analysis(linearization, theta, training.groups, lags, is_shrunken, report, columns)

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, **rows: Any
    ) -> Training:
        problem = self._set_up(*self._read(X, y, sample_weight, reset=False), **rows)
        return Training.from_problem(problem, groups)

    def _count_training_rows(self) -> int:
        return len(self.weights_)

    def _get_rules(self, training: Training) -> tuple[list[Rule], Condition | None]:
        """Return the rules of the excluded rows, and the condition of the outliers if known."""
        present = slice(None) if (mask := training.get_present()) is None else mask
        # Only the automatic fit excludes rows, and it gives no others a weight of zero.
        excluded = np.flatnonzero((self.weights_[present] == 0) & (self.alpha == "auto"))
        rules: list[Rule] = [(Indices(excluded),)] if len(excluded) else []
        return rules, Indices(np.flatnonzero(self.outliers_[present]))

    def _table(self, analysis: Analysis, names: list[str], confidence_level: float) -> Table:
        return coefficient_table(analysis, names, confidence_level)

    def _mean_prediction(self, analysis: Analysis, design: Design, shares: Array) -> Quantities:
        """Return the mean prediction for the rows of a centred design."""
        row = np.append(float(self.fit_intercept), design.project(shares)[1:])
        return linear_quantities(analysis, row[None])

    def _check_training_data(self, pilot: Problem, checksums: dict[str, Array]) -> None:
        if self._checksums is None:
            return
        spreads = np.append(np.std(pilot.y), np.sqrt(request_gram(pilot, is_full=False)().variance))
        index = find_first_difference(checksums["_checksums"], self._checksums, spreads)
        if index is not None:
            columns = [f"Column {name!r} of X" for name in feature_names(self)]
            culprit = ["sample_weight", "y", *columns][index]
            raise ValueError(f"{culprit} differs from that of the fit. {OTHER_DATA}")

    def summary(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
        groups: ArrayLike | None = None,
        lags: int | str | None = None,
    ) -> pd.DataFrame:
        """Tabulate standard errors, p-values and intervals.

        With ``alpha="auto"`` they are for the effects on the mean, whatever the noise's
        shape. Under skew the whole row is therefore that of least squares on the inliers,
        and the printed table says so. Read more in :doc:`/inference`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features that the model was fitted to. Other data is refused.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target that it was fitted to.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that it was fitted with.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        groups : array-like of shape (n_samples,) or (n_samples, 2), default=None
            Labels of clusters, within which rows may be dependent. Two columns cluster
            both ways, as by firm and by year.
        lags : int or "auto", default=None
            For rows in time order: how far apart they may be dependent (Newey-West).
            ``"auto"`` chooses from the data.

        Returns
        -------
        DataFrame
            A row for the intercept, if there is one, and for each feature, with the
            columns ``coef``, ``std_err``, ``p_value``, ``lower`` and ``upper``, which all
            belong to the estimator ``attrs["estimator"]``; and ``coef_``, the model's own. What the
            data cannot determine gets NaN and a warning. The ``attrs`` hold ``n_set_aside``
            and ``n_outliers``, the numbers of rows that were set aside and that are in
            ``outliers_``; ``set_aside_share_of_y`` and ``outlier_share_of_y``, their
            weighted shares of the total of ``|y|``; and any ``lags``. For several targets
            the rows are grouped by target, and those figures are in ``attrs["by_target"]``.

        See Also
        --------
        sklearn_catoni.inference.summary : The same for a pipeline or a search.
        """
        return self._summarize(confidence_level, X, y, sample_weight, groups, lags)

    def covariance(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        lags: int | str | None = None,
    ) -> pd.DataFrame:
        """Estimate the covariance matrix behind :meth:`summary`.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The data that the model was fitted to.
        groups, lags : default=None
            As in :meth:`summary`.

        Returns
        -------
        DataFrame
            A square table, labelled like the rows of :meth:`summary`.
        """
        return self._estimate_covariance(X, y, sample_weight, groups, lags)


def _move_origin(theta: Array, shift: Array) -> Array:
    """Return the same fit for columns whose origin is moved by `shift`."""
    return np.append(theta[0] + shift @ theta[1:], theta[1:])


def _sum_marked_rows(
    rules: list[Rule], is_outlier: Condition | None, problem: Problem
) -> tuple[float, Array]:
    """Return the total of |y|; then the count and the total of excluded rows, and of outliers."""
    amounts = np.abs(problem.target) * problem.weights.values
    masks = [match_rules(problem, rules), *([is_outlier(problem)] if is_outlier else [])]
    return amounts.sum(), np.array([[mask.sum(), amounts[mask].sum()] for mask in masks])


def _make_report(n_rows: int, total: float, sums: Array) -> dict[str, Any]:
    report: dict[str, Any] = {"n_rows": n_rows}
    names = ("n_set_aside", "set_aside_share_of_y"), ("n_outliers", "outlier_share_of_y")
    for (count_name, share_name), (count, amount) in zip(names, sums, strict=False):
        report |= {count_name: int(count), share_name: float(amount / (total or 1))}
    return report
