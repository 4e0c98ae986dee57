"""On each kind of data, the default is level with the right fit: that of the genuine rows."""

import pytest
import scenarios

# The most risk, over that of least squares on the rows that are not corrupt.
LIMITS = {
    scenarios.gaussian: 1.1,
    scenarios.tiny_gaussian: 1.3,
    scenarios.coin_flips: 1.2,
    scenarios.lognormal: 0.5,
    scenarios.very_skewed: 0.8,
    scenarios.costs: 1.1,
    scenarios.uneven_costs_by_arm: 1.1,
    scenarios.opposite_skews: 1.2,
    scenarios.hinge: 1.1,
    scenarios.polynomial: 1.2,
    scenarios.december: 1.1,
    scenarios.large_firms: 2.5,
    scenarios.total_losses: 1.3,
    scenarios.few_zeros_and_refunds: 1.3,
    scenarios.flat_fee_and_overage: 1.3,
    scenarios.rare_claims: 1.3,
    scenarios.mostly_tied: 0.01,
    scenarios.wrong_features: 1.2,
    scenarios.remote_row_on_a_curve: 1.2,
    scenarios.two_humps: 0.95,
    scenarios.cauchy: 1e-3,
    scenarios.codes_in_costs: 1e-8,
    scenarios.shifted_targets: 0.003,
    scenarios.sparse_signal: 0.005,
}
# Where robustness has nothing to offer, the most mean squared distance from least squares.
DISTANCES = {
    scenarios.nothing_to_gain: 4.2e-4,
    scenarios.many_weakly_biased_slopes: 1.35e-3,
    scenarios.dense_signal_in_wide_data: 3.6e-3,
    scenarios.steeply_uneven_spread: 8.8e-3,
}


@pytest.mark.parametrize("risk", LIMITS, ids=lambda risk: risk.__name__)
@pytest.mark.monte_carlo
def test_risk_beside_least_squares(risk):
    assert risk() < LIMITS[risk] * risk(plain=True)


@pytest.mark.parametrize("risk", DISTANCES, ids=lambda risk: risk.__name__)
def test_distance_from_least_squares(risk):
    assert risk() < DISTANCES[risk]
