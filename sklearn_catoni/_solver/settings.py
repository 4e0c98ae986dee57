"""The estimators' parameters, as the solver takes them."""

from dataclasses import dataclass, replace

from .influence import Influence
from .optimize.penalty import NO_PENALTY, Penalty

AUTOMATIC = Influence("auto")


@dataclass(frozen=True)
class Settings:
    """None stands for ``"auto"``. `noise_exponent` is 1/2 for precision weights."""

    alpha: float | None
    influence: Influence = AUTOMATIC
    scale: float | None = None
    contamination: float | None = None
    penalty: Penalty = NO_PENALTY
    solver: str = "auto"
    learning_rate: float | None = None
    tol: float = 1e-4
    max_iter: int = 1000
    noise_exponent: float | None = None

    def divide_deviance(self, unit: float) -> Settings:
        """Return the same settings for a deviance that is divided by `unit`."""
        if unit == 1:
            return self
        penalty = replace(self.penalty, l1=self.penalty.l1 / unit, l2=self.penalty.l2 / unit)
        return replace(self, penalty=penalty, scale=self.scale and self.scale / unit**0.5)


#: The automatic fit of all rows.
UNSCREENED = Settings(None, contamination=0.0)
