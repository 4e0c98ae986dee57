"""Notifying a listener that a stage of a linear fit has ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The robust start, the screening, the cutoff path and the final solve.
STAGE_COUNT = 4

_LISTENER: ContextVar[Callable[[], None] | None] = ContextVar("listener", default=None)


def end_stage() -> None:
    """Call the listener, if there is one."""
    if listener := _LISTENER.get():
        listener()


@contextmanager
def use_listener(listener: Callable[[], None] | None) -> Iterator[None]:
    """Have a function called at the end of each stage."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
