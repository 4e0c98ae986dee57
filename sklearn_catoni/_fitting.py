"""What every `fit` does besides fitting: report its progress, and leave no trace if it fails."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, cast

from sklearn import get_config
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import CALLBACK_METHODS, process_routing

from ._solver.progress import STAGE_COUNT, use_listener

# The metadata for the callbacks, by the name of the hook that receives it.
type CallbackMetadata = dict[str, dict[str, Any]]


def fit_method[Method: Callable[..., Any]](fit: Method) -> Method:
    """Decorate `fit`. If it raises an error, the estimator is put back as it was."""
    inner = with_callbacks(fit)

    @wraps(fit)
    def atomic(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(estimator))
        try:
            return inner(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, atomic)


def is_routing_enabled() -> bool:
    """Return whether scikit-learn's metadata routing is on."""
    return get_config()["enable_metadata_routing"]


def route_to_callbacks(estimator: Any, params: dict[str, Any], **named: Any) -> CallbackMetadata:
    """Route the `named` arguments of `fit`, and its further `params`.

    Without metadata routing, scikit-learn's callbacks take only ``sample_weight``.
    """
    named = {name: value for name, value in named.items() if value is not None}
    if is_routing_enabled():
        routed = process_routing(estimator, "fit", **named, **params)["callback"]
        return {hook: routed[hook] for hook in CALLBACK_METHODS}
    if params:
        raise ValueError(
            f"{type(estimator).__name__}.fit got the unexpected arguments {sorted(params)}. "
            "Further arguments need metadata routing."
        )
    return dict.fromkeys(CALLBACK_METHODS, named)


class Progress:
    """The steps of one fit, as tasks of scikit-learn's callbacks. They cannot be cut short."""

    def __init__(self, estimator: Any, root: Any, n_steps: int, metadata: CallbackMetadata):
        self._estimator, self._root, self._n_left = estimator, root, n_steps
        self._metadata = metadata
        self._task: Any = None

    def advance(self) -> None:
        """End the current step, and begin the next if one is left."""
        self.end_step()
        if self._n_left:
            self._n_left -= 1
            self._task = self._root.subcontext("step")
            self.begin_task(self._task)

    def end_step(self) -> None:
        """End the current step, if there is one."""
        if self._task is not None:
            self.end_task(self._task)
        self._task = None

    def begin_task(self, task: Any, **arguments: Any) -> None:
        """Call the callbacks' hook for the beginning of a task."""
        metadata = self._metadata["on_fit_task_begin"]
        task.call_on_fit_task_begin(estimator=self._estimator, metadata=metadata, **arguments)

    def end_task(self, task: Any, **arguments: Any) -> None:
        """Call the callbacks' hook for the end of a task."""
        metadata = self._metadata["on_fit_task_end"]
        task.call_on_fit_task_end(estimator=self._estimator, metadata=metadata, **arguments)

    def passed_to(self, inner: Any) -> AbstractContextManager[Any]:
        """Let an inner estimator report within the current step, if it can."""
        can_report = self._task is not None and hasattr(inner, "set_callbacks")
        return self._task.propagate_callback_context(inner) if can_report else nullcontext()


@contextmanager
def reporting(
    estimator: Any, X: Any, y: Any, metadata: CallbackMetadata, n_steps: int | None = None
) -> Iterator[Progress]:
    """Report a fit of at most `n_steps` steps, or else the stages of one linear fit.

    The estimator must be fitted when the block ends, since callbacks may then score it.
    """
    root = estimator._init_callback_context(max_subtasks=n_steps or STAGE_COUNT)
    progress = Progress(estimator, root, n_steps or STAGE_COUNT, metadata)
    progress.begin_task(root, X=X, y=y)
    progress.advance()
    with use_listener(None if n_steps else progress.advance):
        yield progress
    progress.end_step()
    progress.end_task(root, X=X, y=y, reconstruction_attributes={})
