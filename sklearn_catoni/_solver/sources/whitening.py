"""The weighted covariance of the columns, and the change of basis that undoes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ..config import CONFIG
from .design import ROUNDING, Design
from .source import Deferred, Source
from .weights import Array
lazy from .problem import Problem

# A Gram matrix squares the condition number. It serves while the inverse correlations
# stay below this, which leaves half of the digits; beyond, the rows are factorised.
MAX_CONDITION = 1e8

# The strength of an l2 penalty: one for all columns, or one for each.
type Ridge = float | Array
# Maps a design to its rows' squared Mahalanobis distances. It holds no rows itself.
type Distances = Callable[[Design], Array]


def request_gram(source: Source, is_full: bool) -> Deferred[Gram]:
    """Request the columns' moments: all products if `is_full`, or else only the squares."""
    get_sums = source.request(
        methodcaller("get_cached", _sum_products if is_full else _sum_squares)
    )

    def finish() -> Gram:
        size, sums, products = get_sums()
        pilot, divisor = source.sample, size or 1.0
        means, products = sums / divisor, products / divisor
        mean, squares = means * pilot.fit_intercept, products.diagonal() if is_full else products
        variance = squares - mean**2
        variance[variance <= ROUNDING * squares] = 0
        variance[variance <= (ROUNDING * pilot.design.centre) ** 2] = 0
        products = products if is_full else None
        return Gram(source, size, np.append(1, means), mean, variance, products)

    return finish


def _sum_products(problem: Problem, columns: Any = slice(None)) -> tuple[float, Array, Array]:
    design, weights = problem.design, problem.weights.values
    if 0 < 2 * np.count_nonzero(weights) < len(weights):
        rows = np.flatnonzero(weights)
        design, weights = design.select_rows(rows), weights[rows]
    return problem.weights.size, *design.sum_moments(weights, columns)


def _sum_squares(problem: Problem) -> tuple[float, Array, Array]:
    design, weights = problem.design, problem.weights
    return weights.size, design.project(weights.values)[1:], design.sum_squares(weights.values)


@dataclass(frozen=True)
class _Triangle:
    """R of the QR factorisation of some rows. Those of partitions add up."""

    R: Any

    @classmethod
    def factorize(cls, columns: Array, mean: Array, problem: Problem) -> _Triangle:
        triangle = cls(np.empty((0, len(columns))))
        for rows, block in problem.design.iter_blocks(columns):
            triangle += cls((block - mean) * np.sqrt(problem.weights.values[rows, None]))
        return triangle

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.linalg.qr(np.vstack([self.R, other.R]), mode="r"))


