"""Hill's estimate of a tail index."""

import numpy as np
from numpy.typing import ArrayLike

from .._parameters import check_count
from .._solver.sources.weights import Array
from .._validation import check_vector

FEWEST_RESIDUALS = 10


def residual_sizes(residuals: ArrayLike) -> Array:
    """Return the non-zero distances from the median, largest first."""
    values = check_vector(residuals, "residuals")
    sizes = np.abs(values - np.median(values))
    return np.sort(sizes[sizes > 0])[::-1]


def hill(sizes: Array, n_tail: int | None = None) -> tuple[float, int]:
    """Return the tail index of falling sizes, and how many of them it rests on."""
    if len(sizes) < FEWEST_RESIDUALS:
        raise ValueError(
            f"A tail index needs {FEWEST_RESIDUALS} residuals that differ from their median."
        )
    n_tail = n_tail or int(min(2 * np.sqrt(len(sizes)), len(sizes) / 5))
    if n_tail >= len(sizes):
        raise ValueError(f"n_tail must be below the {len(sizes)} residuals that are not tied.")
    mean_excess = np.log(sizes[:n_tail] / sizes[n_tail]).mean()
    return float(1 / mean_excess) if mean_excess else np.inf, n_tail


def tail_index(residuals: ArrayLike, *, n_tail: int | None = None) -> float:
    """Estimate the power ``a`` at which ``P(|residual| > t)`` falls like ``t ** -a``.

    Below 2 the noise has no variance, and least squares is at the mercy of a few rows.
    Below about 4 a robust fit still gains much. Gaussian noise has no such power: it
    gives about 4 at 200 rows, 6 at 2,000 and 8 at 20,000.

    This is Hill's estimate. Its standard error is about ``a / sqrt(n_tail)``.

    Parameters
    ----------
    residuals : array-like of shape (n_samples,)
        Residuals, best those of a robust fit. They are measured from their median.
    n_tail : int, default=None
        How many of the largest to use. None is ``2 * sqrt(n_samples)``, or a fifth of
        them if that is less.

    Returns
    -------
    float
        The tail index.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni.diagnostics import tail_index
    >>> round(tail_index(np.random.default_rng(0).standard_cauchy(100_000)))
    1
    """
    check_count("n_tail", n_tail, 1, (None,))
    return hill(residual_sizes(residuals), n_tail)[0]
