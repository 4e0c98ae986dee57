"""Catoni's risk as a reduction of any losses."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch

from .._parameters import check_number, check_parameters, given
from .._solver.influence import Influence
from .._solver.location import solve_location
from .._solver.sources.weights import Array, Weights
from ._base import AdaptiveLoss, at_least, at_least_single

# alpha="auto" takes away this share of the losses' weight: the most that a class can lose.
DISCOUNT = 1 / 3000
# Each row's worth of weight taken beyond that share lowers the log of the steepness by this.
DISCOUNT_GAIN = 0.5

# alpha="quantile" has the form of section 6.3's rule: a constant over the distance to a high
# quantile of the losses. The narrow function needs a smaller one to resist as much.
QUANTILE_CONSTANTS, TAIL_SHARE = {"wide": 1.5, "narrow": 0.4}, 0.1
# At first, that distance counts as at most this multiple of the median's.
LONGEST_REACH = 50

# A step moves the risk by this share of Newton's step, and the log of the tracked
# quantile by about this much; both in full only for batches of at least so many rows.
DAMPING, TRACKING, FULL_BATCH = 0.5, 0.02, 32
# Equal losses would raise either rule's steepness without end.
STEEPEST = 2.0**66


class CatoniRisk(AdaptiveLoss):
    """Reduce losses to their Catoni mean, in place of ``.mean()``.

    The result's gradient is a weighted mean of the losses' gradients, in which a loss
    far above the risk has little or no weight. The module has no parameters and works
    with any optimiser. It cannot tell noise from a rare class or a large claim: for
    regression, :class:`CatoniLoss` can. Its state is in ``state_dict``, and does not change
    in eval mode, where the result is the exact root. It refuses second derivatives.

    Parameters
    ----------
    alpha : float, "auto" or "quantile", default="auto"
        The robustness: losses that exceed the risk by about ``scale / alpha`` begin to
        lose their weight. ``"auto"`` takes away 1/3000 of the weight in all, from the
        largest losses, and so keeps the mean. ``"quantile"`` is the paper's kind of rule:
        it puts that point near the losses' 90% quantile. That resists under 10% of corrupt
        rows, and erases a class as rare. The default `update` follows the quantile as
        training goes on; the others keep that of the first batch, as the paper does.
    update : {"newton", "exact", "double_weighted"}, default="newton"
        How the risk is found. ``"newton"`` moves it by one damped step on each batch,
        which suits shuffled mini-batches of any size as well as full ones. ``"exact"``
        solves for it on the CPU (Algorithm 2 of Fang, Li and Samorodnitsky).
        ``"double_weighted"`` (Algorithm 3) needs the same rows, in the same order, at
        every step, and its state holds a weight for each.
    influence : {"auto", "narrow", "wide"}, default="auto"
        Catoni's function: the narrow one ignores far losses, the wide one discounts them.
        ``"auto"`` is narrow for a numeric `alpha`. Otherwise it is wide, which never
        gives up on a region that the model has yet to learn.
    moment : float, default=2.0
        The order, in (1, 2], of the moment that the losses are taken to have.
    scale : float or "auto", default="auto"
        The unit of a numeric `alpha`. ``"auto"`` is the robust standard deviation of the
        first batch's losses, as in :func:`~sklearn_catoni.catoni_mean`.

    Examples
    --------
    >>> import torch
    >>> from sklearn_catoni.torch import CatoniRisk
    >>> errors = torch.tensor([1.0, -1.0, 0.5, 100.0], requires_grad=True)
    >>> CatoniRisk(alpha=0.1, scale=1.0)(errors**2).backward()
    >>> float(errors.grad[-1])
    0.0
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        update: str = "newton",
        influence: str = "auto",
        moment: float = 2.0,
        scale: float | str = "auto",
    ):
        check_number("alpha", alpha, 0, np.inf, "[)", ("auto", "quantile"))
        check_parameters(update=update, influence=influence, moment=moment, scale=scale)
        super().__init__(_blank_state(alpha))
        self.alpha, self.update, self.scale = alpha, update, scale
        if influence == "auto":
            influence = "wide" if isinstance(alpha, str) else "narrow"
        self.influence, self.moment = influence, float(moment)

    @property
    def _phi(self) -> Influence:
        return _get_influence(self.influence, self.moment)

    def forward(self, losses: torch.Tensor) -> torch.Tensor:
        """Reduce a batch of losses.

        Parameters
        ----------
        losses : Tensor
            Unreduced losses. Each entry counts as one row.

        Returns
        -------
        Tensor
            The risk: a scalar on the same device, and of the same dtype. It is NaN if a
            loss is not finite.
        """
        if losses.ndim == 0 or not losses.numel() or not losses.is_floating_point():
            raise ValueError('CatoniRisk needs unreduced float losses: use reduction="none".')
        if self.alpha == 0:
            return losses.mean()
        results = self._adapt([at_least_single(losses)], [1 + losses.numel()])
        return _Risk.apply(losses, torch.as_tensor(results, device=losses.device))

    def _step(self, xp: Any, state: Any, *batch: Any) -> tuple[Any, Any]:
        """Return the next state, and the risk followed by its gradient.

        The state is the steepness and the risk. Algorithm 3 adds the last weights, and
        keeps the risk less the weighted mean of the last losses.
        """
        losses = batch[0].ravel()
        if not len(state):
            steepness, risk = self._first_steepness(_on_host(losses)), None
        elif self.alpha == "auto":
            steepness, risk = _start_or_resume(xp, losses, state[0], state[1])
        else:
            steepness, risk = state[0], state[1]

        size = len(losses)
        n_needed = 3 if self.update == "double_weighted" else 2
        update = self.update if self.training and len(state) >= n_needed else "exact"
        if update == "exact":
            risk = self._root(_on_host(losses), float(steepness))
        elif update == "double_weighted":
            risk = risk + _previous_weights(state, losses) @ losses

        excess = steepness * (losses - risk)
        if update == "newton":
            phi, weights = self._phi(excess, xp)
            # The floor keeps a small batch of outliers from being scaled back up to full weight.
            total = at_least(weights.sum(), size / 2)
            risk = risk + DAMPING * _pace(size) * phi.sum() / (total * steepness)
        else:
            weights = self._phi.derivative(excess, xp)
            total = weights.sum() + xp.finfo(losses.dtype).tiny

        if self.alpha == "auto":
            steepness = _track_discount(steepness, weights)
        elif self.alpha == "quantile" and update == "newton":
            steepness = _track_quantile(xp, steepness, excess, QUANTILE_CONSTANTS[self.influence])

        weights /= total
        carried = [risk - weights @ losses, weights] if self.update == "double_weighted" else [risk]
        return _join(xp, losses, steepness, *carried), _join(xp, losses, risk, weights)

    def _first_steepness(self, losses: Array) -> float:
        fallback = np.abs(losses).max() or 1.0
        if self.alpha != "quantile":
            scale = given(self.scale) or Weights(np.ones(len(losses))).compute_scale(losses)
            return float(given(self.alpha) / (scale or fallback))
        # In a small batch the quantile may be an outlier, but hardly the median.
        middle, reach = np.quantile(losses - losses.min(), [0.5, 1 - TAIL_SHARE])
        reach = min(reach, LONGEST_REACH * middle or reach)
        return float(QUANTILE_CONSTANTS[self.influence] / (reach or fallback))

    def _root(self, losses: Array, steepness: float) -> float:
        if not np.isfinite(losses).all():
            return np.nan
        return float(solve_location(losses, steepness, self._phi, Weights(np.ones(len(losses)))))

    def get_extra_state(self) -> torch.Tensor:
        """Return the state for ``state_dict``: two zeros before the first batch."""
        state = super().get_extra_state()
        return state if len(state) else state.new_zeros(2)

    def set_extra_state(self, state: torch.Tensor) -> None:
        """Restore the state that `get_extra_state` returned. Zeros or no entries mean no batch."""
        self._memory.state = state.clone() if state.any() else _blank_state(self.alpha)

    def extra_repr(self) -> str:
        """Describe the settings."""
        return f"alpha={self.alpha!r}, update={self.update!r}, influence={self.influence!r}"


