"""The table of `inference.rating_table`."""

from typing import Any

import numpy as np
import pandas as pd

from ._frames import read_columns
from ._inference import RegressorWithIntervals
from ._log_link import LogLinkRegressor
from ._tables import (
    FactorLabels,
    Table,
    add_report,
    compare_levels,
    estimate_named_errors,
    feature_names,
    linear_quantities,
    make_table,
    select_coefficients,
)
from ._validation import check_vector, check_weights

LOG_LINK_COLUMNS = {
    "coef": "relativity",
    "lower": "relativity_lower",
    "upper": "relativity_upper",
    "coef_": "relativity_",
}


def make_rating_table(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    confidence_level: float,
    groups: Any,
    lags: Any,
    **rows: Any,
) -> Table:
    """Tabulate the levels of a fitted model. `rows` holds any offset."""
    if not model._factors or model.coef_.ndim > 1:
        raise ValueError(
            "rating_table needs a model of one target that was fitted to categorical columns, and "
            "not to their dummies. See categorical_features."
        )
    factors = model._label_factors(model._get_column_names())
    table = _tabulate_experience(model, X, y, sample_weight, list(factors), **rows)
    coefficients = dict(zip(feature_names(model), model.coef_, strict=True)) | {None: 0.0}
    own = [
        coefficients[label] - coefficients[labels[base]]
        for labels, base in factors.values()
        for label in labels
    ]
    table = table.assign(coef=own, lower=np.nan, upper=np.nan, coef_=own)
    if isinstance(model, RegressorWithIntervals) and model._get_penalty().is_none:
        analysis = model._analyse(X, y, sample_weight, groups, lags, **rows)
        table = _add_intervals(table, analysis, feature_names(model), factors, confidence_level)
    if isinstance(model, LogLinkRegressor):
        with np.errstate(over="ignore"):
            table[list(LOG_LINK_COLUMNS)] = np.exp(table[list(LOG_LINK_COLUMNS)])
        return table.rename(columns=LOG_LINK_COLUMNS)
    return table


def _tabulate_experience(
    model: Any, X: Any, y: Any, sample_weight: Any, names: list[str], **rows: Any
) -> Table:
    predictions, encoding = model.predict(X, **rows), model._encoding
    weights = check_weights(sample_weight, len(predictions))
    values = {
        "weight": weights,
        "actual": weights * check_vector(y, "y", len(predictions)),
        "predicted": weights * predictions,
    }
    tables = []
    for factor, codes in zip(encoding.factors, encoding.find_codes(read_columns(X)), strict=True):
        size, levels = len(factor.levels), pd.Index(factor.levels, object, tupleize_cols=False)
        totals = {name: np.bincount(codes + 1, each, size + 1)[1:] for name, each in values.items()}
        tables.append(pd.DataFrame(totals, levels))
    return Table(pd.concat(tables, keys=names, names=["factor", "level"]))


def _add_intervals(
    table: Table, analysis: Any, features: list[str], factors: FactorLabels, confidence_level: float
) -> Table:
    """Fill in the estimates and the intervals of all factors but fixed effects."""
    coefficients, names = select_coefficients(analysis, features)
    explicit = [name for name in factors if name not in analysis.report.get("fixed_effects", ())]
    if not explicit:
        return table
    functions = (
        np.vstack([compare_levels(*factors[name], names) for name in explicit]) @ coefficients
    )
    labels = [str(label) for name in explicit for label in factors[name][0]]
    errors = estimate_named_errors(analysis, functions, labels)
    quantities = linear_quantities(analysis, functions)
    estimates = make_table(quantities, errors, confidence_level, labels, "coef")
    columns, is_explicit = ["coef", "lower", "upper"], table.index.isin(explicit, level="factor")
    table.loc[is_explicit, columns] = estimates[columns].to_numpy()
    table = add_report(table, analysis, errors)
    table.attrs.pop("fixed_effects", None)  # Their levels are listed here.
    return table
