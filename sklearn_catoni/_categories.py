"""Categorical columns: finding them, their levels, and encoding a table."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
lazy import pandas as pd

from ._frames import Column, find_label_columns, get_column_names, read_columns
from ._parameters import refuse
from ._solver.sources.coded import Slot, UpdatedDesign, assemble_coded_matrix
from ._solver.sources.design import Design
from ._solver.sources.sparse import make_design
from ._solver.sources.weights import Array
from ._validation import check_magnitudes, check_vector, refuse_underflow
from ._warnings import list_some, warn

# Text is refused if this fraction of its rows are numbers or dates, or have a level of their own.
MAX_SUSPECT_FRACTION = 0.8
# Fewer rows than this may all differ by chance.
MIN_IDENTIFIER_ROWS = 10
NUMBER = r"[-+(]?[$€£]? ?[-+]?(\d[\d,. ]*|\.\d+)(e[-+]?\d+)? ?[%$€£)]?"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"\d{{1,4}}([-/.]\d\d?[-/.]|[- ]?{MONTH}[-, ]*)\d{{2,4}}.*"
    rf"|{MONTH} \d\d?,? \d{{4}}.*"
    r"|\d{4}-[01]\d"
)
UNSEEN = -1
UNSEEN_LEVELS = "has levels that the fit did not see"


class Factor(NamedTuple):
    """The categorical column at a `position` in X.

    Attributes
    ----------
    levels, fractions
        The values that had weight, with None for a missing one; and their fractions of the weight.
    base
        The index of the reference level.
    drops_base
        Whether that level has no dummy.
    """

    position: int
    levels: list[Any]
    fractions: Array
    base: int
    drops_base: bool = True

    @property
    def width(self) -> int:
        """The number of dummies."""
        return len(self.levels) - self.drops_base

    @property
    def has_dummy(self) -> Array:
        """A mask of the levels that have a dummy."""
        return (np.arange(len(self.levels)) != self.base) | (not self.drops_base)

    def make_slot(self, codes: Array) -> Slot:
        """Return the dummies of some codes. An `UNSEEN` level has none."""
        has_dummy = np.append(self.has_dummy, False)
        indices = (np.cumsum(has_dummy) - 1).clip(0).astype(np.int32)
        return Slot(has_dummy[codes], indices[codes], self.width)


def find_factor_positions(X: Any, categorical_features: Any) -> list[int]:
    """Return the positions of the categorical columns, as the parameter selects them."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return find_label_columns(X)
    if categorical_features is None:
        return []
    selection, names = np.asarray(categorical_features, object), get_column_names(X)
    column_count = len(names) if names else np.shape(X)[-1]
    if selection.ndim != 1:
        expected = "a list of names, of indices, or of a bool for each column"
        refuse("categorical_features", categorical_features, expected, ("from_dtype", None))
    if sparse.issparse(X) and len(selection):
        raise ValueError("categorical_features cannot select the columns of a sparse X.")
    if len(selection) == column_count and all(isinstance(v, bool | np.bool_) for v in selection):
        return np.flatnonzero(selection.astype(bool)).tolist()
    lookup = {name: position for position, name in enumerate(names or [])}
    positions = [lookup.get(each) if isinstance(each, str) else each for each in selection]
    for each, position in zip(selection, positions, strict=True):
        is_index = isinstance(position, Integral) and not isinstance(position, bool)
        if not (is_index and 0 <= position < column_count):  # type: ignore[operator]
            raise ValueError(f"categorical_features has {each!r}, which is no column of X.")
    return sorted(set(positions))  # type: ignore[arg-type]


def list_levels(column: Column) -> list[Any]:
    """Return the levels that a column declares, or else its sorted values; and then None."""
    if column.categories is not None:
        return [*column.categories, None]
    values = column.factorize()[1].tolist()
    return [*sorted(values, key=lambda value: (isinstance(value, str), value)), None]


def look_up_codes(column: Column, levels: list[Any]) -> Array:
    """Return each row's index in `levels`, or `UNSEEN`."""
    codes, values = column.factorize()
    has_missing = levels[-1] is None
    known = pd.Index(levels[: len(levels) - has_missing], tupleize_cols=False)
    return np.append(known.get_indexer(values), len(known) if has_missing else UNSEEN)[codes]


def make_factor(position: int, levels: list[Any], weights: Array, is_ordered: bool) -> Factor:
    """Keep the levels that have weight. The base is an ordered type's first, or the heaviest."""
    kept = np.flatnonzero(weights)
    base = 0 if is_ordered else int(weights[kept].argmax())
    return Factor(position, [levels[index] for index in kept], weights[kept] / weights.sum(), base)


