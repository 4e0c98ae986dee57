"""What the linear estimators share: their settings, storing a fit, and predicting."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from ._input import InputMixin
from ._parameters import NOISE_EXPONENTS, check_parameters, given
from ._prediction_intervals import compute_prediction_intervals
from ._serialization import VersionedStateMixin
from ._solver.influence import Influence
from ._solver.optimize.penalty import Penalty
from ._solver.pipeline import OUTLIER_WEIGHT, FitResult
from ._solver.profile.profile import Rows
from ._solver.profile.training import measure_profile
from ._solver.settings import Settings
from ._solver.sources.design import Design
from ._solver.sources.problem import Problem, make_problem, read_as_relative
from ._solver.sources.weights import Array, Weights
from ._validation import (
    check_factors,
    check_weights,
    read_weights,
)
from ._warnings import describe_nonconvergence, describe_reports, warn

# After a fit on Dask these hold a graph or functions of the solver, so a pickle leaves them out.
LAZY_ATTRIBUTES = ("weights_", "outliers_", "_is_outlier")


def read_settings(estimator: BaseEstimator) -> Settings:
    """Check an estimator's parameters, and collect those that the solver takes."""
    parameters = vars(estimator)  # get_params would take a twentieth of a small fit's time.
    check_parameters(**parameters)
    numbers = ("alpha", "scale", "contamination", "learning_rate")
    influence = Influence(parameters.get("influence", "auto"), float(parameters.get("moment", 2)))
    penalty = Penalty(
        l1=float(parameters.get("l1_penalty", 0)),
        l2=float(parameters.get("l2_penalty", 0)),
        radius=given(parameters.get("l1_radius")),
        positive=bool(parameters.get("positive")),
        factors=check_factors(parameters.get("penalty_factor")),
    )
    return Settings(
        influence=influence,
        penalty=penalty,
        noise_exponent=NOISE_EXPONENTS.get(parameters["weight_type"]),
        **{name: given(parameters.get(name)) for name in numbers},
        **{name: parameters[name] for name in ("solver", "tol", "max_iter") if name in parameters},
    )


def collect_warnings(estimator: Any, result: Any, advice: str) -> list[Warning]:
    """Return the warnings that a fit calls for. `advice` is for one that has not converged."""
    found = describe_nonconvergence(type(estimator).__name__, result.solution, advice)
    return found + describe_reports(result.reports, partial(_name_column, estimator))


def _name_column(estimator: Any, index: int) -> str:
    if not getattr(estimator, "_factors", None):
        names = getattr(estimator, "feature_names_in_", None)
        return f"column {index if names is None else names[index]!r} of X"
    return f"column {estimator.get_feature_names_out()[index]!r} of X"


