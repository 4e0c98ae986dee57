"""What the estimators with a log link share: their family, offsets and predictions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.metrics import d2_tweedie_score

from ._base import LinearRegressor
from ._dask.regressor import RegressorOnPartitions
from ._prediction_intervals import compute_prediction_intervals
from ._solver.families import TargetMeans, Tweedie
from ._solver.pipeline import FitResult
from ._solver.sources.design import Design
from ._solver.sources.problem import Problem, make_problem
from ._solver.sources.weights import Array, Weights
from ._validation import check_vector, is_dask
from ._warnings import list_some, warn

# The exponential of a larger number would overflow.
LARGEST_LOG = 709.0


class LogLinkRegressor(LinearRegressor):
    """Base class of the estimators that fit ``exp(X @ coef_ + intercept_ + offset)``."""

    power: float
    # Models that were stored before 0.6.0 do not record it.
    _has_offset = False

    def _set_up(self, X: Any, y: Array, weights: Weights, offset: Any = None) -> Problem:
        check_target(self.power, y, weights.values > 0)
        offset = read_offset(offset, len(y))
        family = self._make_family(TargetMeans.measure(y, offset, weights))
        return make_problem(
            X, y, weights, self.fit_intercept, family, offset, bool(self._get_layout())
        )

    def _make_family(self, means: TargetMeans) -> Tweedie:
        return Tweedie(self.power, means)

    def _warn_of_separation(self, result: FitResult) -> None:
        if (separation := result.separation) is not None:
            names = self.get_feature_names_out()[separation.columns].tolist()
            warn(
                f"y is zero in all {separation.row_count:,} rows of a level marked by "
                f"{list_some(names)}, so the data gives it no relativity. Merge it with another "
                "level, or set an l2_penalty."
            )

    def _warn_of_missing_offset(self, offset: Any) -> None:
        if self._has_offset and offset is None:
            warn(
                "The model was fitted with an offset, but got none here, so it predicts the rate "
                "at offset=0. Pass the rows' offset, or zeros if that rate is intended. "
                "cross_val_predict cannot pass it: fit y / exposure with sample_weight=exposure."
            )

    def _copy_without_rows(self) -> Any:
        model = super()._copy_without_rows()
        model._has_offset = False  # The client has warned, so the workers need not.
        return model

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Array:
        """Predict the mean.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to predict for.
        offset : array-like of shape (n_samples,), default=None
            A known term of the log of the mean. None is zero, with a warning if the fit had one.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, as float64. They are lazy for a Dask collection.
        """
        self._warn_of_missing_offset(offset)
        if isinstance(self, RegressorOnPartitions) and is_dask(X, offset):
            return self._predict_lazily(X, offset=offset)
        check_is_fitted(self, "coef_")
        return exponentiate(self._predict_raw(self._design(X), offset))

    def _predict_raw(self, design: Design, offset: Any = None) -> Array:
        return super()._predict_raw(design) + read_offset(offset, design.row_count)

    def predict_interval(
        self,
        X: ArrayLike,
        *,
        confidence_level: float = 0.95,
        kind: str = "observation",
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Array:
        """Predict an interval for each row, which is never negative.

        Parameters
        ----------
        X, confidence_level, kind, sample_weight
            As in :meth:`CatoniRegressor.predict_interval`.
        offset : array-like of shape (n_samples,), default=None
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. They are lazy for a Dask collection.
        """
        self._warn_of_missing_offset(offset)
        return compute_prediction_intervals(
            self, X, confidence_level, kind, sample_weight=sample_weight, offset=offset
        )

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return D², the share of the deviance that is explained, as scikit-learn's GLMs do.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            As in :meth:`fit`.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is no better than a constant.
        """
        if isinstance(self, RegressorOnPartitions) and is_dask(X, y, sample_weight, offset):
            self._warn_of_missing_offset(offset)
            return self._score_partitions(X, y, sample_weight, offset=offset)
        predictions = self.predict(X, offset)
        return d2_tweedie_score(y, predictions, sample_weight=sample_weight, power=self.power)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def exponentiate(logs: Any) -> Any:
    """Return the exponentials, without overflow."""
    return np.exp(logs.clip(-LARGEST_LOG, LARGEST_LOG))


def read_offset(offset: ArrayLike | None, n_rows: int) -> Array:
    """Return the offset of each row, which is zero for None."""
    return np.zeros(n_rows) if offset is None else check_vector(offset, "offset", n_rows)


def check_target(power: float, y: Array, present: Array) -> None:
    """Refuse values that the family cannot have, in the rows that have weight."""
    if (negative := present & (y < 0)).any():
        raise ValueError(
            f"y is negative in row {negative.argmax()}, and a log link needs y >= 0. For a target "
            "of either sign, such as claims net of recoveries, use CatoniRegressor."
        )
    if power == 2 and (zero := present & (y == 0)).any():
        raise ValueError(
            f"y is zero in row {zero.argmax()}, and power=2 needs y > 0. For amounts with "
            "zeros, use a power between 1 and 2, such as 1.5; for counts, power=1."
        )
