"""Fit the outlier scorer, and write it to sklearn_catoni/_solver/outliers/scorer.txt.

    make calibrate

The cost of keeping all rows, or of excluding a candidate group, is the log of its excess risk.
"""

from importlib.resources import files
from itertools import chain

import numpy as np
from decisions import Population, draw_decisions
from errors import AMBIGUOUS_KINDS, LABORATORY_KINDS, PLAIN_KINDS, draw_log_uniform
from populations import (
    POPULATIONS,
    draw_gaussian_line,
    draw_heavy_tail,
    draw_laboratory_table,
    draw_polynomial,
    draw_prices,
    draw_skewed_arms,
    draw_upsell,
    draw_weighted,
    draw_wide_heavy_tail,
)
from public_tables import load as load_table
from sklearn.utils.parallel import Parallel, delayed
from tables import list_tables
from threadpoolctl import threadpool_limits
from training import fine_tune_scorer, fit_scorer

SEED = 0
# By source: the weight of a sample without errors, that of one with errors, and the least cost of
# excluding genuine rows. That is lower for the tables, some of which hold errors of their own.
SOURCE_WEIGHTS = {
    "tables": (8.0, 3.0, 0.12),
    "simulation": (2.5, 0.8, 0.5),
    "laboratory": (1.5, 2.8, 0.1),
    "heavy tails": (4.0, 1.2, 1.0),
    "ambiguous": (12.0, 6.0, 1.0),
}
# The cost of keeping errors lies this far from that of least squares to that of the automatic fit.
AUTOMATIC_FRACTION = 0.3
MAX_RISK = 1000.0
LARGE_SIZE = 30_000
LABORATORY_COUNT, HEAVY_TAIL_COUNT, AMBIGUOUS_COUNT = 1100, 1200, 400


