"""A model of several targets, as the stack of the models of each."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
lazy import pandas as pd

from ._frames import get_column_names
from ._solver.sources.weights import Array
from ._validation import check_weights, refuse_ambiguous
lazy from ._tables import Table

# The fitted attributes that differ between targets. The targets run along the first axis, along
# the last one, or along a list.
FIRST_AXIS = ("coef_", "intercept_", "alpha_", "scale_", "risk_", "n_iter_")
LAST_AXIS = ("weights_", "outliers_")
LISTED = ("_checksums", "_score_rungs", "_exclusion_errors", "_profile")


def stack(fits: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Join the fitted attributes of each target."""
    stacked: dict[str, Any] = {name: [fit[name] for fit in fits] for name in LISTED}
    stacked |= {name: np.array([fit[name] for fit in fits]) for name in FIRST_AXIS}
    return stacked | {name: np.column_stack([fit[name] for fit in fits]) for name in LAST_AXIS}


def single(model: Any, target: int) -> Any:
    """Return the model of one target, which shares its arrays."""
    view = copy(model)
    vars(view).update({name: getattr(model, name)[target] for name in FIRST_AXIS + LISTED})
    vars(view).update({name: getattr(model, name)[:, target] for name in LAST_AXIS})
    return view


def target_names(y: Any) -> list[Any]:
    """Return the names of y's columns, or else their numbers."""
    return get_column_names(y) or list(range(np.shape(y)[1]))


def fill_missing(y: Any) -> tuple[Any, Array | None]:
    """Replace NaN in a two-dimensional y by zero, and also return a mask of the other values."""
    refuse_ambiguous(y=y)
    if sparse.issparse(y) or np.asarray(y).ndim != 2:
        return y, None
    values = check_array(y, dtype=np.float64, ensure_all_finite=False, input_name="y")
    is_observed = ~np.isnan(values)
    if len(empty := np.flatnonzero(~is_observed.any(axis=0))):
        raise ValueError(f"Target {target_names(y)[empty[0]]!r} of y is NaN in every row.")
    return (values, None) if is_observed.all() else (np.where(is_observed, values, 0), is_observed)


def mask_weights(sample_weight: Any, is_observed: Array | None, target: int) -> Any:
    """Return the weights of one target, which are zero where it is missing."""
    if is_observed is None or is_observed[:, target].all():
        return sample_weight
    return check_weights(sample_weight, len(is_observed)) * is_observed[:, target]


def by_target(
    model: Any, y: Any, sample_weight: Any, tabulate: Callable[[Any, Any, Any], pd.DataFrame]
) -> pd.DataFrame:
    """Tabulate a model, its y and its weights; for several targets, one table below the other."""
    if model.coef_.ndim == 1:
        return tabulate(model, y, sample_weight)
    columns, is_observed = fill_missing(y)
    if np.shape(columns)[1:] != model.intercept_.shape:
        expected = f"(n_samples, {len(model.intercept_)})"
        raise ValueError(f"y must have shape {expected}, as in the fit; got {np.shape(columns)}.")
    tables = [
        tabulate(single(model, target), column, mask_weights(sample_weight, is_observed, target))
        for target, column in enumerate(columns.T)
    ]
    names = target_names(y)
    joined = Table(pd.concat(tables, keys=names, names=["target", None]))
    joined.attrs = {"by_target": {name: t.attrs for name, t in zip(names, tables, strict=True)}}
    return joined
