"""The rows of rare levels, which a model cannot predict from the other folds."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse
lazy import pandas as pd

from ._frames import LABEL_TYPES, wrap_frame
from ._solver.sources.sparse import make_design
from ._solver.sources.weights import Array, Weights

# With three folds, one level in 81 of this many observations is wholly in one fold.
MAX_RARE_COUNT = 5


def find_rare_levels(X: Any, weights: Weights) -> Array:
    """Mark the rows with a rare value in a dummy, a text or a categorical column."""
    counts = weights.observations.values
    if sparse.issparse(X):
        design = make_design(X)
        is_set = design.X != 0
        return is_set @ (design.is_binary & (counts @ is_set <= MAX_RARE_COUNT))
    is_rare = np.zeros(len(counts), bool)
    for values in _get_categorical_columns(X):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        in_rare_level = np.bincount(codes, counts)[codes] <= MAX_RARE_COUNT
        # A column of identifiers or of free text has no levels.
        is_rare |= in_rare_level & (in_rare_level.mean() < 0.5)
    return is_rare


def _get_categorical_columns(X: Any) -> list[Array]:
    if is_into_dataframe(X):
        columns = wrap_frame(X).iter_columns()
        arrays = [(each.to_numpy(), each.dtype) for each in columns if not each.dtype.is_nested()]
        return [
            values for values, dtype in arrays if dtype in LABEL_TYPES or _is_categorical(values)
        ]
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return [values for values in X.T if _is_categorical(values)]
    return []


def _is_categorical(values: Array) -> bool:
    """Test for text, or for a dummy."""
    if values.dtype.kind not in "biuf":
        return all(isinstance(value, str) for value in values)
    return bool(np.all((values == values.min()) | (values == values.max())))
