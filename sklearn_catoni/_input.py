"""The part of an estimator that reads X and y."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from ._categories import (
    Encoding,
    Factor,
    find_factor_positions,
    list_levels,
    look_up_codes,
    make_factor,
    refuse_false_labels,
)
from ._dask.collections import is_frame
from ._frames import read_columns
from ._solver.config import CONFIG
from ._solver.effects.levels import Layout
from ._solver.optimize.penalty import Penalty
from ._solver.sources.design import Design
from ._solver.sources.sparse import make_design
from ._solver.sources.weights import Array
from ._validation import (
    X_FORMAT,
    canonical,
    check_features,
    check_magnitudes,
    check_weights,
    is_dask,
    refuse_ambiguous,
    refuse_dask,
    refuse_underflow,
)


class InputMixin:
    """Checks the data, encodes its categorical columns, and labels the features that result."""

    categorical_features: Any
    fit_intercept: bool
    weight_type: str
    n_features_in_: int
    # The fields of each `Factor`, as a dict.
    _factors: Sequence[dict[str, Any]] = ()

    @property
    def _encoding(self) -> Encoding:
        return Encoding([Factor(**fields) for fields in self._factors], self.n_features_in_)

    def _get_planned_penalty(self) -> Penalty:
        """Return a penalty of the kind that the fit will have, with a factor for each column."""
        raise NotImplementedError

    def _read_arrays(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True, multi_output: bool = False
    ) -> tuple[Any, Array]:
        refuse_dask(X=X)
        refuse_ambiguous(y=y)
        positions = find_factor_positions(X, self.categorical_features) if reset else []
        options = {"y_numeric": True, "ensure_all_finite": False, "multi_output": multi_output}
        if reset:
            self._factors = []
        if positions or self._factors:
            self._check_table(X, y, reset)
            weights = check_weights(sample_weight, len(X), self.weight_type)
            X = (
                self._fit_encoding(X, positions, weights)
                if reset
                else self._encoding.encode_table(X)
            )
            X, y = check_X_y(X, y, **options, **X_FORMAT)
        else:
            refuse_ambiguous(X=X)
            X, y = validate_data(self, X, y, reset=reset, **options, **X_FORMAT)
            self._check_factors(X.shape[1])
            X = canonical(X)
            check_features(X, getattr(self, "feature_names_in_", None))
            refuse_underflow(X=X)
        if y.dtype != np.float64 or sparse.issparse(y):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        check_magnitudes(y=y)
        refuse_underflow(y=y)
        return X, y

    def _check_table(self, X: Any, y: Any = "no_validation", reset: bool = False) -> None:
        """Check the shape and the names of a table that has categorical columns."""
        refuse_dask(X=X)
        shape = X.shape if hasattr(X, "shape") else np.shape(X)
        if len(shape) != 2 or not shape[0] or sparse.issparse(X):
            raise ValueError(
                "With categorical columns, X must be a DataFrame or a dense array with two axes "
                f"and at least 1 sample; got {type(X).__name__} of shape {shape}."
            )
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        self._check_factors(shape[1])

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Check the number and the names of a Dask collection's columns."""
        if not is_dask(X) or getattr(X, "ndim", 0) != 2 or not X.shape[1] > 0:
            raise ValueError(
                "With Dask input, X must be a Dask DataFrame, or a Dask array with two axes and "
                "a known number of columns."
            )
        empty = X._meta if is_frame(X) else np.empty((0, X.shape[1]))
        validate_data(self, empty, reset=reset, skip_check_array=True)

    def _check_factors(self, n_columns: int) -> None:
        factors = getattr(self, "penalty_factor", None)
        if factors is not None and len(factors) != n_columns:
            raise ValueError(
                f"penalty_factor has {len(factors)} entries, but X has {n_columns} columns."
            )

    def _design(self, X: Any) -> Design:
        if self._factors:
            self._check_table(X)
            return self._encoding.make_design(X)
        refuse_ambiguous(X=X)
        X = validate_data(self, X, reset=False, ensure_all_finite=False, **X_FORMAT)
        if not get_config()["assume_finite"]:
            check_features(X, getattr(self, "feature_names_in_", None))
        return make_design(X)

    def _fit_encoding(self, X: Any, positions: list[int], weights: Array) -> Any:
        """Find the levels of the columns at some positions, and return the coded matrix."""
        columns, factors, codes = read_columns(X), [], []
        for position in positions:
            column = columns[position]
            levels = list_levels(column)
            own = look_up_codes(column, levels)
            if column.is_text and isinstance(self.categorical_features, str):
                refuse_false_labels(column, levels, np.bincount(own, minlength=len(levels)))
            totals = np.bincount(own, weights, len(levels))
            factors.append(make_factor(position, levels, totals, column.is_ordered))
            codes.append(np.where(totals > 0, np.cumsum(totals > 0), 0)[own] - 1)
        self._store_factors(factors)
        return self._encoding.encode(columns, codes, is_training=True)

    def _store_factors(self, factors: Sequence[Factor]) -> None:
        """Drop the base levels, except where a penalty or the lack of an intercept needs them."""
        penalty = self._get_planned_penalty()
        largest = max(factors, key=lambda factor: len(factor.levels), default=None)
        is_absorbed = largest is not None and len(largest.levels) > CONFIG.max_explicit_levels
        constant = (
            None if self.fit_intercept or not factors else largest if is_absorbed else factors[0]
        )
        self._factors = [
            factor._replace(
                drops_base=factor is not constant
                and not penalty.shrinks(np.array([factor.position]))
            )._asdict()
            for factor in factors
        ]
        if factors and not sum(self._encoding.widths):
            self._factors[0]["drops_base"] = False  # A design needs a column, even a constant one.

    def _get_layout(self) -> Layout | None:
        """Describe the factors that have so many levels that they are fixed effects, if any."""
        encoding = self._encoding
        counts = [len(factor.levels) for factor in encoding.factors]
        if max(counts, default=0) <= CONFIG.max_explicit_levels:
            return None
        absorbed = [each for each in encoding.factors if len(each.levels) > CONFIG.max_joint_levels]
        absorbed.sort(key=lambda factor: -len(factor.levels))
        positions, bases = zip(
            *((each.position, each.drops_base) for each in absorbed), strict=True
        )
        return (
            Layout(encoding.widths, positions, bases)
            if self._get_planned_penalty().is_none
            else None
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the label of each coefficient.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns. None is those of the fit, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        ndarray of str objects
            The names of the numeric columns, and ``column_level`` for each level with a dummy.
        """
        check_is_fitted(self, "n_features_in_")
        names = self._get_column_names()
        if input_features is not None:
            given = list(np.asarray(input_features, object))
            if len(given) != len(names) or (hasattr(self, "feature_names_in_") and given != names):
                raise ValueError(f"input_features must be the {len(names)} columns of the fit.")
            names = given
        return np.array(self._encoding.name_features(names), object)

    def _label_factors(self, names: Sequence[str]) -> dict[str, tuple[list[str | None], int]]:
        """Return the labels of each factor's levels, with None for a dropped one, and its base."""
        encoding, labelled = self._encoding, {}
        features = encoding.name_features(names)
        for factor in encoding.factors:
            labels = features[encoding.get_features(factor)]
            labels[factor.base : factor.base] = [None] * factor.drops_base
            labelled[names[factor.position]] = labels, factor.base
        return labelled

    def _get_column_names(self) -> list[str]:
        default = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default))