@cache
def _get_influence(kind: str, moment: float) -> Influence:
    return Influence(kind, moment)


def _blank_state(alpha: float | str) -> Array:
    """Return the state before any batch. An empty one has to be started on the host."""
    return np.zeros(2 if alpha == "auto" else 0)


def _on_host(losses: Any) -> Array:
    return torch.as_tensor(losses).cpu().double().numpy()


def _join(xp: Any, like: Any, *parts: Any) -> Any:
    """Join numbers and vectors in one vector, of the dtype and on the device of `like`."""
    if xp is np:
        return np.concatenate(parts, axis=None, dtype=like.dtype)
    return torch.hstack([torch.as_tensor(p, dtype=like.dtype, device=like.device) for p in parts])


def _previous_weights(state: Any, losses: Any) -> Any:
    weights = state[2:]
    if weights.shape != losses.shape:
        raise ValueError(
            'update="double_weighted" needs the same rows at every step. '
            "For mini-batches, use the default update."
        )
    return weights


def _start_or_resume(xp: Any, losses: Any, steepness: Any, risk: Any) -> tuple[Any, Any]:
    """Start from the plain mean unless earlier batches gave a scale, without asking the host."""
    started = (steepness > 0) & (steepness < STEEPEST)
    if xp is np and started:
        return steepness, risk
    peak = abs(losses).max() + 1 / STEEPEST
    root_mean_square = peak * ((losses / peak) ** 2).mean() ** 0.5
    # A loss gives up about excess**2 / 2 of its weight.
    first = ((2 * DISCOUNT) ** 0.5 / root_mean_square).clip(max=STEEPEST)
    return xp.where(started, steepness, first), xp.where(started, risk, losses.mean())


