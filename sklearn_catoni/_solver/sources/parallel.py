"""Running a function on blocks of rows, in a loop or in threads.

Results come back in the blocks' order, and the blocks do not depend on the number of threads.
So neither do sums of the results.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

from threadpoolctl import threadpool_limits

_POOL: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def map_blocks(function: Callable[[Any], Any], blocks: Sequence[Any]) -> Iterable[Any]:
    """Apply a function to each block, in the threads of the current `use_threads`, if any."""
    pool = _POOL.get() if len(blocks) > 1 else None
    return map(function, blocks) if pool is None else pool.map(function, blocks)


class _SerialBlas:
    """Keeps BLAS to one thread while anyone needs that, since its setting is the process's."""

    def __init__(self) -> None:
        self._lock, self._user_count, self._limits = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._user_count:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._limits.close()


_SERIAL_BLAS = _SerialBlas()


@contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    """Give the blocks to this many threads, instead of BLAS's own."""
    if thread_count == 1:
        yield
        return
    with _SERIAL_BLAS, ThreadPoolExecutor(thread_count) as pool:
        token = _POOL.set(pool)
        try:
            yield
        finally:
            _POOL.reset(token)