def collect_from_table(index, name, target):
    rng, population = np.random.default_rng([SEED, 0, index]), Population(*load_table(name, target))
    row_count = len(population.y)
    size = max(min(row_count // 3, 1500), min(row_count // 2, 40))
    decisions = draw_decisions(population, 9, 16, size, rng)
    if row_count >= 3000:
        decisions += draw_decisions(population, 3, 9, min(LARGE_SIZE, 3 * row_count // 2), rng)
    return decisions


def collect_from_simulation(index, draw):
    rng = np.random.default_rng([SEED, 1, index])
    probabilities = [0.5, 0.45, 0.05] if draw is draw_gaussian_line else [0.2, 0.7, 0.1]
    probabilities = [0.2, 0.5, 0.3] if draw is draw_polynomial else probabilities
    size = rng.choice([60, 2000, LARGE_SIZE], p=probabilities)
    # In few rows, a dependence that is partial cannot be told from errors.
    size, least_size = (max(size, 4000), 1500) if draw is draw_upsell else (size, 14)
    population = Population(*draw(rng, max(6000, 2 * size)))
    counts = {draw_gaussian_line: (3, 7), draw_prices: (8, 1)}.get(draw, (7, 2))
    size = max(size, 4 * population.X.shape[1])
    return draw_decisions(population, *counts, size, rng, least_size=least_size)


def collect_from_heavy_tail(index):
    rng = np.random.default_rng([SEED, 3, index])
    size = rng.choice([100, 600, 4000, LARGE_SIZE, 3 * LARGE_SIZE], p=[0.3, 0.36, 0.2, 0.1, 0.04])
    draw = draw_wide_heavy_tail if size > 600 and rng.random() < 0.25 else draw_heavy_tail
    population = Population(*draw(rng, max(6000, 2 * size)))
    size = max(size, 4 * population.X.shape[1])
    counts = (7, 2) if size < LARGE_SIZE else (3, 1)
    return draw_decisions(population, *counts, size, rng, PLAIN_KINDS, least_size=size // 4)


def collect_from_laboratory(index):
    rng = np.random.default_rng([SEED, 2, index])
    population = Population(*draw_laboratory_table(rng, 1000))
    size = max(int(draw_log_uniform(rng, 20, 90)), 4 * population.X.shape[1])
    return draw_decisions(population, 1, 7, size, rng, LABORATORY_KINDS)


def collect_from_ambiguous(index):
    """Draw errors that resemble genuine rows, or genuine rows that resemble errors."""
    rng = np.random.default_rng([SEED, 4, index])
    draws = [draw_gaussian_line, draw_skewed_arms, draw_weighted]
    draw = rng.choice(draws, p=[0.55, 0.33, 0.12])
    size = {draw_gaussian_line: 1500, draw_skewed_arms: 6000, draw_weighted: LARGE_SIZE}[draw]
    counts = (0, 6) if draw is draw_gaussian_line else (5, 0)
    population = Population(*draw(rng, 4 * size))
    return draw_decisions(population, *counts, size, rng, AMBIGUOUS_KINDS, least_size=size // 15)


def apply_weights(decisions, source):
    clean_weight, corrupt_weight, cost = SOURCE_WEIGHTS[source]
    return [
        each._replace(
            weight=clean_weight if each.is_clean else corrupt_weight, false_alarm_cost=cost
        )
        for each in decisions
    ]


def collect_decisions():
    draws = [draw for draw, count in POPULATIONS.items() for _ in range(count)]
    jobs = {
        "tables": [delayed(collect_from_table)(i, *t) for i, t in enumerate(list_tables(False))],
        "simulation": [delayed(collect_from_simulation)(*pair) for pair in enumerate(draws)],
        "laboratory": list(map(delayed(collect_from_laboratory), range(LABORATORY_COUNT))),
        "heavy tails": list(map(delayed(collect_from_heavy_tail), range(HEAVY_TAIL_COUNT))),
        "ambiguous": list(map(delayed(collect_from_ambiguous), range(AMBIGUOUS_COUNT))),
    }
    return {
        source: apply_weights(chain(*Parallel(n_jobs=-1)(calls)), source)
        for source, calls in jobs.items()
    }


def compute_costs(decision):
    """Return the cost of keeping all rows, then that of each exclusion."""
    risks = np.nan_to_num(decision.risks, nan=MAX_RISK).clip(0)
    if decision.is_clean:
        # To exclude genuine rows is never a gain, even where the risk happens to fall.
        losses = np.clip(risks[1:] - risks[0], 0, MAX_RISK)
        return np.append(0, 2 * np.log1p(losses / 4) + decision.false_alarm_cost)
    costs = np.log1p(risks.clip(max=MAX_RISK))
    automatic_cost = np.log1p(min(decision.automatic_risk, MAX_RISK))
    costs[0] += AUTOMATIC_FRACTION * (automatic_cost - costs[0])
    costs[1:] += decision.false_alarm_cost * (1 - decision.error_fractions)
    return costs - costs.min()


def stack_decisions(decisions):
    """Return all candidates' features, and each decision's costs and weight."""
    features = np.vstack([np.column_stack(list(each.features.values())) for each in decisions])
    costs = [compute_costs(decision) for decision in decisions]
    return features, costs, np.array([decision.weight for decision in decisions])


@threadpool_limits.wrap(1)  # The order of BLAS's sums would change the result.
def fit_to_decisions(by_source):
    """Prune on the broad sources. The ambiguous cases only adjust the weights that are left."""
    broad = [each for source in by_source if source != "ambiguous" for each in by_source[source]]
    parameters = fit_scorer(*stack_decisions(broad), np.random.default_rng(SEED))
    return fine_tune_scorer(parameters, *stack_decisions(broad + by_source["ambiguous"]))


def write_scorer(parameters, feature_names):
    lines = ["# Written by `make calibrate`. scorer.py describes the layout."]
    for row, name in zip(parameters, [*feature_names, "bias", "output weight"], strict=True):
        cells = [f"{value:7.3f}" if value else "      ." for value in row]
        lines.append(" ".join(cells) + f"  # {name}")
    path = files("sklearn_catoni._solver.outliers") / "scorer.txt"
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    by_source = collect_decisions()
    write_scorer(fit_to_decisions(by_source), by_source["tables"][0].features)
    print(f"Fitted the scorer to {sum(map(len, by_source.values())):,} decisions.")