@dataclass(frozen=True)
class Gram:
    """The weighted moments of the columns of a `source` of `size` observations.

    Attributes
    ----------
    mean_row
        The design's mean row, whose product with theta is the mean prediction.
    mean, variance
        The columns' means, or zeros without an intercept, and the mean squares around those.
    products
        All second moments, if they were measured.
    """

    source: Source
    size: float
    mean_row: Array
    mean: Array
    variance: Array
    products: Array | None

    @property
    def fit_intercept(self) -> bool:
        """Whether the design has a column of ones."""
        return self.source.sample.fit_intercept

    @property
    def matrix(self) -> Array:
        """All second moments, those of the column of ones first."""
        assert self.products is not None
        return np.block([[self.mean_row], [self.mean_row[1:, None], self.products]])

    @cached_property
    def entry_sizes(self) -> Array:
        """The typical size of each column's entries, that of the ones first."""
        return np.append(1, np.sqrt(self.variance) + np.abs(self.mean))

    def make_whitener(
        self, curvature: float = 1.0, ridge: Ridge = 0.0, mask: Any = True, damping: float = 0.0
    ) -> Whitener:
        """Factorise ``curvature * covariance + ridge * identity`` over a `mask` of columns.

        With `damping`, directions that the rows do not determine get a tiny variance instead of
        being dropped. Too many columns for a full matrix are taken as uncorrelated.
        """
        columns = np.flatnonzero(mask & (self.variance > 0))
        penalty = (ridge[columns] if isinstance(ridge, np.ndarray) else ridge) / curvature
        root = (self.variance[columns] + penalty) ** -0.5
        if len(columns) and (self.products is not None or len(columns) <= CONFIG.min_gram_columns):
            diagonal = penalty * root**2 + damping
            root = root[:, None] * self._compute_inverse_root(columns, root, diagonal)
        return Whitener(self, curvature, ridge, columns, root)

    def compute_covariance(self, columns: Array) -> Array:
        """Return the covariance matrix of some columns."""
        if self.products is None:
            products = self.source.reduce(partial(_sum_products, columns=columns))[2] / self.size
        else:
            products = self.products[columns][:, columns]
        return products - np.outer(self.mean[columns], self.mean[columns])

    def _compute_inverse_root(self, columns: Array, units: Array, diagonal: Array) -> Array:
        """Return W such that ``W @ W.T`` inverts the correlations, with a `diagonal` added."""
        correlation = self.compute_covariance(columns) * units * units[:, None] + np.diag(diagonal)
        triangle, failure = lapack.dpotrf(correlation)
        if not failure:
            root = lapack.dtrtri(triangle)[0]
            if diagonal.all() or np.abs(root).max() ** 2 < MAX_CONDITION:
                return root
        # A column's rounding errors are relative to its size before it was centred.
        pilot, mean = self.source.sample, self.mean[columns]
        sizes = 1 + np.abs(pilot.design.centre[columns] + mean) * units
        values, vectors = np.linalg.eigh(correlation)
        is_regular = values > 1 / MAX_CONDITION
        # Exact dependences, as among dummies, are the usual cause, and cheap to confirm.
        singular = vectors[:, ~is_regular].T
        if len(columns) < 2 * is_regular.sum() and not diagonal.any():
            predictions = pilot.design.predict(self.make_thetas(columns, singular * units))
            norms = np.sqrt(predictions**2 @ pilot.weights.fractions)
            if np.all(norms < 10 * ROUNDING * np.linalg.norm(singular * sizes, axis=1)):
                return vectors[:, is_regular] / np.sqrt(values[is_regular])
        triangle = self.source.reduce(partial(_Triangle.factorize, columns, mean)).R
        stacked = np.vstack([triangle * units / self.size**0.5, np.diag(np.sqrt(diagonal))])
        _, norms, directions = np.linalg.svd(stacked, full_matrices=False)
        is_kept = norms > ROUNDING * np.linalg.norm(directions * sizes, axis=1)
        return directions[is_kept].T / norms[is_kept]

    def make_thetas(self, columns: Array, slopes: Array) -> Array:
        """Return the fits that have these slopes in some columns, and predict zero at the mean."""
        theta = np.zeros((*slopes.shape[:-1], len(self.mean) + 1))
        theta[..., 1 + columns] = slopes
        theta[..., 0] = -(theta[..., 1:] @ self.mean)
        return theta


