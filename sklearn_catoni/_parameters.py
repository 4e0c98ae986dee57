"""Checks of parameters, whose errors name the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

# name: (least, greatest, which ends are allowed, values allowed besides)
NUMBERS: dict[str, tuple[float, float, str, tuple[Any, ...]]] = {
    "alpha": (0, np.inf, "[)", ("auto",)),
    "moment": (1, 2, "(]", ()),
    "power": (1, 2, "[]", ()),
    "scale": (0, np.inf, "()", ("auto",)),
    "contamination": (0, 0.5, "[]", ("auto",)),
    "l1_penalty": (0, np.inf, "[)", ()),
    "l2_penalty": (0, np.inf, "[)", ()),
    "l1_radius": (0, np.inf, "[)", (None,)),
    "learning_rate": (0, np.inf, "()", ("auto",)),
    "tol": (0, np.inf, "[)", ()),
    "eps": (0, 1, "()", ()),
    "delta": (0, 1, "()", ()),
    "confidence_level": (0, 1, "()", ()),
    "moment_bound": (0, np.inf, "()", (None,)),
}
# name: (least, values allowed besides)
COUNTS: dict[str, tuple[int, tuple[Any, ...]]] = {
    "max_iter": (1, ()),
    "n_blocks": (1, ("auto",)),
    "verbose": (0, (True, False)),
    "lags": (0, (None, "auto")),
}
CHOICES: dict[str, tuple[Any, ...]] = {
    "influence": ("auto", "narrow", "wide"),
    "solver": ("auto", "gd", "double_weighted"),
    "gradient": ("catoni", "trimmed", "mean"),
    "method": ("geometric", "medoid"),
    "weight_type": ("auto", "frequency", "relative", "precision"),
    "update": ("newton", "exact", "double_weighted"),
    "kind": ("observation", "mean"),
    "fit_intercept": (True, False),
    "positive": (True, False),
    "warm_start": (True, False),
}
# The power of the weights that evens out the noise. For the other types it is estimated.
NOISE_EXPONENTS = {"precision": 0.5}


def _among(value: Any, options: Collection[Any]) -> bool:
    return isinstance(value, str | bool | np.bool_ | None) and value in options


def check_number(
    name: str, value: Any, low: float, high: float, ends: str, others: tuple[Any, ...] = ()
) -> None:
    """Require a number in an interval whose `ends` are like ``"[)"``, or one of `others`."""
    if _among(value, others):
        return
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (
        low < number < high or (number, ends[0]) == (low, "[") or (number, ends[1]) == (high, "]")
    ):
        refuse(name, value, f"a number in {ends[0]}{low}, {high}{ends[1]}", others)


def check_count(name: str, value: Any, least: int, others: tuple[Any, ...] = ()) -> None:
    """Require a whole number, or one of `others`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (_among(value, others) or (whole and value >= least)):
        refuse(name, value, f"an integer of at least {least}", others)


def refuse(name: str, value: Any, wanted: str, others: tuple[Any, ...] = ()) -> None:
    """Say what a parameter must be."""
    raise ValueError(f"{name} must be {' or '.join([*map(repr, others), wanted])}; got {value!r}.")


def check_parameters(**parameters: Any) -> None:
    """Check the parameters whose names mean the same throughout the library."""
    for name, value in parameters.items():
        if name in NUMBERS:
            check_number(name, value, *NUMBERS[name])
        elif name in COUNTS:
            check_count(name, value, *COUNTS[name])
        elif name == "n_jobs" and not (value is None or (isinstance(value, Integral) and value)):
            refuse(name, value, "an integer other than 0", (None,))
        elif name == "random_state" and not isinstance(value, np.random.RandomState):
            check_count(name, value, 0, (None,))
        elif name in CHOICES and not _among(value, CHOICES[name]):
            refuse(name, value, f"one of {CHOICES[name]}")


def given(value: Any) -> Any:
    """Turn ``"auto"`` into the solver's None, and any other number into a float."""
    return None if value is None or isinstance(value, str) else float(value)
