"""How the spread of a linear fit's residuals depends on X, beyond the prediction."""

from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.design import Design
from ..sources.problem import Problem
from ..sources.weights import TINY, Array
from ..sources.whitening import Whitener


class SpreadModel(NamedTuple):
    """The log of a factor on the spread is linear in X, within the `bounds` that were seen."""

    theta: Array
    bounds: Array

    @classmethod
    def fit(cls, sample: Problem, whitener: Whitener, standardized: Array) -> SpreadModel | None:
        """Regress the residuals' sizes on X (Glejser), and shrink by the F statistic (Stein).

        Return None if they show no dependence.
        """
        weights, sizes = sample.weights, np.minimum(np.abs(standardized), CONFIG.max_spread_size)
        sizes -= weights.mean(sizes)
        gradient = sample.design.project(weights.fractions * sizes)
        explained = np.sum(whitener.whiten(gradient) ** 2)
        noise = whitener.rank * (weights.variance * sample.factors) @ sizes**2 / weights.size**2
        if explained <= CONFIG.min_spread_statistic * noise + TINY:
            return None
        shrinkage = 1 - CONFIG.min_spread_statistic * noise / explained
        theta = shrinkage * whitener.unwhiten(whitener.whiten(gradient))
        logs = sample.design.predict(theta)
        limit = np.log(CONFIG.max_spread_factor)
        return cls(theta, np.clip([logs.min(), logs.max()], -limit, limit))

    def evaluate(self, design: Design) -> Array:
        """Return the factor of each row."""
        return np.exp(design.predict(self.theta).clip(*self.bounds))
