"""Catoni's influence functions (Fang, Li and Samorodnitsky, section 6)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Influence:
    """The narrowest or widest function that satisfies the paper's bounds (2.5).

    ``kind="auto"`` acts as the narrow one, and lets the automatic fit try both.
    """

    kind: str = "narrow"
    moment: float = 2.0

    @cached_property
    def constant(self) -> float:
        """The paper's C, which is 1/2 for a finite variance."""
        excess = self.moment - 1
        return (excess / self.moment) ** (self.moment / 2) * ((1 - excess) / excess) ** (
            (1 - excess) / 2
        )

    @cached_property
    def saturation_point(self) -> float:
        """The point beyond which the narrow function is flat."""
        return (self.moment * self.constant) ** (-1 / (self.moment - 1))

    def __call__(self, x: Any, xp: Any = np) -> tuple[Any, Any]:
        """Return phi(x) and phi'(x), for the arrays of the namespace `xp`."""
        inner, power = self._compute_terms(x, xp)
        return xp.copysign(xp.log1p(inner), x), self._compute_derivative(inner, power)

    def value(self, x: Any) -> Any:
        """Return only phi(x)."""
        return np.copysign(np.log1p(self._compute_terms(x, np)[0]), x)

    def derivative(self, x: Any, xp: Any = np) -> Any:
        """Return only phi'(x), which is a row's robustness weight."""
        if self.kind != "wide" or self.moment < 2:
            return self._compute_derivative(*self._compute_terms(x, xp))
        # The same with fewer operations, since the automatic fit spends its time here.
        shifted = abs(x)
        shifted += 1
        shifted += 1 / shifted
        return 2 / shifted

    def derivatives(self, x: Any) -> tuple[Any, Any]:
        """Return phi'(x) and phi''(x); the latter is capped where it is unbounded, at zero."""
        inner, power = self._compute_terms(x, np)
        first = self._compute_derivative(inner, power)
        growth = 1.0
        if self.moment < 2:
            relative = np.maximum(np.abs(x) / self.saturation_point, 1e-3)
            growth = (self.moment - 1) / self.saturation_point * relative ** (self.moment - 2)
        second = growth / (1 + inner) - first**2
        if self.kind != "wide":
            second *= -1.0 * (power < 1)
        return first, np.sign(x) * second

    def _compute_terms(self, x: Any, xp: Any) -> tuple[Any, Any]:
        """Return the logarithm's argument less one, and the derivative of its power term."""
        wide = self.kind == "wide"
        # The wide function is only cut where its square would overflow.
        size = abs(x).clip(max=xp.finfo(x.dtype).max ** 0.49 if wide else self.saturation_point)
        power = size if self.moment == 2 else (size / self.saturation_point) ** (self.moment - 1)
        inner = power * (1 / self.moment)
        inner += 1 if wide else -1
        inner *= size
        return inner, power

    def _compute_derivative(self, inner: Any, power: Any) -> Any:
        derivative = 1 + power if self.kind == "wide" else 1 - power
        derivative /= 1 + inner
        return derivative

    def compute_theorem_alpha(self, size: float, moment_bound: float, delta: float) -> float:
        """Return the alpha of Theorem 1 for a sample of the given size."""
        ratio = np.log(2 / delta) / (size * self.constant * moment_bound)
        return float((ratio / 2 ** (self.moment - 1)) ** (1 / self.moment))

    def meets_conditions(self, size: float, delta: float) -> bool:
        """Test Theorem 1's conditions (2.7) to (2.9), at its own alpha.

        They depend on the unit of x, but the estimate and its bound do not. So it is enough
        that they hold in one unit, and the bound on the moment drops out.
        """
        excess, rate = self.moment - 1, np.log(2 / delta) / size
        alpha = self.compute_theorem_alpha(size, 1.0, delta)
        growth = self.constant * (2 * alpha) ** excess
        half_bound = growth + rate / alpha
        # The factor on x that suits (2.9) best, among those that meet (2.7).
        unit = max(
            (excess * growth / half_bound) ** (1 / self.moment), (2 * growth) ** (1 / excess)
        )
        meets_2_8 = alpha * growth + rate <= excess / (2 * self.moment) * self.saturation_point
        return bool(meets_2_8 and half_bound * unit + growth / unit**excess < 1)
