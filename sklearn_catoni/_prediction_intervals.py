"""`predict_interval` of any linear or log-link estimator, from its stored profile."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._dask.collections import align_collections, count_rows, map_rows
from ._parameters import check_parameters
from ._solver.config import CONFIG
from ._solver.profile.profile import Profile
from ._solver.sources.weights import Array
from ._validation import is_dask
from ._warnings import warn


def load_profiles(model: Any) -> list[Profile]:
    """Return the profile of each of a fitted model's targets."""
    check_is_fitted(model, "coef_")
    records = [model._profile] if model.coef_.ndim == 1 else model._profile
    if records[0] is None:
        raise ValueError(
            f"This {type(model).__name__} was fitted by a release before 0.7.0, which kept no "
            "summary of the training rows. It needs a refit."
        )
    return list(map(Profile.decode, records))


def compute_prediction_intervals(
    model: Any, X: Any, confidence_level: float, kind: str, **rows: Any
) -> Any:
    """Return the intervals. `rows` holds the rows' weights and any offset."""
    check_parameters(confidence_level=confidence_level, kind=kind)
    for profile in load_profiles(model):
        _check_profile(model, profile, kind)
    if not is_dask(X, *rows.values()):
        return _compute_in_memory(model, confidence_level, kind, {"X": X} | rows)
    if model.coef_.ndim > 1:
        raise ValueError("With Dask input, predict_interval needs a model of one target.")
    model._check_columns(X, reset=False)
    compute = partial(_compute_partition, model._copy_without_rows(), confidence_level, kind)
    return map_rows(compute, align_collections({"X": X} | rows), column_count=2)


def _check_profile(model: Any, profile: Profile, kind: str) -> None:
    if profile.bands is None:
        raise ValueError(
            "The fit leaves no residuals to judge its errors by. predict_interval needs more rows "
            "than parameters, or a stronger penalty."
        )
    if kind == "mean" and profile.line_errors is None:
        raise ValueError(
            f'kind="mean" needs a fit that has a summary, to at most {CONFIG.min_gram_columns} '
            "columns and without an l1 option or positive=True. For more columns, "
            "inference.contrast gives the interval of a mean prediction."
        )
    if kind == "mean" and model._get_penalty().l2:
        warn('With an l2 penalty, the intervals of kind="mean" cover the shrunken line.')


def _compute_in_memory(
    model: Any, confidence_level: float, kind: str, arguments: dict[str, Any]
) -> Array:
    rows = model._make_rows(**arguments)
    predict = (
        Profile.predict_mean_interval if kind == "mean" else Profile.predict_observation_interval
    )
    pairs = zip(load_profiles(model), np.atleast_2d(rows.eta), strict=True)
    ends = [predict(profile, rows._replace(eta=eta), confidence_level) for profile, eta in pairs]
    return ends[0] if model.coef_.ndim == 1 else np.stack(ends, axis=1)


def _compute_partition(
    model: Any, confidence_level: float, kind: str, partition: dict[str, Any]
) -> Array:
    if count_rows(partition):
        return _compute_in_memory(model, confidence_level, kind, partition)
    return np.empty((0, 2))
