"""Squared error whose tails are cut as far as they are heavy and balanced."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import huber_loss

from .._parameters import check_count
from ._base import AdaptiveLoss, at_least, at_least_single

# The bulk's statistics follow the fit over about this many rows. The tails hold few of
# the rows, and so need more.
BULK_MEMORY, TAIL_MEMORY = 256, 8192
# A median moves by at most this many spreads, or it would leap to and fro over tied values.
MEDIAN_STEP = 0.25
# The tails start this many spreads from the centre: 1.6 deviations of Gaussian noise.
TAIL_START = 3.0
# Tails of this mass bring the cut-off down to one spread, and none bring it lower.
# Gaussian noise has a mass of 0.025, Student-t(3) 0.07 and Student-t(1.3) 0.15.
HEAVY_MASS = 0.15
# Each of these, in a kind of evidence against cutting, widens the cut-off by a factor of e.
# Lognormal noise has a skew of 1. Chance gives 0.07 in 2,000 rows of Student-t(1.3), and three
# times as much in the far skew. Noise in proportion to a lognormal mean has a trend of 0.8.
SKEW_UNIT, FAR_SKEW_UNIT, TREND_UNIT, ZEROS_UNIT = 0.2, 0.8, 0.4, 0.15

_SINGLE = torch.finfo(torch.float32)
TINY, RESOLUTION, LARGEST = _SINGLE.tiny, _SINGLE.eps, _SINGLE.max


class Statistics(NamedTuple):
    """Running statistics of each output's residuals.

    A residual's depth is the log of its distance from the centre over that at which the tails
    start, or else zero. A prediction's extremity is the log of its distance from the
    predictions' median. Logs have a variance even where the residuals have no mean.
    """

    centre: Any  # The residuals' median.
    log_spread: Any  # The mean log distance from it.
    median_prediction: Any
    mean_extremity: Any
    bulk_weight: Any  # The weight of the rows behind those four.
    mass: Any  # The mean depth.
    signed_mass: Any  # The mean depth, with the lower tail counted as negative.
    signed_square: Any  # Likewise, the mean squared depth.
    covariance: Any  # That of depth and extremity.
    zero_share: Any  # The share of targets that are exactly zero.
    tail_weight: Any  # The weight of the rows behind those five.


class CatoniLoss(AdaptiveLoss):
    """A replacement for ``MSELoss`` that resists heavy tails and keeps the mean.

    The loss is the squared residual up to a cut-off, and goes on along the tangent beyond
    it, as Huber's does. The cut-off is learned from the batches, in the targets' units.
    It is close where the tails are heavy and balanced. It moves out of reach, which leaves
    squared error, where they are light or skewed, or grow with the predictions, or where
    many targets are zero. Outliers that are all on one side count as skew.

    The state is in ``state_dict``, and does not change in eval mode. Derivatives of every
    order take the cut-off as a constant.

    Parameters
    ----------
    reduction : {"mean", "sum", "none"}, default="mean"
        As in ``MSELoss``. Given weights, ``"mean"`` divides by their sum, and is zero
        if they all are.
    max_outputs : int, default=64
        Each output gets its own cut-off, if there are at most this many. More outputs, such
        as an image's, share one. This sets the shape of the state.

    Examples
    --------
    >>> import torch
    >>> from sklearn_catoni.torch import CatoniLoss
    >>> predictions = torch.zeros(1000, requires_grad=True)
    >>> targets = torch.tan(torch.linspace(-1.57, 1.57, 1000))  # Cauchy noise.
    >>> CatoniLoss(reduction="sum")(predictions, targets).backward()
    >>> round(targets.max().item()), round(predictions.grad.max().item())
    (1256, 2)
    """

    def __init__(self, *, reduction: str = "mean", max_outputs: int = 64):
        check_count("max_outputs", max_outputs, 1)
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}.")
        super().__init__(np.zeros((len(Statistics._fields), max_outputs)))
        self.reduction = reduction
        self.max_outputs = max_outputs

    def forward(
        self, predictions: torch.Tensor, targets: torch.Tensor, weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the loss of a batch.

        Parameters
        ----------
        predictions : Tensor
            Of any shape. With two axes or more, the last one runs over the outputs.
        targets : Tensor
            Of the same shape.
        weight : Tensor, optional
            One for each row, or for each entry; axes of length one are broadcast. An entry
            of weight zero is dropped, even if its target is NaN.

        Returns
        -------
        Tensor
            The loss, in single precision at least. It is NaN if a residual or a weight is
            not finite, or a weight is negative.
        """
        _check_shapes(predictions, targets)
        predictions = at_least_single(predictions)
        residuals = predictions - targets
        columns = self._columns(residuals.shape)
        batch = [residuals, predictions.to(residuals.dtype)]
        if weight is None:
            cutoff = self._adapt(batch, columns)
            is_number = isinstance(cutoff, np.floating) and cutoff > 0
            if is_number and targets.dtype == predictions.dtype:
                # The same loss in one kernel, which takes its cut-off only as a number.
                delta = min(float(cutoff), LARGEST)
                return 2 * huber_loss(predictions, targets, self.reduction, delta)
            return _reduce(_clipped_squares(residuals, cutoff), self.reduction)

        weight = _broadcast(weight, residuals)
        kept = weight != 0
        residuals, predictions = (part.where(kept, 0.0) for part in batch)
        # To raise an error for a negative weight, a GPU would have to wait for the host.
        checked = weight.where(weight >= 0, math.nan)
        cutoff = self._adapt([residuals, predictions, checked], columns)
        loss = _reduce(weight * _clipped_squares(residuals, cutoff), self.reduction)
        if self.reduction != "mean":
            return loss
        mean_weight = weight.mean()
        return loss / mean_weight.where(mean_weight != 0, 1.0)

    def _columns(self, shape: tuple[int, ...]) -> list[int]:
        """Return the shape of the cut-offs: one for each output, or a scalar for all."""
        return [shape[-1]] if len(shape) > 1 and 1 < shape[-1] <= self.max_outputs else []

    def _step(self, xp: Any, state: Any, *batch: Any) -> tuple[Any, Any]:
        columns = self._columns(batch[0].shape)
        used = slice(*columns) if columns else 0
        statistics = Statistics(*state[:, used])
        if self.training:
            statistics = _observe(xp, statistics, *[part.reshape(-1, *columns) for part in batch])
            state = state.copy() if xp is np else state.clone()
            state[:, used] = statistics if xp is np else torch.stack(statistics)
        return state, _cutoff(xp, statistics)

    def extra_repr(self) -> str:
        """Describe the settings."""
        return f"reduction={self.reduction!r}, max_outputs={self.max_outputs}"


