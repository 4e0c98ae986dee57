"""Checks of data, whose errors name the cause."""

import datetime
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite, check_array
lazy import pandas as pd

from ._frames import get_non_numeric_columns, is_frame_or_series, split_columns
from ._parameters import check_parameters, refuse
from ._solver.covariance.clusters import BAD_LABELS
from ._solver.sources.sparse import make_design
from ._solver.sources.weights import ALL_ZERO, Array, Weights, WeightSummary

# The solver converts one block of rows at a time, so none of these needs a copy of X.
X_FORMAT: dict[str, Any] = {
    "accept_sparse": ["csr", "csc"],
    "dtype": [np.dtype(code).type for code in "dfqlihbQLIHB?"],
}

LARGEST = 1e100
# The square of a smaller number underflows.
SMALLEST = 1e-150
# A column of objects is judged by this many of its first values, since some may be missing.
N_GLANCED = 20
TIME_TYPES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def check_factors(penalty_factor: Any) -> tuple[float, ...] | None:
    """Return the factors on the columns' penalties, if there are any."""
    if penalty_factor is None:
        return None
    if np.ndim(penalty_factor) != 1:
        refuse("penalty_factor", penalty_factor, "one number for each column", (None,))
    factors = check_vector(penalty_factor, "penalty_factor")
    if factors.min() < 0:
        raise ValueError(f"penalty_factor must not be negative; entry {factors.argmin()} is.")
    return tuple(factors.tolist())


def is_dask(*arguments: Any) -> bool:
    """Test whether any argument is a Dask collection, without importing Dask."""
    return any(type(each).__module__.startswith("dask") for each in arguments)


def refuse_dask(**arguments: Any) -> None:
    """Refuse Dask collections, which numpy would silently load whole."""
    for name, values in arguments.items():
        if is_dask(values):
            raise ValueError(
                f"{name} is a Dask collection, which cannot be used here without loading it "
                f"whole. If it fits in memory, pass {name}.compute(). Otherwise pass a sample, or "
                "use CatoniRegressor, CatoniTweedieRegressor or catoni_mean, which take Dask input."
            )


def refuse_ambiguous(**arrays: Any) -> None:
    """Refuse text, dates and masked entries, which could turn into arbitrary numbers."""
    refuse_dask(**arrays)
    for name, values in arrays.items():
        if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries: drop or impute those missing values.")
        for column, kinds in _find_value_types(values):
            where = name if column is None else f"Column {column!r} of {name}"
            if any(issubclass(kind, (*TIME_TYPES, pd.Period)) for kind in kinds):
                raise ValueError(
                    f"{where} holds dates or durations, which have no one unit. "
                    "Convert them to numbers, such as days."
                )
            if any(issubclass(kind, str | bytes) for kind in kinds):
                raise ValueError(
                    f"{where} holds text. Encode it, or name it in categorical_features."
                )


def _find_value_types(values: Any) -> Iterator[tuple[Any, set[type]]]:
    """Yield the name and the types of each column that is not numeric, or those of an array."""
    if is_frame_or_series(values):
        heads = get_non_numeric_columns(values, N_GLANCED)
    elif isinstance(values, list | tuple):
        heads = [(None, np.array(values[:N_GLANCED], dtype=object))]
    elif hasattr(values, "__array__") and hasattr(values, "__getitem__") and np.ndim(values):
        heads = [(None, np.asarray(values[:N_GLANCED]))]
    else:
        heads = []
    for column, head in heads:
        if head.dtype.kind not in "biuf":
            yield column, {head.dtype.type} if head.dtype != object else set(map(type, head.flat))


def check_magnitudes(**arrays: Any) -> None:
    """Refuse NaN, infinity and values whose squares would overflow, in one pass."""
    for name, array in arrays.items():
        values = np.atleast_2d(array.data if sparse.issparse(array) else array)
        if values.dtype != np.float64:
            _refuse_non_finite(values, name)
        elif not np.einsum("ij,ij->", values, values) <= LARGEST**2:
            _refuse_non_finite(values, name)
            raise ValueError(
                f"{name} has values beyond about {LARGEST:g}. Do they mark missing data?"
            )


def check_features(X: Any, names: Any) -> None:
    """Check the magnitudes of X. If its columns have `names`, an error names the one at fault."""
    try:
        check_magnitudes(X=X)
    except ValueError:
        for name, column in zip(names, X.T, strict=True) if names is not None else ():
            check_magnitudes(**{f"column {name!r} of X": column})
        raise


