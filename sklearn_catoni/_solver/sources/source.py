"""The interface between the statistics and the rows, wherever those are stored."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from .weights import Array, Weights
lazy from .problem import Problem

# Returns a result, after a pass over the rows if there has been none since it was requested.
type Deferred[Result] = Callable[[], Result]
# Maps a partition to a value for each of its rows.
type RowFunction = Callable[[Problem], Array]
# Values with their weights: all rows, or the bins of a fine histogram.
type Distribution = tuple[Array, Weights]


class Source(Protocol):
    """The rows of a regression: one `Problem` in memory, or one for each of many partitions.

    The functions that are passed may be sent to other machines, so they must hold no rows.
    """

    @property
    def sample(self) -> Problem:
        """The pilot sample, which covers every direction of X. Small data is its own sample."""

    @property
    def row_count(self) -> int:
        """The number of rows."""

    def request(self, reducer: Callable[[Problem], Any]) -> Deferred[Any]:
        """Request the total of a summary of each partition. Pending requests share one pass."""

    def reduce(self, reducer: Callable[[Problem], Any]) -> Any:
        """Return that total now."""

    def transform(self, step: Callable[[Problem], Problem]) -> Self:
        """Return the source with a function applied to each partition."""

    def request_distribution(self, get_values: RowFunction) -> Deferred[Distribution]:
        """Request the distribution of a function of the rows."""

    def compute_quantile(self, get_values: RowFunction, level: float) -> float:
        """Return a quantile of a function of the rows, to within one row."""


def add_summaries(first: Any, second: Any) -> Any:
    """Add two summaries: tuples by their entries, and None as zero."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(add_summaries, first, second, strict=True))
    return first + second
