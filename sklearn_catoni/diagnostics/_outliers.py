"""Which rows are outliers, and why: as a table, and as a plot."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
lazy import pandas as pd

from .._dask.collections import align_collections, count_rows, is_frame, map_rows
from .._frames import get_column_names
from .._parameters import check_count
from .._pipelines import collect_offset, transform, unnest_linear_model
from .._prediction_intervals import load_profiles
from .._solver.sources.weights import Array
from .._tables import feature_names
from .._targets import target_names
from .._validation import check_vector, is_dask, refuse_dask
from ._displays import MOST_LABELS, _Display

DTYPES = {"prediction": float, "residual": float, "score": float, "outlier": bool, "cause": "str"}
# The axes are linear up to these values, and logarithmic beyond.
LINEAR_RESIDUAL, LINEAR_DISTANCE = 5.0, 5.0


def explain_outliers(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
) -> pd.DataFrame:
    """Say which rows are outliers, and whether y or a column is at fault.

    Each row is compared with the model's inliers, and not with the other rows of `X`. So these may
    be the training rows, a new batch, or one new reading. Read more in :doc:`/new_rows`.

    Parameters
    ----------
    model : estimator
        A fitted linear or log-link regressor of this library, a pipeline that ends in one, or a
        search over either.
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The raw features.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        The target. None judges `X` alone.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' exposures or precisions, if the fit had such weights. None is their median.
    offset : array-like of shape (n_samples,), default=None
        The rows' offset, for a log link.

    Returns
    -------
    DataFrame
        It has the index of `X`, and is lazy for a Dask collection. The columns are
        ``prediction``; ``residual``, which is NaN without y; ``score``, the row's most outlying
        value as a multiple of its limit; ``outlier``, for a score above 1; and ``cause``, which is
        ``"y"`` or the name of a column, and missing for other rows. Of several targets, one table
        stands below the other.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_catoni import CatoniRegressor
    >>> from sklearn_catoni.diagnostics import explain_outliers
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"load": rng.uniform(0, 100, 500), "ambient": rng.normal(20, 5, 500)})
    >>> model = CatoniRegressor().fit(X, X @ [0.5, 1] + rng.normal(size=500))
    >>> batch = pd.DataFrame({"load": [50, 50, 50], "ambient": [20, 20, -99]})
    >>> explain_outliers(model, batch, [45, 60, 45])[["outlier", "cause"]]
       outlier    cause
    0    False      NaN
    1     True        y
    2     True  ambient
    """
    steps, regressor = unnest_linear_model(model, "explain_outliers")
    arguments = {"X": X, "y": y, "sample_weight": sample_weight} | _read_offset(regressor, offset)
    if not is_dask(*arguments.values()):
        return _explain_rows(steps, regressor, **arguments)[list(DTYPES)]
    if len(load_profiles(regressor)) > 1:
        raise ValueError("With Dask input, explain_outliers needs a model of one target.")
    collections = align_collections(arguments)
    if not is_frame(X):
        collections = {name: each.to_dask_dataframe() for name, each in collections.items()}
    explain = partial(_explain_partition, steps, regressor._copy_without_rows(), is_frame(X))
    return map_rows(explain, collections, DTYPES)


def _read_offset(regressor: Any, offset: Any) -> dict[str, Any]:
    if hasattr(regressor, "_warn_of_missing_offset"):
        regressor._warn_of_missing_offset(offset)
    return collect_offset(regressor, offset)


def _explain_partition(
    steps: list[Any], regressor: Any, has_names: bool, partition: dict[str, Any]
) -> pd.DataFrame:
    X = partition["X"]
    if not count_rows(partition):
        return pd.DataFrame(columns=list(DTYPES), index=X.index).astype(DTYPES)
    arguments = partition | {"X": X if has_names else X.to_numpy()}
    return _explain_rows(steps, regressor, **arguments)[list(DTYPES)].set_axis(X.index)


def _explain_rows(
    steps: list[Any], regressor: Any, X: Any, y: Any = None, **rows: Any
) -> pd.DataFrame:
    """Return the table of `explain_outliers`, with the coordinates of the outlier map."""
    profiles, (features, names) = load_profiles(regressor), transform(steps, X)
    batch = regressor._make_rows(features, **rows)
    causes = np.array([*_name_causes(feature_names(regressor, names), X), "y"], object)
    index, tables = X.index if isinstance(X, pd.DataFrame) else None, []
    targets = _read_targets(y, batch.design.row_count, len(profiles), regressor.coef_.ndim == 1)
    for profile, eta, target in zip(profiles, np.atleast_2d(batch.eta), targets, strict=True):
        own = batch._replace(eta=eta, y=target)
        explanation, predictions = profile.explain(own), profile.noise.compute_means(own)
        is_outlier = explanation.scores > 1
        columns = {
            "prediction": predictions,
            "residual": np.nan if target is None else target - predictions,
            "score": explanation.scores,
            "outlier": is_outlier,
            "cause": pd.array(causes, "str").take(
                np.where(is_outlier, explanation.causes % len(causes), -1), allow_fill=True
            ),
            "standardized_residual": explanation.standardized_residuals,
            "distance": profile.hat.convert_to_distances(explanation.hat_values),
        }
        tables.append(pd.DataFrame(columns, index))
    if regressor.coef_.ndim == 1:
        return tables[0]
    keys = range(len(tables)) if y is None else target_names(y)
    return pd.concat(tables, keys=keys, names=["target", tables[0].index.name])


def _name_causes(features: list[str], X: Any) -> list[str]:
    """Drop the prefix of a ``ColumnTransformer``, where a column of X has the remaining name."""
    columns = set(get_column_names(X) or [])
    suffixes = [name.rpartition("__")[2] for name in features]
    return [
        suffix if suffix in columns and name not in columns else name
        for name, suffix in zip(features, suffixes, strict=True)
    ]


def _read_targets(y: Any, row_count: int, target_count: int, is_single: bool) -> list[Any]:
    """Return each target. One of several may be NaN, and the row is then judged by X alone."""
    if y is None:
        return [None] * target_count
    if is_single:
        return [check_vector(y, "y", row_count)]
    if np.shape(y) != (row_count, target_count):
        raise ValueError(f"y must have shape {(row_count, target_count)}; got {np.shape(y)}.")
    return list(check_array(y, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y").T)


class OutlierMapDisplay(_Display):
    """Each row's residual against its leverage, with the outliers marked by their cause.

    Errors in y lie above or below the bulk. Errors in a column lie to its right.

    Parameters
    ----------
    distances : ndarray of shape (n_samples,)
        The rows' Mahalanobis distances from the inliers in X.
    residuals : ndarray of shape (n_samples,)
        Their standardised residuals.
    table : DataFrame
        Their table from :func:`explain_outliers`.
    n_labels : int, default=5
        The number of outliers, those of the highest score, that are labelled with their index.
    name : str, default=None
        The plot's title.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The marks of the inliers, and then those of each cause.
    labels_ : list of matplotlib Annotation
        The labels of the worst rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni import CatoniRegressor
    >>> from sklearn_catoni.diagnostics import OutlierMapDisplay
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = CatoniRegressor().fit(X[:, 1:], X[:, 0])
    >>> X[7, 0] = 30
    >>> display = OutlierMapDisplay.from_estimator(model, X[:, 1:], X[:, 0])
    >>> [label.get_text() for label in display.labels_]
    ['7']
    """

    def __init__(
        self,
        distances: Array,
        residuals: Array,
        table: pd.DataFrame,
        *,
        n_labels: int = 5,
        name: str | None = None,
    ):
        self.distances, self.residuals, self.table = distances, residuals, table
        self.n_labels, self.name = n_labels, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        n_labels: int = 5,
        name: str | None = None,
        ax: Any = None,
    ) -> OutlierMapDisplay:
        """Plot the training rows of a fitted model, or new ones.

        Parameters
        ----------
        estimator, X, y, sample_weight, offset
            As in :func:`explain_outliers`, for one target and data in memory.
        n_labels : int, default=5
            The number of outliers to label.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        OutlierMapDisplay
            The drawn display.
        """
        check_count("n_labels", n_labels, 0)
        refuse_dask(X=X)
        steps, regressor = unnest_linear_model(estimator, cls.__name__)
        if regressor.coef_.ndim > 1:
            raise ValueError(f"{cls.__name__} needs a model of one target.")
        rows = {"sample_weight": sample_weight} | _read_offset(regressor, offset)
        table = _explain_rows(steps, regressor, X, check_vector(y, "y"), **rows)
        distances, residuals = table[["distance", "standardized_residual"]].to_numpy().T
        return cls(distances, residuals, table[list(DTYPES)], n_labels=n_labels, name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        causes, is_outlier = self.table["cause"], self.table["outlier"].to_numpy()
        commonest = list(causes.value_counts().index[: MOST_LABELS - 1])
        masks = [("Inlier", ~is_outlier), *((cause, causes == cause) for cause in commonest)]
        if np.any(others := is_outlier & ~causes.isin(commonest)):
            masks.append(("Other causes", others))
        styles = [{"marker": ".", "color": "silver"}] + [{"marker": "o", "ms": 5}] * len(masks)
        self.lines_ = [
            ax.plot(self.distances[mask], self.residuals[mask], linestyle="none", **style)[0]
            for (_, mask), style in zip(masks, styles, strict=False)
        ]
        worst = np.argsort(-self.table["score"].to_numpy())[: min(self.n_labels, is_outlier.sum())]
        self.labels_ = [
            ax.annotate(
                str(self.table.index[row]),
                (self.distances[row], self.residuals[row]),
                xytext=(-5, 4 + 9 * rank),
                textcoords="offset points",
                horizontalalignment="right",
                fontsize="small",
                parse_math=False,
            )
            for row, rank in zip(worst, self._rank_neighbours(worst), strict=True)
        ]
        ax.set_xscale("symlog", linthresh=LINEAR_DISTANCE)
        ax.set_yscale("symlog", linthresh=LINEAR_RESIDUAL)
        ax.margins(0.1)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter("{x:g}")
        ax.set(xlabel="Leverage: distance from the inliers in X", ylabel="Standardised residual")
        ax.set_xlim(left=0)
        legend = ax.legend(self.lines_, ["cause"] * len(masks), title="Cause")
        for text, (label, mask) in zip(legend.get_texts(), masks, strict=True):
            text.set(text=f"{label} ({np.sum(mask):,})", parse_math=False)

    def _rank_neighbours(self, rows: Array) -> Array:
        """Count the earlier rows near each row, so that the labels of a cluster can be stacked."""
        points = np.arcsinh(np.column_stack([self.distances, self.residuals]) / LINEAR_RESIDUAL)
        scaled = points[rows] / (np.ptp(points, axis=0) + 1e-9)
        is_near = np.all(np.abs(scaled - scaled[:, None]) < [0.2, 0.04], axis=2)
        return np.tril(is_near, -1).sum(axis=1)
