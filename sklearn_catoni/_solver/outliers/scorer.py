"""The log odds that a group is an error: a linear term and one hidden layer, from scorer.txt."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from .features import Features


@cache
def load_parameters() -> NDArray[np.float64]:
    """Return the fitted numbers, of shape (n_features + 2, n_hidden + 1).

    Column 0 is the linear term, and the others are the hidden units. The rows are the features,
    then the biases, then the hidden units' output weights. A dot is a weight that was pruned.
    """
    lines = files(__package__).joinpath("scorer.txt").read_text().splitlines()
    return np.genfromtxt(lines, missing_values=".", filling_values=0.0)


def compute_log_odds(features: Features) -> NDArray[np.float64]:
    """Score each group against the hypothesis that there are no outliers."""
    parameters = load_parameters()
    activations = np.column_stack(list(features.values())) @ parameters[:-2] + parameters[-2]
    return activations[:, 0] + np.tanh(activations[:, 1:]) @ parameters[-1, 1:]
