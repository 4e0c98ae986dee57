"""The quantities of S. Mendelson, "Learning without Concentration" (2014)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils import Bunch, check_array, check_random_state

from .._parameters import check_count, check_parameters
from .._solver.sources.design import Design
from .._solver.sources.problem import Problem
from .._solver.sources.sparse import make_design
from .._solver.sources.weights import Array, Weights
from .._solver.sources.whitening import Whitener, request_gram
from .._validation import X_FORMAT, canonical, check_vector, refuse_ambiguous

# The search descends from this many starts of each kind, for this many steps, on at
# most this many rows.
N_STARTS, N_STEPS, SEARCH_ROWS = 6, 40, 20_000
# Theorem 3.1 holds for every tau, and the best of these is taken.
TAUS = np.array([0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75])


def _read(X: ArrayLike) -> tuple[Design, Whitener]:
    """Return X and its second moments, only their diagonal if rows are too few for more."""
    refuse_ambiguous(X=X)
    design = make_design(
        canonical(check_array(X, ensure_min_samples=4, input_name="X", **X_FORMAT))
    )
    zeros, weights = np.zeros(design.row_count), Weights.make_equal(design.row_count)
    full = design.column_count <= min(design.row_count / 2, 2000)
    whitener = request_gram(
        Problem(design, zeros, zeros, weights, fit_intercept=False), full
    )().make_whitener()
    if not whitener.gram.variance.any():
        raise ValueError("X is all zeros.")
    return design, whitener if full else whitener.drop_correlations()


def _values(design: Design, whitener: Whitener, directions: Array) -> Array:
    """Return the linear functions with these whitened coefficients, by rows, at unit norm."""
    values = design.predict(whitener.unwhiten(directions)).T
    return values / np.sqrt(np.mean(values**2, axis=0) + 1e-300)


def _search(design: Design, whitener: Whitener, u: float, rng: Any) -> Array:
    """Descend a smoothed share of large values; return the best direction found."""
    remote = np.argsort(-whitener.distances(design))[:N_STARTS]
    starts = whitener.whiten(np.pad(design.take(remote), [(0, 0), (1, 0)]))
    directions = np.vstack([starts, rng.normal(size=(N_STARTS, whitener.rank))])
    for length in np.geomspace(0.5, 0.01, N_STEPS):
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
        values = _values(design, whitener, directions)
        above = expit((np.abs(values) / u - 1) * 4)
        slopes = whitener.whiten(design.project((above * (1 - above) * np.sign(values)).T))
        slopes -= directions * np.sum(slopes * directions, axis=1, keepdims=True)
        directions -= length * slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
    return directions[np.mean(np.abs(_values(design, whitener, directions)) >= u, axis=0).argmin()]


def _small_ball(design: Design, whitener: Whitener, levels: Array, rng: Any) -> Array:
    rows = rng.permutation(design.row_count)[: 2 * SEARCH_ROWS]
    halves = [design.select_rows(np.sort(half)) for half in np.array_split(rows, 2)]
    norms, ones = np.sqrt(whitener.gram.variance), np.ones(design.row_count)

    def least_share(u: float) -> float:
        counts = design.sum_entries(lambda x, j: 1.0 * (np.abs(x) >= u * norms[j]), ones, ones)
        # A direction is judged on rows that did not choose it, or luck would pass for shape.
        found = [
            np.mean(
                np.abs(_values(judge, whitener, _search(searched, whitener, u, rng)[None])) >= u
            )
            for searched, judge in (halves, halves[::-1])
        ]
        return min(counts[norms > 0].min() / design.row_count, float(np.mean(found)))

    return np.array([least_share(u) for u in levels])


def small_ball(X: ArrayLike, u: ArrayLike, *, random_state: Any = 0) -> Any:
    """Estimate ``Q(u)``, the least ``P(|h(X)| >= u * |h|)`` over linear functions ``h``.

    ``|h|`` is the root mean square. Gaussian features have ``2 * (1 - Phi(u))``. A value
    near zero means that some combination of the columns rests on a few rows.

    The infimum is searched, not certified: the true one can be lower. Every column is
    tried, and so are directions found by descent on one half of the rows and measured
    on the other.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The features, taken as they are. Add a column of ones for an intercept.
    u : float or array-like
        One positive level, or several.
    random_state : int, RandomState or None, default=0
        Seeds the search.

    Returns
    -------
    float or ndarray
        ``Q(u)``, shaped like `u`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni.diagnostics import small_ball
    >>> round(small_ball(np.random.default_rng(0).normal(size=(20_000, 3)), 1.0), 1)
    0.3
    """
    levels = check_vector(np.ravel(u), "u")
    if levels.min() <= 0:
        raise ValueError(f"u must be positive; got {u!r}.")
    shares = _small_ball(*_read(X), levels, check_random_state(random_state))
    return shares.reshape(np.shape(u)) if np.ndim(u) else float(shares[0])


def _supremum(
    design: Design, whitener: Whitener, noise: Array, radius: float | None, n_draws: int, rng: Any
) -> Callable[[float], Array]:
    """Return ``r -> sup |mean(signs * noise * h(X))| / r`` over ``|h| <= r``, for each draw."""

    def signed(rows: slice) -> Array:
        return noise[rows] * rng.choice([-1.0, 1.0], (len(noise[rows]), n_draws)).T

    means = design.project(signed) / design.row_count
    if radius is None:
        return lambda r: np.linalg.norm(whitener.whiten(means), axis=1)
    # Split each vector in two: the l1 ball bounds the part up to a level, and the L2 ball
    # the excess. The best split is the exact supremum if the columns are uncorrelated.
    levels = np.linspace(0, 1, 41)[:, None] * np.abs(means[:, 1:]).max(axis=1)
    excess = [whitener.whiten(means - means.clip(-cut[:, None], cut[:, None])) for cut in levels]
    lengths = np.linalg.norm(excess, axis=2)
    return lambda r: np.min(2 * radius * levels / r + lengths, axis=0)


def _least_radius(excess: Callable[[float], float]) -> float:
    """Return where a falling function of the radius reaches zero."""
    if excess(1e-100) <= 0:
        return 0.0
    return np.inf if excess(1e100) > 0 else float(10 ** brentq(lambda e: excess(10**e), -100, 100))


def mendelson_bound(
    X: ArrayLike,
    residuals: ArrayLike,
    *,
    l1_radius: float | None = None,
    delta: float = 0.05,
    n_draws: int = 200,
    random_state: Any = 0,
) -> Bunch:
    """Estimate Mendelson's two complexities, and the error bound of his Theorem 3.1.

    The bound is on the root mean square distance between the least squares fit over the
    class and the best member of the class. It says which regime rules: the noise, or the
    number of functions that the rows cannot tell apart.

    It is a guide to rates, and too loose to serve as an error bar. For Gaussian features
    it is 500 to 1,000 times the true error, and without an `l1_radius` it is infinite
    below about 6,500 rows for each column. It rests on :func:`small_ball`, which is
    searched, not certified.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The features. With under two rows for each column, or over 2,000 columns, they
        are taken to be uncorrelated.
    residuals : array-like of shape (n_samples,)
        A stand-in for the noise, such as held-out residuals.
    l1_radius : float, default=None
        The radius of the l1 ball of coefficients. None is all linear functions.
    delta : float, default=0.05
        The chance of failure that is allowed to the noise.
    n_draws : int, default=200
        The number of draws of random signs.
    random_state : int, RandomState or None, default=0
        Seeds them, and the search.

    Returns
    -------
    :class:`~sklearn.utils.Bunch`
        ``tau`` and ``small_ball``: the level that gives the least bound, and ``Q(2 tau)``.
        ``noise_complexity``: ``alpha*(tau**2 Q / 16, delta / 4)``.
        ``intrinsic_complexity``: ``beta*(tau Q / 16)``.
        ``bound``: twice the larger of the two, which holds with ``probability``.
        ``regime``: ``"noise"`` or ``"intrinsic"``, whichever is larger.
        ``rate`` and ``rate_regime``: the larger complexity and its name, with both
        ``gamma`` set to 1. These are free of the theorem's cautious constants, and are
        the better guide at practical sizes, but guarantee nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_catoni.diagnostics import mendelson_bound
    >>> rng = np.random.default_rng(0)
    >>> X, noise = rng.normal(size=(200, 500)), rng.normal(size=200)
    >>> mendelson_bound(X, noise / 1000, l1_radius=1.0).regime
    'intrinsic'
    """
    check_parameters(l1_radius=l1_radius, delta=delta)
    check_count("n_draws", n_draws, 1)
    (design, whitener), rng = _read(X), check_random_state(random_state)
    noise = check_vector(residuals, "residuals", design.row_count)
    plain, noisy = (
        _supremum(design, whitener, factors, l1_radius, n_draws, rng)
        for factors in (np.ones(len(noise)), noise)
    )

    def complexities(noise_gamma: float, gamma: float) -> tuple[float, float]:
        return (
            _least_radius(lambda r: np.quantile(noisy(r), 1 - delta / 4) / r - noise_gamma),
            _least_radius(lambda r: plain(r).mean() - gamma),
        )

    rates = complexities(1.0, 1.0)

    def apply_theorem(tau: float, share: float) -> Bunch:
        alpha, beta = complexities(tau**2 * share / 16, tau * share / 16)
        return Bunch(
            tau=float(tau),
            small_ball=float(share),
            noise_complexity=alpha,
            intrinsic_complexity=beta,
            bound=2 * max(alpha, beta),
            probability=max(1 - delta - 2 * float(np.exp(-len(noise) * share**2 / 2)), 0.0),
            regime="noise" if alpha > beta else "intrinsic",
            rate=max(rates),
            rate_regime="noise" if rates[0] > rates[1] else "intrinsic",
        )

    results = map(apply_theorem, TAUS, _small_ball(design, whitener, 2 * TAUS, rng), strict=False)
    return min(results, key=lambda result: (result.bound, result.noise_complexity))