def _check_shapes(predictions: torch.Tensor, targets: torch.Tensor) -> None:
    if predictions.shape != targets.shape:
        raise ValueError(
            "predictions and targets must have the same shape; "
            f"got {tuple(predictions.shape)} and {tuple(targets.shape)}."
        )
    if not predictions.numel() or not predictions.is_floating_point():
        raise ValueError("predictions must hold at least one floating-point number.")


def _reduce(losses: torch.Tensor, reduction: str) -> torch.Tensor:
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _clipped_squares(residuals: torch.Tensor, cutoff: Any) -> torch.Tensor:
    """Square the residuals up to the cut-off, and go on along the tangent beyond it."""
    cutoff = torch.as_tensor(cutoff).to(residuals)
    clipped = residuals.clamp(-cutoff, cutoff)
    return clipped * (2 * residuals - clipped)


def _broadcast(weight: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
    """Give each residual its weight. Axes match from the first, so a vector weighs the rows."""
    shape = (*weight.shape, *[1] * (residuals.ndim - weight.ndim))
    pairs = zip(shape, residuals.shape, strict=False)
    if weight.ndim > residuals.ndim or any(got != 1 and got != wanted for got, wanted in pairs):
        raise ValueError(
            f"weight must have an entry for each row or each of the {tuple(residuals.shape)} "
            f"predictions; got {tuple(weight.shape)}."
        )
    return weight.to(residuals.dtype).reshape(shape).expand_as(residuals)


def _observe(
    xp: Any, old: Statistics, residuals: Any, predictions: Any, weight: Any = None
) -> Statistics:
    """Move the running statistics towards those of a batch."""
    # Residuals of exactly zero, such as padding's, say nothing of the noise.
    present = xp.sign(abs(residuals))
    weight = present if weight is None else present * weight
    total = _dot(weight, present)
    n_rows = total if weight is present else xp.sign(weight).sum(0)
    bulk_weight = old.bulk_weight * math.exp(-1 / BULK_MEMORY) ** n_rows + total + TINY
    tail_weight = old.tail_weight * math.exp(-1 / TAIL_MEMORY) ** n_rows + total + TINY

    def moved(mean: Any, values: Any, weight_seen: Any) -> Any:
        return mean + (_dot(weight, values) - total * mean) / weight_seen

    def follow(values: Any, median: Any, log_spread: Any, floor: Any) -> tuple[Any, ...]:
        """Return the signs and log distances about a running median, then it and their mean."""
        deviations = values - median
        signs = xp.sign(deviations)
        logs = xp.log(abs(deviations) + floor)
        log_spread = moved(log_spread, logs, bulk_weight)
        imbalance = _dot(weight, signs) / bulk_weight
        median = median + MEDIAN_STEP * math.e**log_spread * imbalance
        return signs, logs, median, log_spread

    # The spread must not fall below an error that the rows share, as zero claims do.
    shared = abs(old.centre) + TINY
    signs, logs, centre, log_spread = follow(residuals, old.centre, old.log_spread, shared)
    # Predictions that differ by less than the noise count as alike.
    _, extremities, median_prediction, mean_extremity = follow(
        predictions, old.median_prediction, old.mean_extremity, math.e**log_spread
    )

    depths = at_least(logs - (log_spread + math.log(TAIL_START)), 0)
    signed_depths = depths * signs
    return Statistics(
        centre,
        log_spread,
        median_prediction,
        mean_extremity,
        bulk_weight,
        moved(old.mass, depths, tail_weight),
        moved(old.signed_mass, signed_depths, tail_weight),
        moved(old.signed_square, signed_depths * depths, tail_weight),
        moved(old.covariance, depths * (extremities - mean_extremity), tail_weight),
        moved(old.zero_share, 1 - xp.sign(abs(residuals - predictions)), tail_weight),
        tail_weight,
    )


def _dot(left: Any, right: Any) -> Any:
    """Return the sum of the products in each column."""
    return left.dot(right) if left.ndim == 1 else (left * right).sum(0)


def _cutoff(xp: Any, statistics: Statistics) -> Any:
    """Return each output's cut-off, which is out of reach until there are tails."""
    mass = statistics.mass + RESOLUTION**2
    lightness = at_least(HEAVY_MASS / mass, 1)
    skew = statistics.signed_mass / mass / SKEW_UNIT
    # Many shallow residuals on one side can balance a few deep ones in one of these, not in both.
    far_skew = statistics.signed_square / mass / FAR_SKEW_UNIT
    # Tails that lie at the extreme predictions are uneven spread, or signal yet to be learned.
    trend = at_least(statistics.covariance / mass / TREND_UNIT, 0)
    # Among many zero targets, the few others are the data, however far they lie.
    zeros = statistics.zero_share / ZEROS_UNIT
    widening = xp.maximum(skew**2, far_skew**2) + trend**2 + zeros**2
    return lightness * math.e ** (statistics.log_spread + widening)
