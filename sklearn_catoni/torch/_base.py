"""What a loss needs in order to learn from its batches, whatever it learns.

The learning is a few dozen small operations without gradients. They are written once, for a
namespace `xp`: numpy on the CPU, where it costs far less, and torch on other devices.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from .._serialization import add_version, migrate_module

# Activation checkpointing can repeat any of this many latest calls, or of fewer, down to two,
# if their states would hold more than so many numbers.
MOST_CALLS, MOST_NUMBERS = 256, 2**20

_MODULES: WeakValueDictionary[int, AdaptiveLoss] = WeakValueDictionary()


def at_least_single(tensor: torch.Tensor) -> torch.Tensor:
    """Widen half precision, in which squares and sums overflow."""
    return tensor if tensor.element_size() > 2 else tensor.float()


def at_least(values: Any, floor: float) -> Any:
    """Clip from below, without the cost of numpy's `clip`."""
    if isinstance(values, np.floating):
        return floor if values < floor else values
    return np.maximum(values, floor) if isinstance(values, np.ndarray) else values.clamp(min=floor)


def _local(batch: list[torch.Tensor], state: Any) -> tuple[Any, list[Any], Any]:
    """Return the batch's namespace, its arrays, and the state in their dtype and place."""
    if not batch[0].is_cpu:
        return torch, [part.detach() for part in batch], torch.as_tensor(state).to(batch[0])
    arrays = [part.numpy(force=True) for part in batch]
    on_host = state if isinstance(state, np.ndarray) else state.numpy(force=True)
    return np, arrays, on_host.astype(arrays[0].dtype, copy=False)


def _get_backward_pass_id() -> int | None:
    # PyTorch has no public function for this; its own module tracker uses the same one.
    task_id = torch._C._current_graph_task_id()
    return None if task_id == -1 else task_id


@dataclass
class Call:
    """The checksum of a batch, the state that it found, and the last pass that recomputed it."""

    checksum: Any
    state: Any
    backward_pass_id: int | None = None


class Memory:
    """A state, and what it was at each of the latest calls. States are never written to."""

    def __init__(self, state: Any):
        self.state = state
        self.calls: deque[Call] = deque(maxlen=MOST_CALLS)

    def record(self, checksum: Any, found: Any) -> None:
        """Note the state that a call found, under the checksum of its batch."""
        if len(self.calls) > 1 and len(self.calls) * math.prod(found.shape) > MOST_NUMBERS:
            self.calls.popleft()
        self.calls.append(Call(checksum, found))

    def recall(self, checksum: Any, backward_pass_id: int) -> Any:
        """Return the state that the batch with this checksum found.

        A backward pass recomputes checkpoints in reverse, so of equal batches this is the latest
        that the pass has not had yet.
        """
        target, nearest, best_rank = float(checksum), None, (math.inf, True)
        for call in reversed(self.calls):
            # Kernels that are not deterministic give only a near match.
            rank = abs(float(call.checksum) - target), call.backward_pass_id == backward_pass_id
            if rank < best_rank:
                nearest, best_rank = call, rank
            if not any(rank):
                break
        if nearest is None:
            return self.state
        nearest.backward_pass_id = backward_pass_id
        return nearest.state


class AdaptiveLoss(torch.nn.Module):
    """A loss with a state, which a pure function, `_step`, carries from batch to batch.

    The state stays as it is in eval mode, after a batch that is not finite, and when
    activation checkpointing repeats a call. It is extra state rather than a buffer,
    so that casting a model to half precision does not round it.
    """

    def __init__(self, state: Any):
        super().__init__()
        self._install(state)

    def _install(self, state: Any) -> None:
        self._memory = Memory(state)
        # As a tensor, the handle is an input of a compiled graph, which all instances can share.
        self._handle = torch.tensor(id(self), device="cpu")
        _MODULES[id(self)] = self

    def _step(self, xp: Any, state: Any, *batch: Any) -> tuple[Any, Any]:
        """Return the next state and the results, as new arrays."""
        raise NotImplementedError

    def _adapt(self, batch: list[torch.Tensor], shape: list[int]) -> Any:
        """Learn from a batch, and return the results of `_step`, which have the given shape."""
        if torch.compiler.is_exporting():
            raise NotImplementedError(
                f"{type(self).__name__} keeps its state outside the graph, so torch.export cannot "
                "store it. Export the model without its loss, and save the loss's state_dict."
            )
        if torch.compiler.is_compiling():
            return _advance_opaquely(self._handle, [part.detach() for part in batch], shape)
        return self._advance(batch)

    @np.errstate(all="ignore")
    def _advance(self, batch: list[torch.Tensor]) -> Any:
        """Take a step. Its results are NaN unless the batch is finite."""
        memory = self._memory
        xp, arrays, before = _local(batch, memory.state)
        checksum = sum(array.sum() for array in arrays)
        backward_pass_id = _get_backward_pass_id()
        if backward_pass_id is not None:
            before = _local(batch, memory.recall(checksum, backward_pass_id))[2]
        else:
            memory.record(checksum, before)

        after, results = self._step(xp, before, *arrays)
        total = checksum + after.sum()
        # Only a step that has needed the host anyway changes the state's shape.
        if xp is torch and after.shape == before.shape:
            after = after.where(total.isfinite(), before)
            results = results.where(total.isfinite(), math.nan)
        elif not math.isfinite(total):
            after, results = before, results * math.nan
        if self.training and backward_pass_id is None:
            memory.state = after
        return results

    def get_extra_state(self) -> torch.Tensor:
        """Return the state for ``state_dict``."""
        state = self._memory.state
        return state.clone() if torch.is_tensor(state) else torch.from_numpy(state.copy())

    def set_extra_state(self, state: torch.Tensor) -> None:
        """Restore the state that `get_extra_state` returned."""
        self._memory.state = state.clone()

    def __getstate__(self) -> dict[str, Any]:
        attributes = super().__getstate__()
        del attributes["_memory"], attributes["_handle"]
        return add_version(attributes | {"_state": self.get_extra_state()})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = migrate_module(attributes)
        state = attributes.pop("_state")
        super().__setstate__(attributes)
        self._install(None)
        self.set_extra_state(state)


# Traced code could not tell a repeated call from a new one. The compiler leaves an
# operator whole, and needs no break in the graph for it.
@torch.library.custom_op("sklearn_catoni::advance", mutates_args=())
def _advance_opaquely(
    handle: torch.Tensor, batch: list[torch.Tensor], shape: list[int]
) -> torch.Tensor:
    return torch.as_tensor(_MODULES[int(handle)]._advance(batch)).to(batch[0])


# Without an effect, the compiler drops a call whose result is unused, and merges equal calls.
_advance_opaquely.register_effect(torch.library.EffectType.ORDERED)


@_advance_opaquely.register_fake
def _empty_results(
    handle: torch.Tensor, batch: list[torch.Tensor], shape: list[int]
) -> torch.Tensor:
    return batch[0].new_empty(shape)