class LinearRegressor(
    VersionedStateMixin,
    InputMixin,
    CallbackSupportMixin,
    AutoRequestMixin,
    RegressorMixin,
    BaseEstimator,
):
    """Base class of the estimators that fit ``X @ coef_ + intercept_``."""

    fit_intercept: bool
    contamination: float | str
    weight_type: str
    coef_: Array
    intercept_: Any
    alpha_: Any
    scale_: Any
    risk_: Any
    weights_: Array
    outliers_: Array
    # The encoded summary of the training rows, which is None in models stored before 0.7.0.
    _profile: Any

    @property
    def penalty(self) -> str | None:
        """``"l1"`` for a lasso, by which ``SelectFromModel`` keeps every non-zero coefficient."""
        return "l1" if self._is_lasso() else None

    def _is_lasso(self) -> bool:
        return bool(getattr(self, "l1_penalty", 0)) or getattr(self, "l1_radius", None) is not None

    def _get_planned_penalty(self) -> Penalty:
        return read_settings(self).penalty

    def _get_settings(self) -> Settings:
        """Return the settings once X is read. Each dummy has its column's penalty factor."""
        settings = read_settings(self)
        if (factors := settings.penalty.factors) is None:
            return settings
        expanded = tuple(np.repeat(factors, self._encoding.widths).tolist())
        return replace(settings, penalty=replace(settings.penalty, factors=expanded))

    def _copy_without_rows(self) -> Any:
        """Return a copy that is small enough to send to every worker."""
        model = copy(self)
        model.__dict__ = {name: vars(self)[name] for name in vars(self).keys() - LAZY_ATTRIBUTES}
        return model

    def _read(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, reset: bool = True
    ) -> tuple[Any, Array, Weights]:
        X, y = self._read_arrays(X, y, sample_weight, reset)
        return X, y, read_weights(sample_weight, y, self.weight_type)

    def _problem(self, X: Any, y: Any, sample_weight: ArrayLike | None, **rows: Any) -> Any:
        return self._set_up(*self._read(X, y, sample_weight), **rows)

    def _set_up(self, X: Any, y: Array, weights: Weights) -> Problem:
        return make_problem(
            X, y, weights, self.fit_intercept, has_fixed_effects=bool(self._get_layout())
        )

    def _previous_fit(self, problem: Problem, target: int = 0, n_targets: int = 1) -> Array | None:
        if not hasattr(self, "coef_"):
            return None
        coefs = np.atleast_2d(self.coef_)
        if coefs.shape != (n_targets, problem.design.column_count):
            raise ValueError(
                "warm_start=True needs the same columns as before: the last fit had "
                f"{coefs.shape[1]} features and {len(coefs)} targets, and this one has "
                f"{problem.design.column_count} and {n_targets}."
            )
        return problem.pack(coefs[target], np.ravel(self.intercept_)[target])

    def _store(self, problem: Problem, result: FitResult, advice: str) -> None:
        warn(*collect_warnings(self, result, advice))
        self.__dict__.update(self._get_attributes(problem, result))

    def _get_attributes(self, problem: Problem, result: FitResult) -> dict[str, Any]:
        """Return the fitted attributes."""
        weights = result.compute_weights(problem)
        by_row = {"weights_": weights, "outliers_": weights < OUTLIER_WEIGHT}
        expanded = {name: problem.expand_rows(values) for name, values in by_row.items()}
        return self._get_estimates(problem, result) | expanded

    def _get_estimates(self, problem: Problem, result: FitResult) -> dict[str, Any]:
        """Return the fitted attributes that take no pass over the rows."""
        coef, intercept = problem.unpack(result.solution.theta)
        profile = measure_profile(problem.sample, result, self._get_penalty(), self._read_counts)
        return {
            "_profile": profile.encode(),
            "coef_": coef,
            "intercept_": intercept,
            "n_iter_": result.solution.n_iter,
            "alpha_": float(result.alpha),
            "scale_": float(result.scale),
        } | ({} if result.risk is None else {"risk_": result.risk})

    def _get_penalty(self) -> Penalty:
        """Return the penalty of the fit."""
        return self._get_settings().penalty

    def _read_counts(self, sample: Problem) -> Problem:
        """Read weights that may or may not be counts in the way that gives wider intervals."""
        weights = sample.weights
        is_ambiguous = self.weight_type == "auto" and weights.are_counts
        has_counts = is_ambiguous and np.any(weights.values > 1.5 * sample.factors)
        return read_as_relative(1.0, sample) if has_counts else sample

    def _make_rows(self, X: Any, y: Any = None, sample_weight: Any = None, **rows: Any) -> Rows:
        """Check new rows, and add their raw predictions: a row of them for each of many targets."""
        design = self._design(X)
        weights = (
            None
            if sample_weight is None
            else check_weights(sample_weight, design.row_count, can_be_all_zero=True)
        )
        return Rows(design, self._predict_raw(design, **rows), weights, y)

    def _predict_raw(self, design: Design) -> Array:
        theta = np.concatenate([np.asarray(self.intercept_)[..., None], self.coef_], axis=-1)
        return design.predict(theta)

    def predict(self, X: ArrayLike) -> Array:
        """Predict with the linear model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, as float64.
        """
        check_is_fitted(self, "coef_")
        return self._predict_raw(self._design(X)).T

    def predict_interval(
        self,
        X: ArrayLike,
        *,
        confidence_level: float = 0.95,
        kind: str = "observation",
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Predict an interval for each row.

        It assumes no Gaussian noise: it follows skew, and a spread that varies with the
        prediction. Rows that the fit excluded play no part. Read more in :doc:`/new_rows`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        kind : {"observation", "mean"}, default="observation"
            Whether an interval is for the row's own y, or for the regression line.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' exposures or precisions, if the fit had such weights. None is their median.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper ends. They are lazy for a Dask collection.

        See Also
        --------
        sklearn_catoni.inference.predict_interval : The same for a pipeline or a search.
        """
        return compute_prediction_intervals(
            self, X, confidence_level, kind, sample_weight=sample_weight
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def iteration_advice(learning_rate: float | None) -> str:
    """Say what to change when a descent has not converged."""
    if learning_rate is None:
        return "Raise max_iter or tol, or lower alpha."
    return (
        "If it diverged, lower learning_rate. Otherwise raise max_iter, standardise X, or "
        'use learning_rate="auto".'
    )
