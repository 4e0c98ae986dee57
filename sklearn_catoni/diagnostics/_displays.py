"""Plots of a fit, in the style of scikit-learn's displays. They need matplotlib."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import halfnorm
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted
lazy import matplotlib.pyplot as plt

from .._pipelines import transform, unnest
from .._solver.pipeline import OUTLIER_WEIGHT
from .._solver.sources.weights import Array
from .._tables import feature_names
from .._validation import check_vector
from ._tail import hill, residual_sizes

# A legend tells this many lines apart by colour.
MOST_LABELS = 10


def _residuals(y_true: ArrayLike, y_pred: ArrayLike) -> Array:
    predictions = check_vector(y_pred, "y_pred")
    return check_vector(y_true, "y_true", len(predictions)) - predictions


class _Display:
    name: str | None

    def plot(self, ax: Any = None) -> Any:
        """Draw the plot.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display, with its ``ax_`` and ``figure_``.
        """
        if ax is None:
            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        self._label(ax)
        return self

    def _label(self, ax: Any) -> None:
        if self.name is not None:
            ax.set_title(self.name, parse_math=False)

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


class RowWeightsDisplay(_Display):
    """Each training row's weight against its residual, with the outliers marked.

    Parameters
    ----------
    residuals, weights, outliers : ndarray of shape (n_samples,)
        The residuals, and a fit's ``weights_`` and ``outliers_``.
    name : str, default=None
        The plot's title.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The marks of the other rows, and those of the outliers.

    Examples
    --------
    >>> from sklearn_catoni import CatoniRegressor
    >>> from sklearn_catoni.datasets import make_pareto_regression
    >>> from sklearn_catoni.diagnostics import RowWeightsDisplay
    >>> X, y = make_pareto_regression(random_state=0)
    >>> display = RowWeightsDisplay.from_estimator(CatoniRegressor(0.1).fit(X, y), X, y)
    """

    def __init__(
        self, residuals: Array, weights: Array, outliers: Array, *, name: str | None = None
    ):
        self.residuals, self.weights, self.outliers = residuals, weights, outliers
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, y: ArrayLike, *, name: str | None = None, ax: Any = None
    ) -> RowWeightsDisplay:
        """Plot the weights of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            One of this library's, fitted, or a pipeline that ends in one.
        X, y : array-like
            The data that it was fitted to.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        RowWeightsDisplay
            The drawn display.
        """
        model = unnest(estimator)[1]
        check_is_fitted(model, "weights_")
        predictions = estimator.predict(X)
        if len(predictions) != len(model.weights_):
            raise ValueError("X and y must be the rows that the estimator was fitted to.")
        weights, outliers = np.ravel(model.weights_), np.ravel(model.outliers_)
        return cls(_residuals(y, predictions), weights, outliers, name=name).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        weights: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
    ) -> RowWeightsDisplay:
        """Plot some weights against the residuals of some predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            The actual and the predicted values.
        weights : array-like of shape (n_samples,)
            The rows' weights. Those below 0.2 mark outliers.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        RowWeightsDisplay
            The drawn display.
        """
        residuals = _residuals(y_true, y_pred)
        weights = check_vector(weights, "weights", len(residuals))
        return cls(residuals, weights, weights < OUTLIER_WEIGHT, name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        sizes = np.abs(self.residuals)
        bulk = 10 ** np.ceil(np.log10(3 * np.median(sizes) or sizes.max() or 1))
        if sizes.max() > 5 * bulk:
            ax.set_xscale("symlog", linthresh=bulk)
            decades = int(np.log10(sizes.max() / bulk))
            ticks = bulk * 10.0 ** np.arange(0, decades + 1, 1 + decades // 4)
            ticks = np.concatenate([-ticks, [0], ticks])
            ax.set_xticks(ticks[(ticks >= self.residuals.min()) & (ticks <= self.residuals.max())])
        self.lines_ = []
        for rows, name, style in (
            (~self.outliers, "other rows", {"marker": ".", "color": "C0"}),
            (self.outliers, "outliers", {"marker": "x", "color": "C3"}),
        ):
            label = f"{name} ({rows.sum():,})"
            points = self.residuals[rows], self.weights[rows]
            self.lines_ += ax.plot(*points, linestyle="", label=label, **style)
        ax.set(
            xlabel="Residual",
            ylabel="Weight in the fit",
            ylim=(-0.05, 1.05 * max(self.weights.max(), 1)),
        )
        ax.legend(loc="center right")


class ResidualTailDisplay(_Display):
    """The share of residuals beyond each size, on log axes, where a power law is straight.

    Parameters
    ----------
    residuals : ndarray of shape (n_samples,)
        The residuals.
    name : str, default=None
        The plot's title.

    Attributes
    ----------
    line_, gaussian_line_, tail_line_ : matplotlib Line2D
        The residuals, the Gaussian law, and the power law that is fitted to the tail.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni.diagnostics import ResidualTailDisplay
    >>> display = ResidualTailDisplay(np.random.default_rng(0).standard_t(2, 1000)).plot()
    """

    def __init__(self, residuals: Array, *, name: str | None = None):
        self.residuals, self.name = residuals, name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, y: ArrayLike, *, name: str | None = None, ax: Any = None
    ) -> ResidualTailDisplay:
        """Plot the residuals of a fitted regressor.

        Parameters
        ----------
        estimator : estimator
            Any fitted regressor.
        X, y : array-like
            The rows to take residuals of.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        ResidualTailDisplay
            The drawn display.
        """
        return cls.from_predictions(y, estimator.predict(X), name=name, ax=ax)

    @classmethod
    def from_predictions(
        cls, y_true: ArrayLike, y_pred: ArrayLike, *, name: str | None = None, ax: Any = None
    ) -> ResidualTailDisplay:
        """Plot the residuals of some predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            The actual and the predicted values.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        ResidualTailDisplay
            The drawn display.
        """
        return cls(_residuals(y_true, y_pred), name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        sizes = residual_sizes(self.residuals)
        index, n_tail = hill(sizes)
        shares = np.arange(1, len(sizes) + 1) / len(sizes)
        shown = shares <= 0.9
        (self.line_,) = ax.loglog(sizes[shown], shares[shown], ".", label="residuals")
        gaussian = halfnorm.isf(shares[shown]) * np.median(sizes) / halfnorm.median()
        (self.gaussian_line_,) = ax.loglog(
            gaussian, shares[shown], "--", color="grey", label="Gaussian with the same median"
        )
        tail = shares[: n_tail + 1]
        line = sizes[n_tail] * (tail / tail[-1]) ** (-1 / index)
        (self.tail_line_,) = ax.loglog(line, tail, color="C3", label=f"tail index {index:.1f}")
        ax.set(xlabel="Distance from the median residual", ylabel="Share of rows beyond it")
        ax.legend(loc="lower left")


class AlphaPathDisplay(_Display):
    """The coefficients along `alpha`. One that moves is sensitive to the tail.

    Parameters
    ----------
    alphas : ndarray of shape (n_alphas,)
        Positive values of `alpha`.
    coefs : ndarray of shape (n_alphas, n_features)
        The coefficients at each.
    feature_names : list of str
        The lines' labels. The ten that move most get one.
    name : str, default=None
        The plot's title.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        A line for each feature, in their order.

    Examples
    --------
    >>> from sklearn_catoni import CatoniRegressor
    >>> from sklearn_catoni.datasets import make_pareto_regression
    >>> from sklearn_catoni.diagnostics import AlphaPathDisplay
    >>> X, y = make_pareto_regression(500, 3, random_state=0)
    >>> display = AlphaPathDisplay.from_estimator(CatoniRegressor(), X, y)
    """

    def __init__(
        self, alphas: Array, coefs: Array, feature_names: list[str], *, name: str | None = None
    ):
        self.alphas, self.coefs, self.feature_names = alphas, coefs, feature_names
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        alphas: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
    ) -> AlphaPathDisplay:
        """Refit copies of an estimator along `alpha`, and plot their coefficients.

        Parameters
        ----------
        estimator : estimator
            One of this library's linear estimators, or a pipeline that ends in one.
        X, y : array-like
            The data to fit.
        alphas : array-like, default=None
            Positive values. None is 19 from 1e-6 to 1.
        sample_weight : array-like, default=None
            Weights for the final step.
        name : str, default=None
            The plot's title.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        AlphaPathDisplay
            The drawn display.
        """
        grid = np.logspace(-6, 0, 19) if alphas is None else np.sort(check_vector(alphas, "alphas"))
        if grid[0] <= 0:
            raise ValueError("alphas must be positive, since their axis is logarithmic.")
        steps, regressor = unnest(clone(estimator))
        features, names = transform(steps, X, lambda step, data: step.fit_transform(data, y))
        fits = (regressor.set_params(alpha=a).fit(features, y, sample_weight) for a in grid)
        coefs = np.array([np.ravel(fit.coef_) for fit in fits])
        if coefs.shape[1] != len(feature_names(regressor)):
            raise ValueError("y must be a single target.")
        return cls(grid, coefs, feature_names(regressor, names), name=name).plot(ax)

    def _draw(self, ax: Any) -> None:
        order = np.argsort(-np.ptp(self.coefs, axis=0), kind="stable")
        self.lines_ = ax.semilogx(self.alphas, self.coefs, color="lightgrey")
        lines = [self.lines_[column] for column in order[:MOST_LABELS]]
        for rank, line in enumerate(lines):
            line.set(color=f"C{rank}", zorder=3)
        legend = ax.legend(lines, ["name"] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5))
        # Set afterwards, or matplotlib would hide "_name" and typeset "$name$".
        for text, column in zip(legend.get_texts(), order, strict=False):
            text.set(text=self.feature_names[column], parse_math=False)
        ax.set(xlabel="alpha (more robust to the right)", ylabel="Coefficient")
