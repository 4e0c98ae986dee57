"""The columns of pandas, polars and pyarrow data, read through narwhals."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pandas_dataframe
lazy import pandas as pd

from ._solver.sources.weights import Array

LABEL_TYPES = nw.String, nw.Categorical, nw.Enum


class Column(NamedTuple):
    """A column of a table. `categories` are those that its type declares, in their order."""

    name: Any
    values: Any
    is_text: bool = False
    categories: list[Any] | None = None
    is_ordered: bool = False

    def factorize(self) -> tuple[Array, Any]:
        """Return codes, which are -1 where a value is missing, and the values that they index."""
        if isinstance(getattr(self.values, "dtype", None), pd.CategoricalDtype):
            return self.values.cat.codes.to_numpy(), self.values.cat.categories
        is_foreign = is_into_series(self.values) and not isinstance(self.values, pd.Series)
        values = (
            nw.from_native(self.values, series_only=True).to_numpy() if is_foreign else self.values
        )
        codes, distinct = pd.factorize(values)
        return codes, pd.Index(distinct, tupleize_cols=False).infer_objects()


def find_label_columns(values: Any) -> list[int]:
    """Return the positions of a frame's categorical, enum and string columns."""
    dtypes = wrap_frame(values).schema.dtypes() if is_into_dataframe(values) else []
    return [position for position, dtype in enumerate(dtypes) if dtype in LABEL_TYPES]


def read_columns(values: Any) -> list[Column]:
    """Return the columns of a frame, or those of a matrix."""
    if not is_into_dataframe(values):
        matrix = values if isinstance(values, np.ndarray) else np.array(values, object)
        return [Column(position, column) for position, column in enumerate(matrix.T)]
    columns = []
    for name, series in zip(
        get_column_names(values) or [], wrap_frame(values).iter_columns(), strict=True
    ):
        is_arrow = isinstance(getattr(series.to_native(), "dtype", None), pd.ArrowDtype)
        if is_arrow and series.dtype == nw.Categorical:
            series = nw.from_native(series.to_arrow().to_pandas(), series_only=True)
        native, is_ordered = series.to_native(), nw.is_ordered_categorical(series)
        categories = None
        if isinstance(native, pd.Series) and isinstance(native.dtype, pd.CategoricalDtype):
            categories = native.cat.categories.tolist()
        elif is_ordered:
            categories = series.cat.get_categories().to_list()
        columns.append(Column(name, native, series.dtype == nw.String, categories, is_ordered))
    return columns


def is_frame_or_series(values: Any) -> bool:
    """Test whether narwhals can read the values."""
    return is_into_dataframe(values) or is_into_series(values)


def get_column_names(values: Any) -> list[Any] | None:
    """Return the names of a frame's columns, or None for anything else."""
    if is_pandas_dataframe(values):
        return list(values.columns)  # Narwhals refuses the duplicate names that pandas allows.
    return nw.from_native(values).columns if is_into_dataframe(values) else None


def get_non_numeric_columns(values: Any, row_count: int) -> list[tuple[Any, Array]]:
    """Return the name and the first values of each such column. A series has the name None."""
    if is_into_series(values):
        series = nw.from_native(values, series_only=True)
        return [] if series.dtype.is_numeric() else [(None, series.head(row_count).to_numpy())]
    names, frame = get_column_names(values), wrap_frame(values)
    return [
        (name, frame[key].head(row_count).to_numpy())
        for name, (key, dtype) in zip(names or [], frame.schema.items(), strict=True)
        if not dtype.is_numeric()
    ]


def split_columns(values: Any) -> list[Array]:
    """Return the columns of a frame, each in its own dtype, or those of a vector or a matrix."""
    if is_into_dataframe(values):
        return [column.to_numpy() for column in wrap_frame(values).iter_columns()]
    return list(np.atleast_2d(np.asarray(values).T))


def wrap_frame(frame: Any) -> Any:
    """Return a narwhals frame, whose columns keep their order but may lose their names."""
    if is_pandas_dataframe(frame):
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    return nw.from_native(frame, eager_only=True)
