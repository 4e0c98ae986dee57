"""Getting row weights through pipelines and other meta-estimators to the model inside."""

from inspect import Parameter, signature
from typing import Any

from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter
lazy from sklearn.pipeline import Pipeline

from ._fitting import is_routing_enabled

WEIGHTS = "sample_weight"
# The alias under which transformers get the user's own weights, without robustness or folds.
TRANSFORMER_WEIGHTS = "transformer_sample_weight"


def weight_keyword(estimator: Any, is_nested: bool = False) -> str:
    """Return the name under which `fit` takes weights, or say why they would be lost."""
    name = type(estimator).__name__
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        keyword = weight_keyword(last, is_nested=True)
        return keyword if is_routing_enabled() else f"{step}__{keyword}"
    if not (isinstance(estimator, BaseEstimator) and is_regressor(estimator)):
        raise ValueError(f"estimator must be a scikit-learn regressor; got {estimator!r}.")
    members = [member for _, member in getattr(estimator, "estimators", []) if member != "drop"]
    if any(weight_keyword(member, is_nested=True) != WEIGHTS for member in members):
        raise ValueError(
            f"The weights would not reach the last step of a pipeline in {name}. Turn on "
            "metadata routing, and ask for them by set_fit_request(sample_weight=True)."
        )
    if has_fit_parameter(estimator, WEIGHTS):
        is_routed = is_nested and is_routing_enabled()
        if is_routed and not consumes_metadata(estimator, WEIGHTS):
            raise ValueError(
                f"The weights would not reach {name}. With metadata routing, it must ask for "
                "them by set_fit_request(sample_weight=True)."
            )
        return WEIGHTS
    parameters = signature(estimator.fit).parameters.values()
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
        raise ValueError(f"estimator must take sample_weight in fit, which {name} does not.")
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return WEIGHTS if inner is None else weight_keyword(inner, is_nested=True)


def alias_transformer_weights(value: Any, is_in_transformer: bool = False) -> None:
    """Make the transformers in an estimator request `TRANSFORMER_WEIGHTS`, in place.

    Metadata routing would otherwise give them the weights that are meant for the regressor.
    """
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            alias_transformer_weights(item, is_in_transformer)
    elif isinstance(value, BaseEstimator):
        is_in_transformer |= hasattr(value, "transform") and not is_regressor(value)
        alias_transformer_weights(value.get_params(deep=False), is_in_transformer)
        takes_weights = hasattr(value, "set_fit_request") and has_fit_parameter(value, WEIGHTS)
        if is_in_transformer and takes_weights and consumes_metadata(value, WEIGHTS):
            value.set_fit_request(sample_weight=TRANSFORMER_WEIGHTS)


def takes_groups(estimator: Any) -> bool:
    """Test whether an estimator's `fit` has a use for `groups`, as a search's splitter may."""
    if is_routing_enabled():
        return consumes_metadata(estimator, "groups")
    return has_fit_parameter(estimator, "groups") or (
        hasattr(estimator, "cv")
        and any(
            parameter.kind is Parameter.VAR_KEYWORD
            for parameter in signature(estimator.fit).parameters.values()
        )
    )


def consumes_metadata(estimator: Any, name: str) -> bool:
    """Return whether an estimator's `fit` requests the metadata `name`."""
    return bool(get_routing_for_object(estimator).consumes("fit", [name]))
