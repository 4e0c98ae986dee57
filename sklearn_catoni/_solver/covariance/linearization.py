"""The estimating equation that intervals are based on, linearised at its root.

No interval can both assume that a robust fit is unbiased and stay valid when it is not. So the
automatic fit's intervals use a score that moves from its own to the baseline's as the evidence of
bias grows, and are centred at that equation's root. Near a root, a log link is least squares on the
relative errors ``y / mu - 1``, weighted by the information.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import fit_glm
from ..scores import PLAIN_SCORE, Derivatives, Mixture, differentiate_mixture
from ..separation import Separation, request_separation
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.source import Source
from ..sources.weights import TINY, Array, Weights
from ..sources.whitening import Distances, Ridge, Whitener, request_gram

# A row whose hat value is this near to 1 is alone in its direction.
SINGLETON_TOLERANCE = 1e-6

type Differentiate = Callable[[Problem], Derivatives]


class Terms(NamedTuple):
    """Some rows' terms in an equation of `size` observations.

    Attributes
    ----------
    scores, hat
        Each row's psi, and the hat value of one of its observations.
    held_out_scores
        The scores, enlarged by what each row's own leverage hides (HC3).
    """

    problem: Problem
    size: float
    scores: Array
    hat: Array
    held_out_scores: Array


class Linearization(NamedTuple):
    """``sum(w * x * psi) = 0`` at its root `theta`, in the columns that `whitener.basis` makes.

    `bread` is the inverse of the mean derivative, and `typical_residual` is a root mean square.
    `exclusion_errors` are further errors of theta, as vectors, which are independent of the rows.
    """

    source: Source
    whitener: Whitener
    theta: Array
    mean_scores: Array
    bread: Array
    typical_residual: float
    compute_terms: Callable[[Problem], Terms]
    exclusion_errors: Sequence[Array] = ()

    @property
    def basis(self) -> Array:
        """The fits whose predictions are the whitened columns."""
        return self.whitener.basis

    def reduce(self, reducer: Callable[[Terms], Any]) -> Any:
        """Add up a function of each partition's terms."""
        compute_terms = self.compute_terms
        return self.source.reduce(lambda problem: reducer(problem.get_cached(compute_terms)))


def linearize(
    source: Source, theta: Array, mixture: Mixture, settings: Settings, is_root: bool
) -> Linearization:
    """Linearise a score at `theta` if that `is_root`, or else at its own root.

    That is a Newton step away for a linear fit. For a log link it is the plain fit.
    """
    pilot, ridge = source.sample, settings.penalty.ridge
    differentiate = partial(differentiate_mixture, mixture, theta)
    if is_root and np.any(ridge):
        # At a given alpha the gradient is a mean over the robustness weights, not over the rows.
        ridge = ridge * pilot.weights.mean(differentiate(pilot).robustness)
    if not pilot.family.is_linear:
        separation = request_separation(source)()
        if not is_root:
            source = source if separation is None else source.transform(separation.impute)
            theta = fit_glm(source, theta, settings.tol, settings.max_iter, settings.penalty).theta
        information = pilot.weights.mean(pilot.compute_information(theta))
        source = source.transform(partial(weigh_by_information, theta, information))
        differentiate, ridge, is_root = (
            partial(differentiate_mixture, mixture, theta),
            ridge / information,
            True,
        )
        if separation is not None:
            squares, count = source.reduce(partial(_sum_dispersion, separation, theta))
            differentiate = partial(_impute_noise, differentiate, separation, squares / count)

    whitener = request_gram(source, is_full=True)().make_whitener()
    if not (whitener.rank or pilot.fit_intercept):
        raise ValueError("The coefficients are unidentified: X is all zeros, with no intercept.")
    linearization = linearize_root(source, whitener, theta, differentiate, ridge)
    if is_root:
        return linearization
    basis, gradient = whitener.basis, linearization.mean_scores - np.append(0, ridge * theta[1:])
    theta = theta + linearization.bread @ (basis @ gradient) @ basis
    differentiate = partial(differentiate_mixture, mixture, theta)
    compute_terms = _bind_terms(differentiate, whitener, linearization.typical_residual)
    return linearization._replace(theta=theta, compute_terms=compute_terms)


