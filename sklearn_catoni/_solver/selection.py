"""The columns that residuals are judged by, when there are too many to fit them all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .config import CONFIG
from .sources.problem import Problem
from .sources.source import RowFunction
from .sources.weights import TINY, Array
from .start import Start, fit_row_start


class Submodel(NamedTuple):
    """Some `columns` with their own `centre`, and the robust `start` on them."""

    columns: Array
    centre: Array
    start: Start

    def expand_start(self, problem: Problem) -> Start:
        """Return the start as a fit of the problem on all columns."""
        theta, slopes = np.zeros(1 + problem.design.column_count), self.start.theta[1:]
        theta[0] = (
            self.start.theta[0] + (problem.design.centre[self.columns] - self.centre) @ slopes
        )
        theta[1 + self.columns] = slopes
        return self.start._replace(theta=theta, whitener=None)


def evaluate_on_columns(
    columns: Array, centre: Array, function: RowFunction, problem: Problem
) -> Array:
    """Apply a submodel's function to the rows of a problem that has all columns."""
    design = problem.design.select_columns(columns).move_centre(centre, np.inf)
    return function(replace(problem, design=design))


def is_high_dimensional(pilot: Problem) -> bool:
    """Test whether a fit of all columns would leave too little of the residuals to judge them."""
    observation_count = pilot.weights.observations.size
    return observation_count < CONFIG.rows_per_parameter * pilot.design.column_count


def select_submodel(problem: Problem) -> Submodel:
    """Add columns while they clearly predict the residuals.

    Clipped residuals find the effects that outliers would hide, and plain ones the rare
    categories whose effects would be taken for outliers.
    """
    weights, design = problem.weights, problem.design
    variance = problem.make_whitener().gram.variance
    threshold = max(np.sqrt(2 * np.log(design.column_count)), CONFIG.weak_evidence)
    max_count = int(2 * weights.observations.size / CONFIG.rows_per_parameter)
    columns = np.empty(0, int)
    while True:
        subproblem = problem.extract_columns(columns)
        start = fit_row_start(subproblem.sample)
        residuals = subproblem.compute_residuals(start.theta)
        scores = np.array([residuals, residuals.clip(-start.scale, start.scale)])
        scores -= problem.fit_intercept * weights.mean(scores.T)[:, None]
        sums = design.project(scores * weights.values)[:, 1:]
        errors = np.sqrt(np.outer(scores**2 @ weights.variance, variance))
        z_scores = np.max(np.abs(sums) / (errors + TINY), axis=0, initial=0) * (variance > 0)
        z_scores[columns] = 0
        # Correlated columns all look strong at first, so only so many enter at a time.
        entering_count = min(len(columns) + CONFIG.first_selected_columns, max_count - len(columns))
        strongest = np.argsort(-z_scores)[:entering_count]
        entering = strongest[z_scores[strongest] > threshold]
        if not (len(entering) and start.scale):
            return Submodel(columns, subproblem.design.centre, start)
        columns = np.union1d(columns, entering)


def fit_submodel_start(problem: Problem) -> Start:
    """Return the robust start on the selected columns, as a fit of all."""
    return select_submodel(problem).expand_start(problem)
