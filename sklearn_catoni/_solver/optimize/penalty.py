"""Penalties and constraints on the coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..sources.weights import Array
from ..sources.whitening import Ridge

# At least this many coefficients may leave zero in one step, and at most as many as
# have left it already: more would mostly have to be reset.
FEWEST_ENTERING = 10


@dataclass(frozen=True)
class Penalty:
    """``l1 * |coef|_1 + l2 * |coef|**2 / 2``, over ``|coef|_1 <= radius`` and a sign.

    In both norms, each coefficient's term is multiplied by its entry in `factors`, if any.
    """

    l1: float = 0.0
    l2: float = 0.0
    radius: float | None = None
    positive: bool = False
    factors: tuple[float, ...] | None = None

    @property
    def is_smooth(self) -> bool:
        """Whether nothing holds coefficients at exactly zero."""
        return not (self.l1 or self.positive or self.radius is not None)

    @property
    def is_none(self) -> bool:
        """Whether the coefficients are free."""
        return self.is_smooth and not self.l2

    @cached_property
    def weights(self) -> Ridge:
        """The factors, as an array or as 1."""
        return 1.0 if self.factors is None else np.array(self.factors)

    @property
    def ridge(self) -> Ridge:
        """The curvature that the l2 part adds to each coefficient."""
        return self.l2 * self.weights if self.l2 else 0.0

    def shrinks(self, columns: Array) -> bool:
        """Test whether the coefficients of all these columns are kept finite."""
        is_bounded = bool(self.l1 or self.l2 or self.radius is not None)
        return is_bounded and (self.factors is None or all(self.factors[j] for j in columns))

    def evaluate(self, theta: Array) -> float:
        """Return the penalty."""
        if not (self.l1 or self.l2):
            return 0.0
        sizes = np.abs(theta[1:])
        return float((self.weights * sizes) @ (self.l1 + self.l2 / 2 * sizes))

    def compute_l2_gradient(self, theta: Array) -> Array | float:
        """Return the gradient of the l2 part."""
        return np.append(0, self.ridge * theta[1:]) if self.l2 else 0.0

    def compute_l1_gradient(self, signs: Array) -> Array:
        """Return the gradient of the l1 norm, given the signs of all of theta."""
        return signs if self.factors is None else np.append(0, self.weights * signs[1:])

    def choose_signs(self, theta: Array, gradient: Array, variance: Array) -> Array:
        """Return the sign that each coefficient may have after a step, or 0 to stay zero."""
        signs, descent = np.sign(theta[1:]), -gradient[1:]
        threshold = np.finfo(float).max ** 0.5 if self.radius == 0 else self.l1
        if self.radius and (weighted_signs := self.weights * signs).any():
            # On the ball, an entering coefficient needs a larger gradient than those it displaces.
            threshold = max(
                threshold, descent @ np.sign(weighted_signs) / np.abs(weighted_signs).sum()
            )
        excess = (descent if self.positive else np.abs(descent)) - threshold * self.weights
        entering = np.flatnonzero((signs == 0) & (excess > 0) & (variance > 0))
        gains = excess[entering] ** 2 / variance[entering]
        entering = entering[np.argsort(-gains)[: max(FEWEST_ENTERING, np.count_nonzero(signs))]]
        signs[entering] = np.sign(descent[entering])
        return signs

    def project(self, theta: Array) -> Array:
        """Return a nearby fit that meets the constraints."""
        if self.is_smooth:
            return theta
        coef = np.maximum(theta[1:], 0) if self.positive else theta[1:]
        if self.radius is not None and (norm := np.abs(self.weights * coef).sum()) > self.radius:
            coef = np.where(self.weights > 0, coef * (self.radius / norm), coef)
        return np.concatenate([theta[:1], coef])


NO_PENALTY = Penalty()
