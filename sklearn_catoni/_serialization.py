"""The format version of stored objects, and the migrations from earlier formats.

A stored state holds builtins, arrays and the user's own objects. The only names of this library
in a pickle are those of the stored class and of this module, so the solver can be renamed freely.
Formats 1 to 4 carry no version, and are told apart by their attributes.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from inspect import signature
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin
lazy import torch

lazy from ._tables import Table

FORMAT_VERSION = 6
VERSION_KEY = "_format_version"

type State = dict[str, Any]


def add_version(state: State) -> State:
    """Return a copy of a state, marked with the current format."""
    return state | {VERSION_KEY: FORMAT_VERSION}


def split_version(state: State) -> tuple[int | None, State]:
    """Return the format version, which is None before format 5, and the state without it."""
    state = dict(state)
    version = state.pop(VERSION_KEY, None)
    if version is not None and version > FORMAT_VERSION:
        raise ValueError(
            f"This object was stored in format {version}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sklearn-catoni."
        )
    return version, state


# Estimators


class VersionedStateMixin:
    """Stores an estimator with the format version, and migrates it when it is loaded."""

    def __getstate__(self) -> State:
        return add_version(super().__getstate__())  # type: ignore[arg-type]

    def __setstate__(self, state: State) -> None:
        version, state = split_version(state)
        if version is None:
            state = _migrate_unversioned_estimator(type(self), state)
        if version != FORMAT_VERSION:
            state = _migrate_format_5_estimator(type(self), state)
        super().__setstate__(state)  # type: ignore[misc]


def _migrate_format_5_estimator(estimator_class: type, state: State) -> State:
    parameters = signature(estimator_class).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if "coef_" in state:
        coef, added = state["coef_"], dict[str, Any](_exclusion_errors=[], _profile=None)
        defaults |= added if coef.ndim == 1 else {name: [added[name]] * len(coef) for name in added}
    return defaults | state


def _migrate_unversioned_estimator(estimator_class: type, state: State) -> State:
    if "coef_" in state and hasattr(estimator_class, "summary"):
        # Format 1 has neither, so its intervals are those of least squares, on unchecked data.
        state = {"_score_rungs": [], "_checksums": None} | state
    if "_rules" in state:
        state["_rules"] = _convert_format_4_record(state["_rules"])
    slope, shift = state.pop("slope_", 1.0), state.pop("shift_", 0.0)
    if (slope, shift) != (1, 0):
        state["estimator_"] = RescaledRegressor(state["estimator_"], slope, shift)
    return state


class RescaledRegressor(RegressorMixin, BaseEstimator):
    """The inner model of a wrapper of format 1 or 2, with the affine map of its predictions."""

    def __init__(self, estimator: Any, slope: float, shift: float):
        self.estimator = estimator
        self.slope = slope
        self.shift = shift

    def predict(self, X: Any, **params: Any) -> Any:
        """Return ``slope * estimator.predict(X) + shift``."""
        return self.slope * self.estimator.predict(X, **params) + self.shift

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not name.endswith("_"):
            raise AttributeError(name)
        return getattr(self.estimator, name)


# Instances of solver classes, which formats 1 to 4 stored


class _Format4Record:
    """Receives the fields of a pickled dataclass of ``_solver.rules``, whose name it has."""


def _make_threshold(variable: State, limit: float, above_only: bool = False) -> State:
    lower = -math.inf if above_only else -limit
    return {"type": "threshold", "variable": variable, "lower": lower, "upper": limit}


def _convert_far_target(centre: float, limit: float) -> State:
    return _make_threshold({"type": "target", "centre": centre, "exponent": 0.0}, limit)


def _convert_beyond(line: State, limit: float, above_only: bool) -> State:
    return _make_threshold({"type": "residual", "line": line, "exponent": 0.0}, limit, above_only)


def _make_log_condition(rule: list[State], weight_exponent: float, offset_exponent: float) -> State:
    exponents = {"weight_exponent": weight_exponent, "offset_exponent": offset_exponent}
    transform = {"type": "log_amounts", "unit": 1.0, "shift": 0.0} | exponents
    # The log of zero is clipped near -708, and format 4 never excluded a zero.
    target = {"type": "target", "centre": 0.0, "exponent": 0.0}
    is_positive = _make_threshold(target, -700.0, above_only=True)
    return {"type": "transformed", "transform": transform, "rule": [*rule, is_positive]}


def _convert_large_amount(limit: float) -> State:
    target = {"type": "target", "centre": 0.0, "exponent": 0.0}
    return _make_log_condition([_make_threshold(target, math.log(limit), True)], 1.0, 0.0)


FORMAT_4_CONVERTERS: dict[str, Callable[..., State]] = {
    "Line": partial(dict, type="line"),
    "Ellipsoid": partial(dict, type="ellipsoid"),
    "Listed": partial(dict, type="indices"),
    "NonZero": partial(dict, type="nonzero_target"),
    "Unpredicted": partial(dict, type="prediction_ratio"),
    "Outlying": partial(dict, type="studentized_residual"),
    "Remote": partial(dict, type="distance"),
    "FarTarget": _convert_far_target,
    "Beyond": _convert_beyond,
    "LargeAmount": _convert_large_amount,
    "OnLogs": partial(_make_log_condition, weight_exponent=0.0, offset_exponent=1.0),
}


def _register_format_4_module() -> None:
    """Let pickle resolve the classes of a module that no longer exists."""
    module = ModuleType("sklearn_catoni._solver.rules")
    for name in FORMAT_4_CONVERTERS:
        setattr(module, name, type(name, (_Format4Record,), {}))
    sys.modules[module.__name__] = module


_register_format_4_module()


def _convert_format_4_record(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_convert_format_4_record(item) for item in value]
    if not isinstance(value, _Format4Record):
        return value
    fields = {name: _convert_format_4_record(item) for name, item in vars(value).items()}
    return FORMAT_4_CONVERTERS[type(value).__name__](**fields)


# Tables


def restore_table(state: State) -> Any:
    """Rebuild a table of `summary` or `contrast` from its ``frame`` and ``attrs``."""
    state = split_version(state)[1]
    table = Table(state["frame"])
    table.attrs = state["attrs"]
    return table


# PyTorch modules


def migrate_module(state: State) -> State:
    """Return the attributes of a pickled loss in the current format, without the version."""
    version, state = split_version(state)
    if version is not None:
        return state
    if "_phi" in state:
        influence = vars(state.pop("_phi"))
        state |= {"influence": influence["kind"], "moment": influence["moment"]}
    if state.pop("_home", None) is not None:
        # Formats 1 and 2 kept the state in parts, and their "auto" was the quantile rule.
        parts = [torch.as_tensor(part) for part in state["_state"]]
        state["_state"] = torch.hstack(parts or [torch.empty(0)])
        if state["alpha"] == "auto":
            state["alpha"] = "quantile"
    return state