def _pace(size: int) -> float:
    return min(size / FULL_BATCH, 1)


def _track_quantile(xp: Any, steepness: Any, excess: Any, constant: float) -> Any:
    """Move the steepness so that a share TAIL_SHARE of the excesses passes the constant."""
    size = len(excess)
    n_beyond = (excess > constant).sum(dtype=excess.dtype)
    surplus = n_beyond / (TAIL_SHARE * size) - 1
    return (steepness * xp.exp(-TRACKING * _pace(size) ** 0.5 * surplus)).clip(max=STEEPEST)


def _track_discount(steepness: Any, weights: Any) -> Any:
    """Move the steepness so that the weights fall short of one by DISCOUNT, on average."""
    lost = (1 - weights).sum()
    allowance = DISCOUNT * len(weights)
    # The weight lost grows at most as the square of the steepness, so this never overshoots.
    gain = DISCOUNT_GAIN / max(1, 2 * allowance)
    # After a jump in all the losses, a full step would leave none of them discounted for long.
    change = at_least(gain * (allowance - lost), -2)
    return steepness * math.e**change


class _Risk(torch.autograd.Function):
    """Tie a risk to its losses, given the risk followed by its gradient."""

    @staticmethod
    def forward(ctx: Any, losses: torch.Tensor, results: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(losses, results)
        return results[0].to(losses.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, grad_risk: torch.Tensor) -> tuple[torch.Tensor, None]:
        losses, results = ctx.saved_tensors
        weights = results[1:].view_as(losses)
        if torch.is_grad_enabled():
            weights = _Weights.apply(losses, weights)
        return grad_risk * weights, None


class _Weights(torch.autograd.Function):
    """Tie the weights to their losses, or a second derivative would take them as constant."""

    @staticmethod
    def forward(ctx: Any, losses: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return weights.clone()

    @staticmethod
    def backward(ctx: Any, grad_weights: torch.Tensor) -> None:
        raise NotImplementedError("CatoniRisk has no second derivative. CatoniLoss has one.")
