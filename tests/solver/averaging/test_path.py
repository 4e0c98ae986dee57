"""The candidates are the roots of their equations on all rows, with the stated errors."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from reference import draw, with_ones
from scipy.optimize import root

from sklearn_catoni._solver.pipeline import prepare_automatic_fit
from sklearn_catoni._solver.settings import UNSCREENED
from sklearn_catoni._solver.sources.problem import make_problem
from sklearn_catoni._solver.sources.weights import Weights


def fit_average(X, y):
    problem = make_problem(X, y, Weights.make_equal(len(y)), True)
    return problem, prepare_automatic_fit(problem, UNSCREENED).average


@pytest.mark.parametrize("row_count", [400, 20_000])
def test_weighted_candidates_solve_their_equations(row_count):
    problem, average = fit_average(*draw(row_count)[:2])
    design, indices = (
        with_ones(problem.design.take()),
        1 + np.flatnonzero(average.weights.slopes[1:] > 0.05),
    )
    assert len(indices)
    for index in indices:
        loss, residuals = (
            average.path.scores[index],
            problem.y - design @ average.path.thetas[index],
        )
        excess = (residuals**2 - loss.centre) / loss.cutoff**2
        scores = residuals * [reference.phi_slope(x, loss.influence.kind) for x in excess]
        assert np.abs(scores @ design).max() < 0.3 * np.linalg.norm(scores)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degrees_of_freedom", [2, 100], ids=["long-tailed", "even"])
def test_candidate_from_a_sample_is_near_its_root(degrees_of_freedom, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(degrees_of_freedom, (100_000, 8))
    problem, average = fit_average(X, X.sum(axis=1) + rng.standard_t(1.5, len(X)))
    index, design = average.weights.slopes.argmax(), with_ones(problem.design.take())
    loss, theta = average.path.scores[index], average.path.thetas[index]

    def compute_mean_score(theta):
        residuals = problem.y - design @ theta
        return (residuals * loss.compute_weights(residuals)) @ design / len(X)

    # The average is that of the candidates after one more Newton step.
    step = average.path.whitener.solve(compute_mean_score(theta)) / average.path.curvatures[index]
    errors = design @ (root(compute_mean_score, theta).x - (theta + step))
    assert np.sqrt(np.mean(errors**2)) < 0.3 * average.path.errors[index]


def test_standard_errors_match_the_spread_over_samples():
    samples = (draw(500, lambda rng, n: rng.standard_t(4, n), seed)[:2] for seed in range(100))
    paths, fits = [], []
    for problem, average in (fit_average(X, y) for X, y in samples):
        thetas = [average.baseline, *average.path.thetas[1:8]]
        fits.append([np.append(*problem.unpack(theta)) for theta in thetas])
        paths.append(average.path)
    observed = np.var(fits, axis=0).sum(axis=1)
    ratios = np.mean([path.errors[:8] ** 2 for path in paths], axis=0) / observed
    # The low cutoffs' variances include a margin for the uncertainty of their curvatures.
    assert_allclose(ratios[:5], 1, rtol=0.25)
    assert np.all((ratios[5:] > 1) & (ratios[5:] < 1.5))
