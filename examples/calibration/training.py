"""Fitting the scorer: a network with one hidden layer, pruned to a budget of weights.

For each decision it gives odds to keeping all rows and to excluding each candidate group. It
minimises a smooth version of the expected cost of that choice.
"""

import numpy as np
from scipy.optimize import minimize

HIDDEN_UNITS, WEIGHT_BUDGET, RIDGE = 24, 600, 2e-5
# The choice is first fitted with little regard for the size of a cost, and then with more.
FIRST_SHARPNESS, SHARPNESS = 2.0, 0.5
# The iterations before and after pruning, and after each of its steps.
ITERATIONS, PRUNING_ITERATIONS, PRUNING_STEPS = 300, 100, 10
FINE_TUNING_ITERATIONS = 60


class Objective:
    """The loss of parameters in the layout of `scorer.load_parameters`, on standardised inputs."""

    def __init__(self, inputs, costs, weights):
        self.inputs = np.c_[inputs, np.ones(len(inputs))].astype(np.float32)
        self.keep_costs = np.array([each[0] for each in costs])
        self.costs = np.concatenate([each[1:] for each in costs])
        counts = [len(each) - 1 for each in costs]
        self.owners = np.repeat(np.arange(len(counts)), counts)
        self.firsts = np.cumsum([0, *counts[:-1]])
        self.weights = weights / weights.sum()
        self.shape = self.inputs.shape[1] + 1, HIDDEN_UNITS + 1

    def propagate(self, parameters, sharpness):
        """Return the loss, its derivatives in the activations, and the hidden units' values."""
        parameters, owners = parameters.astype(np.float32), self.owners
        activations = self.inputs @ parameters[:-1]
        hidden = np.tanh(activations[:, 1:])
        scores = (activations[:, 0] + hidden @ parameters[-1, 1:]).astype(float)
        shifts = np.maximum(np.maximum.reduceat(scores, self.firsts), 0)
        odds, rewards = np.exp(scores - shifts[owners]), np.exp(-sharpness * self.costs)
        totals = np.bincount(owners, odds) + np.exp(-shifts)
        rewarded = np.bincount(owners, odds * rewards)
        rewarded += np.exp(-shifts - sharpness * self.keep_costs)
        slopes = odds * (1 / totals[owners] - rewards / rewarded[owners])
        activations[:, 0] = self.weights[owners] * slopes / sharpness
        activations[:, 1:] = activations[:, :1] * parameters[-1, 1:] * (1 - hidden * hidden)
        return self.weights @ np.log(totals / rewarded) / sharpness, activations, hidden

    def evaluate(self, values, mask, sharpness):
        """Return the loss and its gradient, given the `values` of the unpruned weights."""
        parameters = np.zeros(self.shape)
        parameters[mask] = values
        loss, slopes, hidden = self.propagate(parameters, sharpness)
        gradient = np.vstack([self.inputs.T @ slopes, np.r_[0, slopes[:, 0] @ hidden]])
        return loss + RIDGE * values @ values, gradient[mask] + 2 * RIDGE * values

    def descend(self, parameters, mask, sharpness, iteration_count):
        options = {"maxiter": iteration_count, "maxcor": 30}
        arguments = {"args": (mask, sharpness), "jac": True, "options": options}
        result = np.zeros(self.shape)
        result[mask] = minimize(self.evaluate, parameters[mask], method="L-BFGS-B", **arguments).x
        return result

    def compute_saliencies(self, parameters):
        """Estimate the loss of zeroing each weight, by the Fisher diagonal (LeCun et al., 1989)."""
        slopes = self.propagate(parameters, SHARPNESS)[1].astype(float)
        saliencies = np.full(self.shape, np.inf)
        saliencies[:-2] = parameters[:-2] ** 2 * (self.inputs[:, :-1].T ** 2 @ slopes**2)
        saliencies[-1, 0] = 0
        return saliencies


def fit_scorer(features, costs, weights, rng):
    """Return the parameters, given all candidates' features, and each decision's costs."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    objective = Objective((features - mean) / std, costs, weights)
    parameters, mask = rng.normal(0, 0.1, objective.shape), np.ones(objective.shape, bool)
    for sharpness in FIRST_SHARPNESS, SHARPNESS:
        parameters = objective.descend(parameters, mask, sharpness, ITERATIONS)
    for budget in np.geomspace(mask.size, WEIGHT_BUDGET, PRUNING_STEPS + 1)[1:]:
        saliencies = objective.compute_saliencies(parameters)
        mask = saliencies >= np.sort(saliencies, axis=None)[-round(budget)]
        parameters = objective.descend(parameters, mask, SHARPNESS, PRUNING_ITERATIONS)
    parameters = objective.descend(parameters, mask, SHARPNESS, ITERATIONS)
    return absorb_standardization(parameters, mean, std)


def fine_tune_scorer(parameters, features, costs, weights):
    """Return the parameters after some more iterations, with the same weights pruned."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    objective = Objective((features - mean) / std, costs, weights)
    standardized = absorb_standardization(parameters.copy(), -mean / std, 1 / std)
    tuned = objective.descend(standardized, parameters != 0, SHARPNESS, FINE_TUNING_ITERATIONS)
    return absorb_standardization(tuned, mean, std)


def absorb_standardization(parameters, mean, std):
    """Move the standardisation into the weights, in place, so that it needs no numbers."""
    parameters[:-2] /= std[:, None]
    parameters[-2] -= mean @ parameters[:-2]
    return parameters
