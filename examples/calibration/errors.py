"""Kinds of error. Each function corrupts X and y in place, given the population's line.

`truth` has its coefficients `coef`, and the standard deviation `noise` of its residuals.
"""

import numpy as np


def draw_log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def draw_rows(rng, row_count, low, high):
    """Draw a fraction of the rows between `low` and `high`, and at least one."""
    size = max(int(row_count * draw_log_uniform(rng, low, high)), 1)
    return rng.choice(row_count, size, replace=False)


def draw_column(rng, X):
    """Return a view of a column with many values, or None."""
    indices = [j for j in range(X.shape[1]) if len(np.unique(X[:200, j])) > min(12, len(X) / 2)]
    return X[:, rng.choice(indices)] if indices else None


def draw_variable(rng, X, y, column_probability):
    column = draw_column(rng, X) if rng.random() < column_probability else None
    return y if column is None else column


def draw_signs(rng, size):
    return rng.choice([-1, 1], size if rng.random() < 0.25 else 1)


def draw_spread(rng, size):
    """Draw factors of at least 1: equal, uniform, or with a long tail of their own."""
    return [
        np.ones(size),
        rng.uniform(1, draw_log_uniform(rng, 1.1, 10), size),
        1 + rng.exponential(draw_log_uniform(rng, 0.2, 3), size),
        np.exp(np.abs(rng.normal(0, 1.2, size))),
    ][rng.choice(4, p=[0.25, 0.45, 0.2, 0.1])]


def draw_any_rows(rng, row_count, high=0.35):
    return draw_rows(rng, row_count, 0.002 if rng.random() < 0.6 else 0.04, high)


def displace(values, rows, rng, least):
    """Shift some values, or put them beyond the range of the others."""
    unit, size = values.std(), len(rows)
    distance = draw_log_uniform(rng, *((least, 30) if rng.random() < 0.85 else (30, 3000)))
    steps = draw_signs(rng, size) * unit * distance * draw_spread(rng, size)
    if rng.random() < 0.55:
        values[rows] += steps
        return
    jitter = (rng.random() < 0.5) * draw_log_uniform(rng, 0.1, 1) * unit * rng.normal(size=size)
    values[rows] = np.where(steps > 0, values.max(), values.min()) + steps / 2 + jitter


# The kinds that the calibration sees


def displace_target(X, y, truth, rng):
    displace(y, draw_any_rows(rng, len(y)), rng, 4)


def displace_residuals(X, y, truth, rng):
    rows = draw_any_rows(rng, len(y))
    sizes = draw_log_uniform(rng, 5, 40) * rng.uniform(1, draw_log_uniform(rng, 1.01, 3), len(rows))
    y[rows] += draw_signs(rng, len(rows)) * truth.noise * sizes


def displace_columns(X, y, truth, rng):
    rows = draw_any_rows(rng, len(y), 0.2)
    for _ in range(rng.choice([1, 1, 1, 2, 6])):
        displace(draw_variable(rng, X, y, 1), rows, rng, 3)
    if rng.random() < 0.35:
        displace(y, rows, rng, 2)
    elif rng.random() < 0.3:
        y[rows] = rng.choice(y) + truth.noise * rng.normal(size=len(rows))


def multiply_values(X, y, truth, rng):
    values = draw_variable(rng, X, y, 0.45)
    values[draw_rows(rng, len(y), 0.002, 0.08)] *= draw_log_uniform(rng, 6, 1500)


def change_target_unit(X, y, truth, rng):
    y[draw_rows(rng, len(y), 0.02, 0.15)] *= draw_log_uniform(rng, 80, 1500)


def insert_sentinel(X, y, truth, rng):
    values = draw_variable(rng, X, y, 0.45)
    size = np.abs(values).max() * draw_log_uniform(rng, 1.5, 30)
    values[draw_rows(rng, len(y), 0.003, 0.15)] = rng.choice([-1, 1]) * size


def saturate_target(X, y, truth, rng):
    side = rng.choice([-1, 1, 1])
    limit = np.max(side * y) + draw_log_uniform(rng, 1.2, 8) * y.std()
    y[draw_rows(rng, len(y), 0.03, 0.38)] = side * limit


def add_noise(X, y, truth, rng):
    rows = draw_rows(rng, len(y), 0.01, 0.2)
    draws = rng.normal(size=len(rows)) if rng.random() < 0.7 else rng.exponential(size=len(rows))
    y[rows] += y.std() * draw_log_uniform(rng, 5, 40) * draws


def insert_cluster(X, y, truth, rng):
    """Move rows to a compact cluster off the line, at the edge of a column or beyond it."""
    column, rows = draw_variable(rng, X, y, 1), draw_rows(rng, len(y), 0.01, 0.22)
    offsets = draw_log_uniform(rng, 2.5, 8) + draw_log_uniform(rng, 0.1, 0.8) * rng.normal(
        size=len(rows)
    )
    column[rows] = column.mean() + rng.choice([-1, 1]) * column.std() * offsets
    level = y.mean() + y.std() * rng.uniform(-6, 6) * (rng.random() < 0.6)
    y[rows] = level + draw_log_uniform(rng, 0.2, 1.5) * truth.noise * rng.normal(size=len(rows))


def insert_second_line(X, y, truth, rng):
    """Give rows another slope, as if they came from another instrument."""
    rows = draw_rows(rng, len(y), 0.05, 0.36)
    X[rows] += (rng.random() < 0.5) * (X[rows] - X.mean(axis=0))
    slope = rng.choice([-1, rng.uniform(-3, 0), rng.uniform(3, 8)])
    signal = slope * (X[rows] - X.mean(axis=0)) @ truth.coef
    y[rows] = y.mean() + signal + truth.noise * rng.normal(size=len(rows))