def linearize_root(
    source: Source,
    whitener: Whitener,
    theta: Array,
    differentiate: Differentiate,
    ridge: Ridge = 0.0,
) -> Linearization:
    """Linearise an equation at `theta`. `ridge` is any l2 penalty that the whitener lacks."""
    basis, size = whitener.basis, whitener.gram.size
    sums, deficit, squares, robustness = source.reduce(
        partial(_sum_derivatives, differentiate, basis)
    )
    bread = hessian = np.eye(len(basis)) - deficit / size
    if np.any(ridge) or np.any(deficit):
        bread = _invert(hessian + ridge * basis[:, 1:] @ basis[:, 1:].T)
    typical = np.sqrt(squares / max(robustness, TINY))
    compute_terms = _bind_terms(differentiate, whitener, typical)
    return Linearization(source, whitener, theta, sums / size, bread, typical, compute_terms)


def _bind_terms(
    differentiate: Differentiate, whitener: Whitener, typical: float
) -> Callable[[Problem], Terms]:
    return partial(_compute_terms, differentiate, whitener.distances, whitener.gram.size, typical)


def _compute_terms(
    differentiate: Differentiate,
    distances: Distances,
    size: float,
    typical: float,
    problem: Problem,
) -> Terms:
    """Assemble the terms. A row that is alone has no residual, and gets the `typical` one."""
    scores, _, curvatures = differentiate(problem)
    hat = problem.compute_hat_values(distances(problem.design), size) * (problem.weights.values > 0)
    is_alone = hat > 1 - SINGLETON_TOLERANCE
    held_out = np.where(is_alone, typical * curvatures, scores / np.where(is_alone, 1, 1 - hat))
    return Terms(problem, size, scores, hat, held_out)


def _sum_derivatives(
    differentiate: Differentiate, basis: Array, problem: Problem
) -> tuple[Any, ...]:
    """Return four weighted sums.

    They are of the scores against the design; of what the derivative lacks of that of least
    squares; and of the robustness weights, with the squared residuals and without.
    """
    weights, (scores, robustness, curvatures) = problem.weights.values, differentiate(problem)
    is_plain = np.all(curvatures == 1)
    deficit = 0.0 if is_plain else problem.design.sum_products(basis, weights * (1 - curvatures))
    squares = (weights * scores) @ (scores / np.maximum(robustness, TINY))
    return problem.design.project(weights * scores), deficit, squares, weights @ robustness


def _invert(hessian: Array) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    # In a rare category the estimate can come out as zero or negative.
    return vectors / np.maximum(values, CONFIG.min_curvature * np.abs(values).mean()) @ vectors.T


def weigh_by_information(theta: Array, mean_information: float, problem: Problem) -> Problem:
    """Weight the rows of a log link as its Hessian does, relative to the mean."""
    factors, weights = problem.compute_information(theta) / mean_information, problem.weights
    return replace(
        problem, weights=Weights(weights.values * factors, weights.per_observation * factors)
    )


def _sum_dispersion(separation: Separation, theta: Array, problem: Problem) -> Array:
    errors = differentiate_mixture(PLAIN_SCORE, theta, problem).scores
    weights = problem.weights * ~separation.select(problem)
    return np.array([weights.values @ errors**2, weights.observations.size])


def _impute_noise(
    differentiate: Differentiate, separation: Separation, dispersion: float, problem: Problem
) -> Derivatives:
    """Zeros alone show no noise, so the separated rows are given that of the others."""
    derivatives, rows = differentiate(problem), separation.select(problem)
    errors = np.sqrt(dispersion / problem.weights[rows].per_observation)
    derivatives.scores[rows] = -errors * derivatives.robustness[rows]
    return derivatives