@dataclass(frozen=True)
class Whitener:
    """A root of the inverse Hessian of ``curvature * mean(r**2) / 2 + ridge * |coef|**2 / 2``.

    `root` maps uncorrelated unit columns to the varying `columns`; if one-dimensional, it
    is a diagonal. Directions that the rows do not determine are left out.
    """

    gram: Gram
    curvature: float
    ridge: Ridge
    columns: Array
    root: Array

    @property
    def rank(self) -> int:
        """The number of slopes that the rows determine, as far as is known."""
        return self.root.shape[-1]

    @property
    def _has_small_basis(self) -> bool:
        return len(self.gram.mean) <= CONFIG.min_gram_columns

    def restrict(self, mask: Array, damping: float = 0.0) -> Whitener:
        """Return the whitener of a mask of columns."""
        return self.gram.make_whitener(self.curvature, self.ridge, mask, damping)

    def drop_correlations(self) -> Whitener:
        """Return the whitener of uncorrelated columns."""
        return replace(self, root=(self.gram.variance + self.ridge)[self.columns] ** -0.5)

    def rescale(self, curvature: float, ridge: Ridge = 0.0) -> Whitener:
        """Return the whitener for another curvature and penalty."""
        if any(isinstance(value, np.ndarray) or value for value in (ridge, self.ridge)):
            return self.gram.make_whitener(curvature, ridge)
        rescaled = Whitener(self.gram, curvature, 0.0, self.columns, self.root)
        if self._has_small_basis:
            vars(rescaled)["basis"] = self.basis
        return rescaled

    def whiten(self, gradient: Array) -> Array:
        """Express the slopes' part of gradients (last axis) in uncorrelated unit columns."""
        centred = (gradient[..., 1:] - gradient[..., :1] * self.gram.mean)[..., self.columns]
        return centred * self.root if self.root.ndim == 1 else centred @ self.root

    def whiten_all(self, gradient: Array) -> Array:
        """Whiten gradients (last axis), keeping the intercept's part in front."""
        intercept = gradient[..., :1] * self.gram.fit_intercept
        return np.concatenate([intercept, self.whiten(gradient)], -1)

    def unwhiten(self, whitened: Array) -> Array:
        """Return the fit with these whitened slopes that predicts zero at the mean."""
        slopes = whitened * self.root if self.root.ndim == 1 else whitened @ self.root.T
        return self.gram.make_thetas(self.columns, slopes)

    @cached_property
    def basis(self) -> Array:
        """As rows, the fits whose predictions are uncorrelated unit columns; any ones first."""
        intercept = np.eye(int(self.gram.fit_intercept), len(self.gram.mean) + 1)
        slopes = np.diag(self.root) if self.root.ndim == 1 else self.root.T
        return np.vstack([intercept, self.gram.make_thetas(self.columns, slopes)])

    def solve(self, gradient: Array) -> Array:
        """Apply the inverse Hessian."""
        if self._has_small_basis:
            return (gradient @ self.basis.T) @ self.basis / self.curvature
        step = self.unwhiten(self.whiten(gradient))
        step[..., 0] += gradient[..., 0] * self.gram.fit_intercept
        return step / self.curvature

    @property
    def full_root(self) -> Array:
        """The root, with zeros for the columns that it leaves out."""
        root = np.zeros((len(self.gram.mean), *self.root.shape[1:]))
        root[self.columns] = self.root
        return root

    @property
    def distances(self) -> Distances:
        """The rows' squared Mahalanobis distances, which average `rank`."""
        return methodcaller("compute_distances", self.gram.mean, self.full_root)

    @property
    def approximate_distances(self) -> Distances:
        """Their estimates from a few random directions (Johnson and Lindenstrauss)."""
        if self.rank <= CONFIG.sketch_size or self.root.ndim == 1:
            return self.distances
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (CONFIG.sketch_size, self.rank))
        return methodcaller("sum_squared_predictions", self.unwhiten(signs / len(signs) ** 0.5))

    def compute_symmetric_root(self) -> tuple[Array, Array]:
        """Return the matrix that whitens the columns with the least rotation, and its inverse.

        Columns that the whitener leaves out stay as they are.
        """
        forward, backward = np.eye(len(self.gram.mean)), np.eye(len(self.gram.mean))
        if len(self.columns):
            spreads = np.sqrt(self.gram.variance[self.columns])
            axes, values, _ = np.linalg.svd(spreads[:, None] * self.root, full_matrices=False)
            block = np.ix_(self.columns, self.columns)
            forward[block] = (axes * values) @ axes.T / spreads[:, None]
            backward[block] = (axes / values) @ axes.T * spreads
        return forward, backward

    def estimate_rounding_error(self, theta: Array) -> float:
        """Return the size below which a change in the predictions of theta is lost."""
        return float(np.finfo(float).eps * (np.abs(theta) @ self.gram.entry_sizes))
