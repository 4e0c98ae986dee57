"""Checking one partition of the user's data, as is done for data in memory."""

from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
from sklearn.utils import check_array
lazy import pandas as pd

from .._solver.sources.reader import Block
from .._solver.sources.weights import Array
from .._validation import (
    X_FORMAT,
    canonical,
    check_magnitudes,
    check_vector,
    check_weights,
    read_labels,
    refuse_ambiguous,
)

# Raises an error if y is out of range in a mask of rows.
TargetCheck = Callable[[Array, Array], None]


def read_block(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    *,
    is_first: bool,
    weight_type: str,
    read_features: Callable[[Any], Any],
    check_target: TargetCheck | None = None,
) -> Block:
    """Convert a regression's rows. The checks that take time are only made if it `is_first`."""
    X = read_features(X)
    y = check_vector(y, "y")
    weights = _read_weights(sample_weight, len(y), weight_type)
    present = np.ones(len(y), bool) if weights is None else weights > 0
    if is_first:
        check_magnitudes(X=X, y=y)
        if check_target is not None:
            check_target(y, present)
    offset = None if offset is None else check_vector(offset, "offset", len(y))
    return Block(X, y, weights, offset, None if groups is None else _make_keys(groups, present))


def read_numbers(X: Any) -> Any:
    """Convert features that have no categorical columns."""
    refuse_ambiguous(X=X)
    return canonical(check_array(X, ensure_all_finite=False, **X_FORMAT))


def read_values(
    x: Any, sample_weight: Any, *, is_first: bool, column: tuple[int, ...] | None, weight_type: str
) -> Block:
    """Convert one `column` of a sample, or else all its entries, to rows without features."""
    refuse_ambiguous(x=x)
    x = check_array(x, ensure_2d=False, allow_nd=True, dtype=np.float64, input_name="x")
    if is_first:
        check_magnitudes(x=np.ravel(x))
    y = np.ravel(x) if column is None else x[(slice(None), *column)]
    if column is None and np.ndim(sample_weight) > 1:
        sample_weight = np.ravel(sample_weight)
    return Block(np.empty((len(y), 0)), y, _read_weights(sample_weight, len(y), weight_type))


def _read_weights(sample_weight: Any, row_count: int, weight_type: str) -> Array | None:
    if sample_weight is None:
        return None
    return check_weights(sample_weight, row_count, weight_type, can_be_all_zero=True)


def _make_keys(groups: Any, present: Array) -> Array:
    """Hash each column of labels, and of two their pairs: no partition knows the others' labels."""
    hashes = read_labels(groups, present).apply(_hash_labels)
    if hashes.shape[1] == 2:
        hashes["pair"] = pd.util.hash_pandas_object(hashes, index=False)
    keys = np.zeros((len(present), hashes.shape[1]), np.uint64)
    keys[present] = hashes
    return keys


def _hash_labels(labels: pd.Series) -> Array:
    """Hash labels by value. A merge or a cast can give each partition a dtype of its own."""
    codes, distinct = pd.factorize(labels)
    texts = np.array([_format_label(label) for label in distinct.tolist()], dtype=object)
    return pd.util.hash_array(texts, categorize=False)[codes]


def _format_label(label: Any) -> str:
    """Return the same text for a label in any dtype, such as 7, 7.0, Decimal(7) and "7"."""
    if isinstance(label, Number) and label % 1 == 0:  # type: ignore[operator]
        return str(int(label))  # type: ignore[call-overload]
    return str(label)