def displace_beyond_the_tail(X, y, truth, rng):
    """Move rows so far that a wide gap parts them from the others, however heavy their tail."""
    rows = draw_rows(rng, len(y), 0.02, 0.3)
    distance = np.abs(y - np.median(y)).max() * draw_log_uniform(rng, 4, 40)
    y[rows] += draw_signs(rng, len(rows)) * distance * draw_spread(rng, len(rows))


def shift_column(X, y, truth, rng):
    """Add one constant to a column in many rows, as after a change of origin."""
    column = draw_variable(rng, X, y, 1)
    shift = rng.choice([-1, 1]) * column.std() * draw_log_uniform(rng, 6, 25)
    column[draw_rows(rng, len(y), 0.05, 0.3)] += shift


def add_symmetric_noise(X, y, truth, rng):
    rows = draw_rows(rng, len(y), 0.01, 0.2)
    y[rows] += y.std() * draw_log_uniform(rng, 5, 40) * rng.normal(size=len(rows))


def displace_residuals_mildly(X, y, truth, rng):
    """Move rows by a few deviations: any rows, or those of extreme settings."""
    rows = draw_rows(rng, len(y), 0.08, 0.25)
    if rng.random() < 0.6:
        extremity = np.abs(X @ truth.coef - np.median(X @ truth.coef)) * rng.lognormal(
            0, 0.6, len(y)
        )
        rows = np.argsort(-extremity)[: len(rows)]
    signs = np.where(rng.random(len(rows)) < rng.choice([0.5, 0.8, 1]), 1, -1)
    y[rows] += signs * truth.noise * rng.uniform(3.5, 6) * rng.uniform(1, 1.7, len(rows))


def change_unit_for_a_period(X, y, truth, rng):
    """Record consecutive values of the first column, as of time, in a smaller unit."""
    row_count = max(int(len(y) * rng.uniform(0.08, 0.3)), 1)
    rows = np.argsort(X[:, 0])[rng.integers(len(y) - row_count + 1) :][:row_count]
    origin = y.min() - rng.uniform(0, 2) * y.std()
    y[rows] = origin + (y[rows] - origin) * draw_log_uniform(rng, 5, 60)


def insert_remote_rows(X, y, truth, rng):
    """Move rows far out in all columns. Some stay on the line, and most get a y of their own."""
    rows = draw_rows(rng, len(y), 0.08, 0.25)
    direction = rng.normal(size=X.shape[1]) * X.std(axis=0) * draw_log_uniform(rng, 4, 25)
    steps = np.outer(rng.uniform(0.9, 1.1, len(rows)), direction)
    good_count = int(rng.uniform(0, 0.4) * len(rows))
    steps[:good_count] *= rng.uniform(1, 1.4, (good_count, X.shape[1]))
    level = y.mean() + y.std() * rng.choice([-1, 1]) * draw_log_uniform(rng, 1, 25)
    X[rows] += steps
    y[rows] += steps @ truth.coef
    errors = rows[good_count:]
    y[errors] = level + truth.noise * rng.normal(size=len(errors))


CALIBRATION_KINDS = {
    displace_target: 3,
    displace_residuals: 3,
    displace_columns: 3,
    multiply_values: 3,
    insert_sentinel: 2,
    saturate_target: 1.5,
    add_noise: 3,
    insert_cluster: 2.5,
    insert_remote_rows: 0.5,
    insert_second_line: 1.2,
    displace_beyond_the_tail: 1,
}
PLAIN_KINDS = {displace_beyond_the_tail: 2, insert_sentinel: 1, change_target_unit: 1}
# These resemble a genuine cluster in X, and a genuine symmetric tail.
AMBIGUOUS_KINDS = {shift_column: 2, insert_cluster: 1, add_symmetric_noise: 3}
# Small tables of careful measurements have errors that are only a few deviations out.
LABORATORY_KINDS = {
    displace_residuals_mildly: 4,
    insert_cluster: 1.5,
    insert_remote_rows: 2.5,
    change_unit_for_a_period: 1,
}


# The kinds that it leaves out


def convert_fahrenheit_to_kelvin(X, y, truth, rng):
    rows = draw_rows(rng, len(y), 0.01, 0.2)
    y[rows] = y.mean() + (y[rows] - y.mean()) / 1.8 + 12 * y.std()


def swap_two_variables(X, y, truth, rng):
    column, rows = draw_variable(rng, X, y, 1), draw_rows(rng, len(y), 0.01, 0.05)
    column[rows], y[rows] = y[rows], column[rows]


def negate_target(X, y, truth, rng):
    y[draw_rows(rng, len(y), 0.01, 0.1)] *= -1


def insert_several_sentinels(X, y, truth, rng):
    rows, exponent = draw_rows(rng, len(y), 0.01, 0.1), np.ceil(np.log10(2 * np.abs(y).max()))
    y[rows] = rng.choice([-1, 1, 10, 100], len(rows)) * 10**exponent


def add_drift(X, y, truth, rng):
    row_count = max(int(len(y) * draw_log_uniform(rng, 0.03, 0.2)), 1)
    y[-row_count:] += np.linspace(1, 0, row_count, endpoint=False) * 25 * y.std()


def add_cauchy_noise_to_a_column(X, y, truth, rng):
    column, rows = draw_variable(rng, X, y, 1), draw_rows(rng, len(y), 0.01, 0.1)
    column[rows] += 5 * column.std() * rng.standard_cauchy(len(rows))


HELD_OUT_KINDS = [
    convert_fahrenheit_to_kelvin,
    swap_two_variables,
    negate_target,
    insert_several_sentinels,
    add_drift,
    add_cauchy_noise_to_a_column,
]