def refuse_false_labels(column: Column, levels: list[Any], counts: Array) -> None:
    """Refuse text that is unlikely to be meant as categories, given each level's row count."""
    texts, counts = pd.Series(levels[:-1], dtype="str").str.strip(), counts[:-1]
    where, limit = f"Column {column.name!r} of X", MAX_SUSPECT_FRACTION * counts.sum()
    advice = 'If these are categories, convert it to a categorical type, as by astype("category").'
    for kind, pattern in ("dates", DATE), ("numbers", NUMBER):
        if counts @ (matches := texts.str.fullmatch(pattern, case=False).to_numpy()) > limit:
            raise ValueError(
                f"{where} holds text that reads as {kind}, such as {texts[matches].iloc[0]!r}. "
                f"Convert it to numbers. {advice}"
            )
    if counts.sum() >= MIN_IDENTIFIER_ROWS and len(texts) > limit:
        raise ValueError(
            f"{where} holds text with {len(texts):,} levels in {counts.sum():,} rows, as an "
            f"identifier does. Drop it. {advice}"
        )


class Encoding(NamedTuple):
    """The `factors` among a table's `column_count` columns."""

    factors: Sequence[Factor]
    column_count: int

    @property
    def widths(self) -> list[int]:
        """The number of features that each column makes."""
        widths = {factor.position: factor.width for factor in self.factors}
        return [widths.get(position, 1) for position in range(self.column_count)]

    def get_features(self, factor: Factor) -> slice:
        """Return the indices of a factor's dummies."""
        first = sum(self.widths[: factor.position])
        return slice(first, first + factor.width)

    def name_features(self, names: Sequence[Any]) -> list[Any]:
        """Label each dummy with the name of its column and its level, as `OneHotEncoder` does."""
        labels, taken = [[name] for name in names], set(names)
        for factor in self.factors:
            labels[factor.position] = own = []
            for level in np.fromiter(factor.levels, object)[factor.has_dummy]:
                label = f"{names[factor.position]}_{'nan' if level is None else level}"
                while label in taken:
                    label += "'"
                taken.add(label)
                own.append(label)
        return [label for own in labels for label in own]

    def find_codes(self, columns: Sequence[Column]) -> list[Array]:
        """Return the codes of each factor."""
        return [look_up_codes(columns[each.position], each.levels) for each in self.factors]

    def encode(
        self, columns: Sequence[Column], codes: Sequence[Array], is_training: bool = False
    ) -> sparse.csr_array:
        """Return the coded matrix of a table."""
        pairs = zip(self.factors, codes, strict=True)
        dummies = {factor.position: factor.make_slot(own) for factor, own in pairs}
        slots = [
            dummies.get(position) or Slot(_read_numbers(column, is_training))
            for position, column in enumerate(columns)
        ]
        return assemble_coded_matrix(slots, len(codes[0]))

    def encode_table(self, X: Any) -> sparse.csr_array:
        """Return the coded matrix of rows whose levels were all seen, or have no weight."""
        columns = read_columns(X)
        return self.encode(columns, self.find_codes(columns))

    def make_design(self, X: Any) -> Design:
        """Return the design of new rows. An unseen level gets the weighted mean of the others."""
        columns = read_columns(X)
        codes = self.find_codes(columns)
        design, are_unseen = make_design(self.encode(columns, codes)), np.array(codes) == UNSEEN
        if not are_unseen.any():
            return design
        updates = np.zeros((1 + len(codes), design.column_count))
        for factor, is_unseen, update in zip(self.factors, are_unseen, updates[1:], strict=True):
            update[self.get_features(factor)] = -factor.fractions[factor.has_dummy]
            if is_unseen.any():
                _warn_of_unseen_levels(columns[factor.position], is_unseen)
        indices = are_unseen * np.arange(1, len(updates))[:, None]
        return UpdatedDesign(design.X, design.centre, codes=indices, updates=updates)


def _read_numbers(column: Column, is_training: bool) -> Array:
    name = f"column {column.name!r} of X"
    values = check_vector(column.values, name)
    check_magnitudes(**{name: values})
    if is_training:
        refuse_underflow(**{name: values})
    return values


def _warn_of_unseen_levels(column: Column, is_unseen: Array) -> None:
    codes, values = column.factorize()
    levels = [*values.tolist(), None]
    unseen = [levels[code] for code in np.unique(codes[is_unseen])]
    warn(
        f"Column {column.name!r} of X {UNSEEN_LEVELS}, in {is_unseen.sum():,} "
        f"rows: {list_some(unseen)}. They get the weighted mean effect of the other levels."
    )
