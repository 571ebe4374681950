"""The output layer and its cross entropy, a few rows at a time.

A batch's logits are the largest tensor of a small model, and autograd would make three more of their size.
Here each chunk's gradient is worked out while its logits are at hand, and the logits are dropped.
"""

from typing import Any

import torch
from torch import Tensor, nn

from training.engine.data.records import IGNORED

LOGITS_AT_ONCE = {"cpu": 2**24, "cuda": 2**27}


def rows_at_once(vocabulary: int, device: torch.device) -> int:
    return max(1, LOGITS_AT_ONCE[device.type] // vocabulary)


def summed_cross_entropy(states: Tensor, head: nn.Linear, targets: Tensor) -> Tensor:
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else head.weight.dtype
    with torch.autocast(device, enabled=False):
        return _CrossEntropy.apply(states.flatten(0, -2).to(dtype), head.weight, head.bias, targets.flatten())


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        scored, targets = (targets != IGNORED)[:, None], targets.clamp(min=0)[:, None]
        layer, rows = weight.to(states.dtype), rows_at_once(len(weight), states.device)
        loss = states.new_zeros((), dtype=torch.float32)
        to_states, to_weight = torch.empty_like(states), torch.empty_like(weight, dtype=torch.float32)
        to_bias = None if bias is None else torch.zeros_like(bias, dtype=torch.float32)
        # On a CPU, fresh memory of this size costs more in page faults than the softmax does.
        reuses = states.device.type == "cpu" and states.dtype == torch.float32
        room = states.new_empty(min(rows, len(states)), len(weight)) if reuses else None
        for start in range(0, len(states), rows):
            part, wanted, counts = (each[start : start + rows] for each in (states, targets, scored))
            logits = torch.mm(part, layer.T, out=None if room is None else room[: len(part)])
            if bias is not None:
                logits += bias
            chances = (
                torch.log_softmax(logits, 1, out=logits) if reuses else logits.log_softmax(1, torch.float32)
            )
            loss -= (chances.gather(1, wanted) * counts).sum()
            slope = chances.exp_().scatter_add_(1, wanted, -torch.ones_like(wanted, dtype=torch.float32))
            if to_bias is not None:
                to_bias += (counts.T.float() @ slope)[0]
            slope = slope.to(states.dtype)
            to_states[start : start + rows] = (slope @ layer) * counts
            if states.dtype == torch.float32:
                to_weight.addmm_(slope.T, part * counts, beta=1 if start else 0)
            else:
                (to_weight.add_ if start else to_weight.copy_)(slope.T @ (part * counts))
        context.slopes = to_states, to_weight, to_bias
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        slopes, context.slopes = context.slopes, None
        return *(None if slope is None else slope.mul_(scale) for slope in slopes), None
