"""The Gaussian family, and the Tweedie family with a log link. Neither sees X.

A row's score is minus the derivative of half its deviance by its raw prediction eta. With
variance power p and ``mu = exp(eta)``, the Tweedie score is ``actual - expected``, where::

    actual = y * mu**(1 - p)        expected = mu**(2 - p)
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

from .sources.weights import Array, Weights

# The mean of y is about 1 under the log link, so no valid fit comes near this raw prediction. A
# trial step that does is still rejected, and its terms can still be squared.
MAX_RAW_PREDICTION = 150.0
# Residuals are clipped here before they are squared, so that they cannot overflow.
MAX_RESIDUAL = 1e150


def square(residuals: Array) -> Array:
    """Square without overflow."""
    clipped = residuals.clip(-MAX_RESIDUAL, MAX_RESIDUAL)
    return np.square(clipped, out=clipped)


class Family(Protocol):
    """A deviance and a link. Methods may overwrite the raw predictions `eta`."""

    @property
    def is_linear(self) -> bool:
        """Whether the link is the identity."""

    @property
    def deviance_unit(self) -> float:
        """The deviance of the user's y over that of the standardised one."""

    def choose_origin(self, target: Array, weights: Weights) -> float:
        """Return the intercept of a constant fit, given a uniform sample."""

    def standardize(self, target: Array, offset: Any, origin: float) -> tuple[Array, Any]:
        """Return the y and the offset for which a raw prediction of zero is that constant fit."""

    def restore(self, eta: Array, origin: float) -> Array:
        """Return raw predictions of the user's y, given those of the standardised one."""

    def compute_loss(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return half of the deviances, apart from a term in y alone, and the scores."""

    def compute_residuals(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the signed roots of the deviances, and the scores."""

    def compute_information(self, eta: Array) -> Any:
        """Return the expected rate at which the scores fall with eta."""


@dataclass(frozen=True)
class Gaussian:
    """Squared error, with the identity link."""

    is_linear = True
    deviance_unit = 1.0

    def choose_origin(self, target: Array, weights: Weights) -> float:
        """Return the median."""
        return float(weights.quantile(target))

    def standardize(self, target: Array, offset: Any, origin: float) -> tuple[Array, Any]:
        """Centre the target."""
        return target - origin, offset

    def restore(self, eta: Array, origin: float) -> Array:
        """Add the origin."""
        return eta + origin

    def compute_loss(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return half of the squared residuals, and the residuals."""
        residuals = np.subtract(y, eta, out=eta)
        return square(residuals) / 2, residuals

    def compute_residuals(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the residuals twice, as one array."""
        residuals = np.subtract(y, eta, out=eta)
        return residuals, residuals

    def compute_information(self, eta: Array) -> Any:
        """Return 1."""
        return 1.0


GAUSSIAN = Gaussian()


class TargetMeans(NamedTuple):
    """The weighted mean of y, and the log of that of the offset's exponential."""

    target: float
    log_offset: float

    @classmethod
    def measure(cls, target: Array, offset: Array | None, weights: Weights) -> TargetMeans:
        """Average some rows, or the means of partitions."""
        has_offset = offset is not None and offset.any()
        log_offset = logsumexp(offset, b=weights.values / weights.size) if has_offset else 0.0
        return cls(float(weights.mean(target)), float(log_offset))


@dataclass(frozen=True)
class Tweedie:
    """A variance power from 1 (Poisson) to 2 (Gamma), for a y that is divided by its mean."""

    power: float
    means: TargetMeans
    is_linear = False

    def __post_init__(self) -> None:
        if not self.means.target:
            raise ValueError("y is zero in every row, and a log link needs some positive values.")

    @property
    def deviance_unit(self) -> float:
        """The deviance of the user's y over that of the standardised one."""
        return self.means.target ** (2 - self.power)

    def choose_origin(self, target: Array, weights: Weights) -> float:
        """Return the log of the overall rate."""
        return np.log(self.means.target) - self.means.log_offset

    def standardize(self, target: Array, offset: Any, origin: float) -> tuple[Array, Any]:
        """Divide the target by its mean, and move the origin into the offset."""
        offset = np.zeros(len(target)) if offset is None else offset
        return target / self.means.target, offset + (origin - np.log(self.means.target))

    def restore(self, eta: Array, origin: float) -> Array:
        """Add the log of the target's mean."""
        return eta + np.log(self.means.target)

    def _compute_powers(self, eta: Array) -> tuple[Array, Array]:
        """Return ``mu**(1 - p)`` and ``mu**(2 - p)``."""
        eta = eta.clip(-MAX_RAW_PREDICTION, MAX_RAW_PREDICTION)
        expected = _exponentiate(2 - self.power, eta)
        if self.power == 1.5:  # The default needs only one exponential.
            return 1 / expected, expected
        return _exponentiate(1 - self.power, eta), expected

    def compute_terms(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the actual and the expected term of the scores."""
        factor, expected = self._compute_powers(eta)
        return y * factor, expected

    def compute_loss(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return half of the deviances, apart from a term in y alone, and the scores."""
        factor, expected = self._compute_powers(eta)
        loss = _compute_box_cox(expected, eta, 2 - self.power)
        return loss - y * _compute_box_cox(factor, eta, 1 - self.power), y * factor - expected

    def compute_residuals(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the signed roots of the deviances, and the scores."""
        loss, scores = self.compute_loss(y, eta)
        minimum, rows = (
            np.full(len(y), -1 / (2 - self.power) if self.power < 2 else 0.0),
            y.nonzero(),
        )
        minimum[rows] = self.compute_loss(y[rows], np.log(y[rows]))[0]
        return np.copysign(np.sqrt(2 * np.maximum(loss - minimum, 0)), scores), scores

    def compute_information(self, eta: Array) -> Any:
        """Return the expected term."""
        return _exponentiate(2 - self.power, eta.clip(-MAX_RAW_PREDICTION, MAX_RAW_PREDICTION))

    def compute_curvature(self, actual: Array, expected: Array) -> Array:
        """Return the rate at which ``actual - expected`` falls with eta."""
        return (self.power - 1) * actual + (2 - self.power) * expected


def _compute_box_cox(power_of_x: Array, log_x: Array, exponent: float) -> Array:
    """Return ``(x**exponent - 1) / exponent``, or its limit at zero."""
    return (power_of_x - 1) / exponent if exponent else log_x


def _exponentiate(exponent: float, eta: Array) -> Array:
    return np.exp(exponent * eta) if exponent else np.ones_like(eta)
