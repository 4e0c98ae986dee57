"""Taking pipelines and searches apart."""

from collections.abc import Callable, Sequence
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from ._base import LinearRegressor
from ._frames import get_column_names


def unnest(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers, in order, and the model after them. A search gives its best."""
    if isinstance(model, FrozenEstimator):
        return unnest(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unnest(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    steps, last = unnest(model[-1])
    return [step for _, step in model.steps[:-1] if step not in (None, "passthrough")] + steps, last


def unnest_linear_model(model: Any, caller: str) -> tuple[list[Any], Any]:
    """Return the fitted transformers, and the regressor after them, which must be one of ours."""
    check_is_fitted(model)
    steps, regressor = unnest(model)
    if not isinstance(regressor, LinearRegressor):
        raise ValueError(
            f"{caller} needs a linear or log-link regressor of sklearn_catoni: alone, at the end "
            f"of a pipeline, or in a search with refit=True. Got {type(regressor).__name__}."
        )
    return steps, regressor


def collect_offset(regressor: Any, offset: Any) -> dict[str, Any]:
    """Return the keyword argument for an offset, if there is one."""
    if offset is not None and not has_fit_parameter(regressor, "offset"):
        raise ValueError(f"{type(regressor).__name__} takes no offset.")
    return {} if offset is None else {"offset": offset}


def transform(
    steps: Sequence[Any],
    X: Any,
    apply: Callable[[Any, Any], Any] = lambda step, X: step.transform(X),
) -> tuple[Any, list[str] | None]:
    """Apply the transformers; also return the columns' names, if all steps pass them on."""
    names = None
    for step in steps:
        X = apply(step, X)
        names = getattr(step, "feature_names_in_", names)
        columns = get_column_names(X)
        if columns is not None and all(isinstance(name, str) for name in columns):
            names = columns
        elif hasattr(step, "get_feature_names_out"):
            names = step.get_feature_names_out(names)
        else:
            names = None
    return X, None if names is None else list(names)
