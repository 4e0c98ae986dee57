"""The plot that shows whether predictions add up."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from .._parameters import check_count
from .._solver.sources.weights import Array, Weights
from .._validation import check_vector, check_weights
from ._displays import _Display

# More labels than this would overlap, unless they were slanted.
MOST_UPRIGHT_CHARACTERS = 60


class BandTotalsDisplay(_Display):
    """Actual against predicted totals, in bands of the prediction or of any column.

    Parameters
    ----------
    bands : list of str
        The bands' labels.
    actual, predicted : ndarray of shape (n_bands,)
        Their weighted totals.
    name : str, default=None
        The model's name in the legend.
    xlabel : str, default="Band"
        What the bands divide.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The actual totals.
    line_ : matplotlib Line2D
        The predicted ones.

    Examples
    --------
    >>> from sklearn_catoni.diagnostics import BandTotalsDisplay
    >>> display = BandTotalsDisplay.from_predictions([0, 3, 1, 9], [1, 2, 3, 6], n_bands=2)
    >>> display.actual, display.predicted
    (array([ 3., 10.]), array([3., 9.]))
    """

    def __init__(
        self,
        bands: list[str],
        actual: Array,
        predicted: Array,
        *,
        name: str | None = None,
        xlabel: str = "Band",
    ):
        self.bands, self.actual, self.predicted = bands, actual, predicted
        self.name, self.xlabel = name, xlabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        by: ArrayLike | None = None,
        n_bands: int = 10,
        name: str | None = None,
        ax: Any = None,
    ) -> BandTotalsDisplay:
        """Plot the totals of a fitted regressor.

        Parameters
        ----------
        estimator : estimator
            Any fitted regressor. For one that needs an offset, use :meth:`from_predictions`.
        X, y : array-like
            The rows to add up, best held out from the fit.
        sample_weight, by, n_bands, name, ax
            As in :meth:`from_predictions`.

        Returns
        -------
        BandTotalsDisplay
            The drawn display.
        """
        return cls.from_predictions(
            y,
            estimator.predict(X),
            sample_weight=sample_weight,
            by=by,
            n_bands=n_bands,
            name=name,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        by: ArrayLike | None = None,
        n_bands: int = 10,
        name: str | None = None,
        ax: Any = None,
    ) -> BandTotalsDisplay:
        """Plot the totals of some predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            The actual and the predicted values.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, such as exposures.
        by : array-like of shape (n_samples,), default=None
            Labels, or numbers to cut into bands. None is the predictions.
        n_bands : int, default=10
            Numbers with more distinct values than this are cut into this many bands, of
            about equal weight.
        name : str, default=None
            The model's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        BandTotalsDisplay
            The drawn display.
        """
        check_count("n_bands", n_bands, 1)
        actual = check_vector(y_true, "y_true")
        predicted = check_vector(y_pred, "y_pred", len(actual))
        weights = check_weights(sample_weight, len(actual))
        keys = pd.Series(predicted, name="Prediction") if by is None else pd.Series(by)
        if len(keys) != len(actual):
            raise ValueError(f"by must have {len(actual)} entries; got {len(keys)}.")
        codes, labels = _bands(keys, weights, n_bands)
        totals = (np.bincount(codes, weights * values) for values in (actual, predicted))
        xlabel = "Band" if keys.name is None else str(keys.name)
        return cls(labels, *totals, name=name, xlabel=xlabel).plot(ax)

    def _draw(self, ax: Any) -> None:
        places = np.arange(len(self.bands))
        self.bars_ = ax.bar(places, self.actual, color="lightgrey")
        (self.line_,) = ax.plot(places, self.predicted, "o-")
        is_crowded = len(self.bands) * max(map(len, self.bands)) > MOST_UPRIGHT_CHARACTERS
        slant = {"rotation": 40, "ha": "right"} if is_crowded else {}
        ax.set_xticks(places, self.bands, parse_math=False, **slant)
        ax.set_xlabel(self.xlabel, parse_math=False)
        ax.set_ylabel("Total")
        ax.legend([self.bars_, self.line_], ["Actual", "Predicted"])

    def _label(self, ax: Any) -> None:
        total = self.actual.sum()
        share = f": {self.predicted.sum() / total:.0%} of the total" if total else ""
        ax.get_legend().get_texts()[1].set(
            text=f"{self.name or 'Predicted'}{share}", parse_math=False
        )


def _bands(keys: pd.Series, weights: Array, n_bands: int) -> tuple[Array, list[str]]:
    """Return each row's band, and the bands' labels. Missing keys have a band of their own."""
    if pd.api.types.is_numeric_dtype(keys) and keys.nunique() > n_bands:
        values = keys.to_numpy(float, na_value=np.nan)
        known = ~np.isnan(values)
        levels = np.arange(1, n_bands) / n_bands
        edges = [Weights(weights[known]).quantile(values[known], level) for level in levels]
        ranks = np.where(known, np.searchsorted(edges, values), n_bands)
        codes = np.unique(ranks, return_inverse=True)[1]
        ends = pd.Series(values).groupby(codes).agg(["min", "max"]).to_numpy()
        return codes, [_range(*pair) for pair in ends]
    codes, labels = pd.factorize(keys, sort=True, use_na_sentinel=False)
    return codes, ["missing" if pd.isna(label) else _label(label) for label in labels]


def _label(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _range(low: float, high: float) -> str:
    if np.isnan(low):
        return "missing"
    return _label(low) if low == high else f"{_label(low)} to {_label(high)}"
