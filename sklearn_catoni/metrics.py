"""A score for comparing regressors when the noise is heavy-tailed."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer
from sklearn.utils import check_array

from ._parameters import check_parameters, given
from ._solver.families import square
from ._solver.influence import Influence
from ._solver.location import solve_location
from ._solver.metrics import (
    compute_varying_fraction,
    estimate_automatic_risk,
    solve_self_scaled_risk,
)
from ._solver.sources.weights import Array, Weights
from ._validation import check_magnitudes, read_weights, refuse_ambiguous

__all__ = ["catoni_risk", "catoni_scorer"]


def catoni_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float | str = "auto",
    scale: float | str = "auto",
    influence: str = "wide",
    moment: float = 2.0,
) -> float:
    """Estimate the mean squared error robustly. Lower is better.

    A few huge errors sway it far less than they do the mean squared error or R², yet it
    favours predictions of the mean, under skewed noise too.

    By default it is the sum of two parts. The *bias* is the mean squared distance of the
    predictions from the line that :class:`~sklearn_catoni.CatoniRegressor` fits to `y_true`
    on them. The *spread* is the least Catoni risk of any line on them, so shrinking the
    predictions towards a median cannot lower it. If `y_true` is skewed, the error of the
    mean prediction counts up to 30 times more, since it does not average out of a total.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true values. The risks of several targets are averaged.
    y_pred : array-like, shaped like `y_true`
        The predictions.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.
    alpha : float or "auto", default="auto"
        A number gives Catoni's risk alone: the root ``mu`` of
        ``sum(phi(alpha * (errors**2 - mu) / scale**2)) = 0``. That rises with every error,
        but favours low predictions under skew. 0 gives the mean squared error.
    scale : float or "auto", default="auto"
        The errors' unit. ``"auto"`` is the root of the risk itself, over the root of the
        share of `y_true` that differs from its median. It ranks models fairly, however
        strong the signal. A number needs a numeric `alpha`.
    influence : {"wide", "narrow"}, default="wide"
        The function ``phi``.
    moment : float, default=2.0
        Shapes ``phi``, as in :class:`~sklearn_catoni.CatoniRegressor`.

    Returns
    -------
    float
        The risk, in the squared unit of y.

    Examples
    --------
    >>> from sklearn_catoni.metrics import catoni_risk
    >>> import numpy as np
    >>> costs = np.random.default_rng(0).lognormal(size=2000)
    >>> mean, median = np.full(2000, np.exp(0.5)), np.ones(2000)
    >>> catoni_risk(costs, mean) < catoni_risk(costs, median)
    True
    """
    check_parameters(alpha=alpha, scale=scale, influence=influence, moment=moment)
    if alpha == "auto" and scale != "auto":
        raise ValueError(f'scale={scale!r} needs a numeric alpha, such as 0.08; got alpha="auto".')
    truth, predictions = _columns(y_true, "y_true"), _columns(y_pred, "y_pred")
    if truth.shape != predictions.shape:
        raise ValueError(f"y_pred must have shape {np.shape(y_true)}; got {np.shape(y_pred)}.")
    phi = Influence(influence, float(moment))
    risks = [
        _risk(
            own,
            predicted,
            read_weights(sample_weight, own, "auto"),
            given(alpha),
            given(scale),
            phi,
        )
        for own, predicted in zip(truth, predictions, strict=True)
    ]
    return float(np.mean(risks))


def _columns(values: ArrayLike, name: str) -> Array:
    """Return a row for each target."""
    refuse_ambiguous(**{name: values})
    checked = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    check_magnitudes(**{name: checked})
    return np.ascontiguousarray(np.atleast_2d(checked.T))


def _risk(
    y: Array,
    predictions: Array,
    weights: Weights,
    alpha: float | None,
    scale: float | None,
    phi: Influence,
) -> float:
    if alpha is None:
        return estimate_automatic_risk(y, predictions, phi, weights)
    losses = square(y - predictions)
    if scale is None:
        return solve_self_scaled_risk(
            losses, alpha * compute_varying_fraction(y, weights), phi, weights
        )
    return float(solve_location(losses, alpha / scale**2, phi, weights))


#: Minus :func:`catoni_risk`, for the ``scoring`` of ``GridSearchCV`` and ``cross_val_score``.
catoni_scorer = make_scorer(catoni_risk, greater_is_better=False)
