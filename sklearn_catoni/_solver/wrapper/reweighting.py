"""A numeric alpha: descending the Catoni risk by weighted fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..families import square
from ..optimize.result import SolverResult, StopReason
from ..outliers.report import Report
from ..risk import solve_risk_equation
from ..settings import Settings
from ..sources.weights import Array
from .folds import Folds

ONE_FIT = SolverResult(np.empty(0), 1, StopReason.CONVERGED)


class WrapperResult(NamedTuple):
    """The status of the wrapper's fit, and the robustness weight of each entry of its folds."""

    solution: SolverResult
    alpha: float
    scale: float
    robustness: Array
    reports: Sequence[Report] = ()


def reweight(folds: Folds, alpha: float, settings: Settings) -> WrapperResult:
    """Weigh the entries by two rounds of held-out residuals. The model's last fit is the result."""
    y, weights = folds.y, folds.weights

    def compute_weights(residuals: Array) -> tuple[Array, float]:
        scale = settings.scale or weights.compute_scale(residuals) or 1.0
        return solve_risk_equation(residuals, alpha / scale**2, settings.influence, weights)[
            1
        ], scale

    compressed = folds.compress(y)
    first = folds.predict_held_out(compressed)
    robustness = (
        compute_weights(compressed - first)[0] * ~folds.validate_extremes(folds.expand(first))[1]
    )
    residuals = y - folds.predict_held_out(y, robustness)
    robustness, scale = compute_weights(residuals)
    fitted = folds.fit(y, robustness)
    fit = WrapperResult(ONE_FIT, alpha, scale, robustness)
    own, held_out = (weights.mean(robustness * square(r)) for r in (y - fitted, residuals))
    return (
        _descend(folds, fitted, fit, settings) if own > CONFIG.min_fitted_error * held_out else fit
    )


def _descend(folds: Folds, fitted: Array, fit: WrapperResult, settings: Settings) -> WrapperResult:
    """Refit on the model's own residuals while that lowers the risk."""
    y, weights = folds.y, folds.weights
    steepness, risk = fit.alpha / fit.scale**2, np.inf
    for n_iter in range(2, settings.max_iter + 1):
        previous, last_risk = fitted, risk
        risk, robustness = solve_risk_equation(y - fitted, steepness, settings.influence, weights)
        if risk >= last_risk:
            return fit
        fitted = folds.fit(y, robustness)
        fit = fit._replace(solution=ONE_FIT._replace(n_iter=n_iter), robustness=robustness)
        if weights.mean(robustness * square(fitted - previous)) <= (settings.tol * fit.scale) ** 2:
            return fit
    return fit._replace(solution=fit.solution._replace(stop=StopReason.MAX_ITER))
