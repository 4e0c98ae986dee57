"""Intervals, tests and comparisons for a fitted model, a pipeline or a search."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from ._inference import RegressorWithIntervals
from ._parameters import check_parameters
from ._pipelines import collect_offset, transform, unnest, unnest_linear_model
from ._rating import make_rating_table
from ._solver.sources.design import Design
from ._solver.sources.weights import Array
from ._tables import Analysis, Quantities, contrast_table, feature_names, wald_table
from ._validation import check_weights, refuse_dask

__all__ = ["contrast", "predict_interval", "rating_table", "summary", "wald_test"]


def summary(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    confidence_level: float = 0.95,
    groups: ArrayLike | None = None,
    lags: int | str | None = None,
) -> pd.DataFrame:
    """Tabulate the coefficients of a model's last step, with their intervals.

    The intervals take the earlier steps, and a search's choice, as fixed.

    Parameters
    ----------
    model : estimator
        A fitted regressor of this library that has a ``summary``, a pipeline that ends in
        one, or a search over either.
    X : array-like of shape (n_samples, n_features)
        The raw features that `model` was fitted to.
    y : array-like of shape (n_samples,)
        The target that it was fitted to.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that its last step was fitted with.
    offset : array-like of shape (n_samples,), default=None
        The offset that a :class:`~sklearn_catoni.CatoniTweedieRegressor` was fitted with.
    confidence_level : float, default=0.95
        The coverage of the intervals.
    groups : array-like of shape (n_samples,) or (n_samples, 2), default=None
        Labels of clusters, within which rows may be dependent.
    lags : int or "auto", default=None
        For rows in time order: how far apart they may be dependent.

    Returns
    -------
    DataFrame
        The table of :meth:`CatoniRegressor.summary <sklearn_catoni.CatoniRegressor.summary>`,
        labelled with the names of the transformed features, and in their units.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import PolynomialFeatures
    >>> from sklearn_catoni import CatoniRegressor, inference
    >>> from sklearn_catoni.datasets import load_medical_spending
    >>> X, y = load_medical_spending(return_X_y=True)
    >>> terms = PolynomialFeatures(2, include_bias=False)
    >>> model = make_pipeline(terms, CatoniRegressor()).fit(X[["xage"]], y)
    >>> list(inference.summary(model, X[["xage"]], y).index)
    ['intercept', 'xage', 'xage^2']
    """
    check_parameters(confidence_level=confidence_level)
    regressor, features, names, rows = _read_model(model, X, offset)
    tabulate = partial(regressor._table, names=names, confidence_level=confidence_level)
    return regressor._tabulate(tabulate, features, y, sample_weight, groups, lags, **rows)


def contrast(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    baseline: Any,
    variant: Any,
    offset: ArrayLike | None = None,
    confidence_level: float = 0.95,
    groups: ArrayLike | None = None,
    lags: int | str | None = None,
) -> pd.DataFrame:
    """Compare a model's mean predictions for two tables.

    With everyone untreated as the `baseline` and everyone treated as the `variant`, the
    difference is the average effect of the treatment, whatever interactions the model has.
    The intervals are for the rows of these tables, which count as fixed.

    Parameters
    ----------
    model : estimator
        As in :func:`summary`.
    X, y, sample_weight : array-like
        The data that `model` was fitted to.
    baseline, variant : array-like of shape (n_rows, n_features)
        Raw features, like `X`. A table as long as `X` is averaged with `sample_weight`.
    offset : array-like of shape (n_samples,), default=None
        The offset that a :class:`~sklearn_catoni.CatoniTweedieRegressor` was fitted with.
        It also applies to a table as long as `X`.
    confidence_level : float, default=0.95
        The coverage of the intervals.
    groups, lags : default=None
        As in :func:`summary`.

    Returns
    -------
    DataFrame
        The rows ``baseline`` and ``variant``, their ``difference``, and the ``lift``: the
        difference over the baseline. The columns are ``estimate``, ``std_err``,
        ``p_value``, ``lower`` and ``upper``. The lift's interval is Fieller's, and is
        unbounded if the baseline could be zero.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_catoni import CatoniRegressor, inference
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"treated": rng.integers(2, size=20_000)})
    >>> y = (1 + 0.1 * X["treated"]) * rng.lognormal(size=20_000)
    >>> model = CatoniRegressor().fit(X, y)
    >>> table = inference.contrast(
    ...     model, X, y, baseline=X.assign(treated=0), variant=X.assign(treated=1)
    ... )
    >>> bool(table.at["lift", "lower"] < 0.1 < table.at["lift", "upper"])
    True
    """
    check_parameters(confidence_level=confidence_level)
    steps, regressor = _unwrap(model)
    rows = collect_offset(regressor, offset)
    refuse_dask(X=X, y=y, baseline=baseline, variant=variant)
    if regressor._get_layout():
        raise ValueError(
            "contrast needs the errors of all levels, which fixed effects do not have. Use summary "
            "or wald_test for the other columns."
        )
    designs = [regressor._design(transform(steps, table)[0]) for table in (baseline, variant)]

    def mean_prediction(analysis: Analysis, design: Design) -> Quantities:
        problem = analysis.linearization.source.sample
        weights = check_weights(sample_weight, analysis.report["n_rows"])
        design = design.move_centre(problem.design.centre, max_shift=np.inf)
        if design.row_count == len(weights):
            return regressor._mean_prediction(analysis, design, weights / weights.sum(), **rows)
        shares = np.full(design.row_count, 1 / design.row_count)
        return regressor._mean_prediction(analysis, design, shares)

    def tabulate(analysis: Analysis) -> pd.DataFrame:
        old, new = (mean_prediction(analysis, design) for design in designs)
        return contrast_table(analysis, old, new, confidence_level)

    features = transform(steps, X)[0]
    return regressor._tabulate(tabulate, features, y, sample_weight, groups, lags, **rows)


def wald_test(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    terms: Any,
    values: ArrayLike = 0.0,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    lags: int | str | None = None,
) -> pd.Series | pd.DataFrame:
    """Test several coefficients at once, such as all arms of an experiment.

    The test uses the estimates and the errors of :func:`summary`. It is as powerful as that of
    least squares under skew, and far more so under symmetric heavy tails.

    Parameters
    ----------
    model : estimator
        As in :func:`summary`.
    X, y, sample_weight : array-like
        The data that `model` was fitted to.
    terms : str, list of str, DataFrame, or array-like of shape (n_restrictions, n_terms)
        Labels of the rows of :func:`summary`, or a restriction matrix. The name of a categorical
        column stands for the differences between its levels. An array has a column
        for each feature, and may have one for the intercept first. A DataFrame names its
        columns. Of collinear terms, only the combinations that the data determines are tested.
    values : float or array-like of shape (n_restrictions,), default=0.0
        The value of each term or restriction under the null hypothesis.
    offset, groups, lags : default=None
        As in :func:`summary`.

    Returns
    -------
    Series or DataFrame
        The Wald ``statistic``, its ``df``, which is the number of independent restrictions, and
        the ``p_value``. That allows for few rows or clusters, so it exceeds the chi-squared one.
        For several targets, a DataFrame has a row for each.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_catoni import CatoniRegressor, inference
    >>> rng = np.random.default_rng(0)
    >>> X = pd.get_dummies(rng.choice(["a", "b", "c"], 3000), drop_first=True)
    >>> y = 0.3 * X["c"] + rng.standard_t(1.5, 3000)
    >>> test = inference.wald_test(CatoniRegressor().fit(X, y), X, y, terms=["b", "c"])
    >>> print(test.df, test.p_value < 0.001)
    2.0 True
    """
    regressor, features, names, rows = _read_model(model, X, offset)
    factors = regressor._label_factors(regressor._get_column_names())
    tabulate = partial(wald_table, features=names, factors=factors, terms=terms, values=values)
    table = regressor._tabulate(tabulate, features, y, sample_weight, groups, lags, **rows)
    return table.iloc[0] if regressor.coef_.ndim == 1 else table.droplevel(1)


def rating_table(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    confidence_level: float = 0.95,
    groups: ArrayLike | None = None,
    lags: int | str | None = None,
) -> pd.DataFrame:
    """Tabulate each level of each categorical column: its experience, and its relativity.

    Parameters
    ----------
    model : estimator
        A fitted linear or log-link regressor of this library that has categorical columns, a
        pipeline that ends in one, or a search over either.
    X, y, sample_weight, offset : array-like
        The data that `model` was fitted to.
    confidence_level, groups, lags
        As in :func:`summary`.

    Returns
    -------
    DataFrame
        A row for each ``factor`` and ``level``, base levels included. ``weight`` is the level's
        total `sample_weight`. ``actual`` and ``predicted`` are the weighted totals of y and of the
        predictions, over all rows. ``relativity``, ``relativity_lower`` and ``relativity_upper``
        are as in :func:`summary`, and ``relativity_`` is the one that the model applies. A linear
        model has ``coef``, ``lower``, ``upper`` and ``coef_`` instead. Fixed effects and
        penalised models have no intervals, and both estimates are then the model's own.

    Examples
    --------
    >>> from sklearn_catoni import CatoniTweedieRegressor, inference
    >>> from sklearn_catoni.datasets import load_medical_spending
    >>> people, spending = load_medical_spending(return_X_y=True, dummies=False)
    >>> X = people[["sex", "health"]]
    >>> table = inference.rating_table(CatoniTweedieRegressor().fit(X, spending), X, spending)
    >>> table.loc["health", "weight"].to_dict()
    {'excellent': 3002.0, 'fair': 456.0, 'good': 2088.0, 'poor': 92.0}
    """
    check_parameters(confidence_level=confidence_level)
    steps, regressor = unnest_linear_model(model, "rating_table")
    refuse_dask(X=X)
    features, rows = transform(steps, X)[0], collect_offset(regressor, offset)
    return make_rating_table(
        regressor, features, y, sample_weight, confidence_level, groups, lags, **rows
    )


def predict_interval(
    model: Any,
    X: Any,
    *,
    confidence_level: float = 0.95,
    kind: str = "observation",
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Array:
    """Predict an interval for each row, through a pipeline or a search.

    Parameters
    ----------
    model : estimator
        A fitted linear or log-link regressor of this library, a pipeline that ends in one, or a
        search over either.
    X : array-like of shape (n_samples, n_features)
        The raw features of the rows to predict for.
    confidence_level, kind, sample_weight
        As in :meth:`sklearn_catoni.CatoniRegressor.predict_interval`.
    offset : array-like of shape (n_samples,), default=None
        The rows' offset, for a log link.

    Returns
    -------
    ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
        The lower and the upper ends.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_catoni import CatoniRegressor, inference
    >>> from sklearn_catoni.datasets import load_medical_spending
    >>> X, y = load_medical_spending(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), CatoniRegressor()).fit(X[::2], y[::2])
    >>> lower, upper = inference.predict_interval(model, X[1::2], confidence_level=0.9).T
    >>> print(y[1::2].between(lower, upper).mean().round(1))
    0.9
    """
    steps, regressor = unnest_linear_model(model, "predict_interval")
    return regressor.predict_interval(
        transform(steps, X)[0],
        confidence_level=confidence_level,
        kind=kind,
        sample_weight=sample_weight,
        **collect_offset(regressor, offset),
    )


def _read_model(
    model: Any, X: Any, offset: ArrayLike | None
) -> tuple[RegressorWithIntervals, Any, list[str], dict[str, Any]]:
    """Return the last step, its features and their names, and its further arguments."""
    steps, regressor = _unwrap(model)
    features, names = transform(steps, X)
    return regressor, features, feature_names(regressor, names), collect_offset(regressor, offset)


def _unwrap(model: Any) -> tuple[list[Any], RegressorWithIntervals]:
    """Return the fitted transformers, in order, and the regressor after them."""
    check_is_fitted(model)
    steps, regressor = unnest(model)
    if isinstance(regressor, RegressorWithIntervals):
        return steps, regressor
    raise ValueError(
        "Intervals need a CatoniRegressor, CatoniTweedieRegressor, RobustGradientRegressor or "
        "GeometricMedianRegressor: alone, at the end of a pipeline, or in a search with "
        f"refit=True. Got {type(regressor).__name__}."
    )