def refuse_underflow(**arrays: Any) -> None:
    """Refuse a column whose values are all so small that the fit would take them for zeros."""
    for name, array in arrays.items():
        design = make_design(array[:, None] if array.ndim == 1 else array)
        # An ordinary value in one of the first rows clears a column.
        first_rows = np.abs(design.take(slice(0, N_GLANCED)))
        if array.dtype != np.float64 or np.all(first_rows.max(axis=0) > SMALLEST):
            continue
        ones = np.ones(design.row_count)
        totals = design.sum_entries(lambda x, _: np.abs(x), ones, ones)
        if len(columns := np.flatnonzero((totals > 0) & (totals < SMALLEST))):
            where = name if array.ndim == 1 else f"Column {columns[0]} of {name}"
            raise ValueError(f"{where} has only values below {SMALLEST:g}. Change its unit.")


def _refuse_non_finite(values: Array, name: str) -> None:
    # Under assume_finite, scikit-learn's check passes anything, and the fit would be NaN.
    with config_context(assume_finite=False), np.errstate(all="ignore"):
        assert_all_finite(values, input_name=name)


def check_vector(values: Any, name: str, n_rows: int | None = None) -> Array:
    """Return finite float64 values, one for each row."""
    refuse_ambiguous(**{name: values})
    options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": name}
    values = check_array(values, dtype=np.float64, **options)
    _refuse_non_finite(values, name)
    if values.shape[1:] == (1,) and name != "sample_weight":
        values = values[:, 0]
    if values.ndim != 1 or len(values) != (n_rows or len(values)):
        wanted = f"({n_rows or 'n_samples'},)"
        raise ValueError(f"{name} must have shape {wanted}; got {values.shape}.")
    return values


def check_weights(
    sample_weight: Any, n_rows: int, weight_type: str = "auto", can_be_all_zero: bool = False
) -> Array:
    """Return a weight for each row, given None, one number for all rows, or one for each."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    values = check_vector(sample_weight, "sample_weight", n_rows)
    if values.min() < 0:
        raise ValueError(f"sample_weight must not be negative; row {values.argmin()} is.")
    if not (can_be_all_zero or values.any()):
        raise ValueError(ALL_ZERO)
    if weight_type == "frequency" and len(broken := np.flatnonzero(values != np.rint(values))):
        raise ValueError(
            f'With weight_type="frequency", sample_weight must hold whole numbers; '
            f"row {broken[0]} has {values[broken[0]]}."
        )
    return values


def read_weights(sample_weight: Any, y: Array, weight_type: str = "relative") -> Weights:
    """Check the weights of the rows of y, and read them as counts or as relative weights."""
    if sample_weight is None:
        return Weights.make_equal(len(y))
    values = check_weights(sample_weight, len(y), weight_type)
    return Weights.from_unit(
        values, WeightSummary.measure(values).choose_unit(weight_type, y[values > 0])
    )


def check_lags(lags: Any, groups: Any, n_rows: int) -> None:
    """Check the lags of so many rows with weight."""
    check_parameters(lags=lags)
    if isinstance(lags, Integral) and int(lags) >= n_rows:
        raise ValueError(f"lags must be less than the {n_rows} rows; got {lags}.")
    if groups is not None and lags is not None:
        raise ValueError("Pass groups or lags, not both. A panel can be clustered both ways.")


def read_labels(groups: Any, present: Array) -> pd.DataFrame:
    """Return one or two columns of labels, for the `present` rows: those that have weight."""
    refuse_dask(groups=groups)
    shape = np.shape(groups)
    if shape not in [(len(present), *width) for width in ((), (1,), (2,))]:
        wanted = f"({len(present)},) or ({len(present)}, 2)"
        raise ValueError(f"groups must have shape {wanted}; got {shape}.")
    labels = pd.DataFrame(dict(enumerate(split_columns(groups)))).loc[present]
    if labels.isna().any(axis=None):
        raise ValueError(BAD_LABELS)
    return labels


def read_cluster_codes(groups: Any, present: Array) -> list[Array]:
    """Return codes from 0 for each column of labels."""
    columns = () if groups is None else read_labels(groups, present).items()
    return [pd.factorize(labels.to_numpy())[0] for _, labels in columns]


def canonical(X: Any) -> Any:
    """Merge a sparse matrix's repeated entries, in a copy; scipy would do it in place."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
