"""The root of an estimating equation that is the gradient of no function."""

from collections import deque
from collections.abc import Callable

import numpy as np

from ..sources.weights import Array
from .result import SolverResult, StopReason

# The number of past steps that Anderson's acceleration combines.
MEMORY = 10

# Maps theta to a step towards the root, and to that step in whitened coordinates.
Step = Callable[[Array], tuple[Array, Array]]


def find_root(
    take_step: Step, theta: Array, tolerance: float, max_iter: int, has_jumps: bool = False
) -> SolverResult:
    """Iterate a step with Anderson's acceleration.

    There is no objective to descend, so an accelerated point is judged by the length of
    its step. If that grew, the plain step is taken instead: those lead to the root even
    where their length rises on the way. An equation that `has_jumps` may jump over zero,
    so its steps can only end by damping.
    """
    targets: deque[Array] = deque(maxlen=MEMORY + 1)
    whitened_steps: deque[Array] = deque(maxlen=MEMORY + 1)
    damping, is_accelerated = 1.0, False
    for n_iter in range(1, max_iter + 1):
        step, whitened = take_step(theta)
        length = float(np.linalg.norm(whitened))
        if length * (damping if has_jumps else 1) <= tolerance:
            return SolverResult(theta + damping * step, n_iter, StopReason.CONVERGED)
        last = whitened_steps[-1] if whitened_steps else 0 * whitened
        if is_accelerated and not length < np.linalg.norm(last):
            theta, is_accelerated = targets[-1], False
            targets.clear()
            whitened_steps.clear()
            continue
        if not is_accelerated and whitened @ last < -(last @ last) * (not has_jumps):
            damping /= 2  # The plain steps oscillate, and grow.
            targets.clear()
            whitened_steps.clear()
        theta = theta + damping * step
        targets.append(theta)
        whitened_steps.append(whitened)
        is_accelerated = len(targets) > 1 and not has_jumps
        if is_accelerated:
            coefficients = np.linalg.lstsq(np.diff(whitened_steps, axis=0).T, whitened, rcond=1e-5)[
                0
            ]
            theta = theta - coefficients @ np.diff(targets, axis=0)
    return SolverResult(targets[-1] if targets else theta, max_iter, StopReason.MAX_ITER)
