"""One optimiser step over all processes: precision, accumulation, clipping and the schedule."""

import inspect
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from training.catalog.params import Precision, RecipeParams
from training.engine.console import UserError
from training.engine.task import Task, micro_batches
from training.engine.world import World

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_precision(wanted: Precision, device: torch.device) -> Precision:
    if device.type != "cuda":
        return "fp32" if wanted == "auto" else wanted
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if wanted == "bf16" and not has_bf16:
        raise UserError(f"precision: {torch.cuda.get_device_name(device)} has no bf16; use fp16 or auto.")
    if wanted == "auto":
        return "bf16" if has_bf16 else "fp16"
    return wanted


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32")


def rate_factor(step: int, params: RecipeParams) -> float:
    """The share of the peak learning rate for `step`, counted from 1. No step is wasted at 0."""
    warmup = params.max_steps // 20 if params.warmup_steps is None else params.warmup_steps
    if step <= warmup:
        return step / warmup
    progress = (step - 1 - warmup) / (params.max_steps - warmup)
    if params.schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 1 - progress if params.schedule == "linear" else 1.0


def _distributed(model: nn.Module) -> DistributedDataParallel:
    # Processes may run different numbers of passes, so a forward pass must not be a collective.
    # Newer versions of torch renamed that switch and warn about its old name.
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    switch: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, **switch)


@dataclass(frozen=True)
class StepResult:
    loss: float
    grad_norm: float
    learning_rate: float
    tokens: int


class Optimization:
    """The weights stay in fp32; a lower precision applies to the passes only."""

    def __init__(self, task: Task, params: RecipeParams, precision: Precision, world: World) -> None:
        self._task, self._params, self._precision, self._world = task, params, precision, world
        trained = {name: weight for name, weight in task.model.named_parameters() if weight.requires_grad}
        decayed = {name: weight for name, weight in trained.items() if weight.ndim > 1}
        exempt = {name: weight for name, weight in trained.items() if weight.ndim <= 1}
        self._weights = decayed | exempt
        groups: list[dict[str, Any]] = [
            {"params": list(decayed.values()), "weight_decay": params.weight_decay},
            {"params": list(exempt.values()), "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, lr=task.learning_rate, betas=(0.9, 0.95), fused=True)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=precision == "fp16")
        self._module: nn.Module = task.model
        if world.size > 1:
            self._module = _distributed(task.model)

    def step(self, step: int, indices: Sequence[int]) -> StepResult:
        """Update the weights from the global batch `indices`, unless its gradients are not finite."""
        learning_rate = self._task.learning_rate * rate_factor(step, self._params)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        loss, tokens = self._accumulate(indices)
        self.scaler.unscale_(self._optimizer)
        weights = list(self._weights.values())
        norm = nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
        if norm.isfinite():
            if self._params.max_grad_norm:
                nn.utils.clip_grads_with_norm_(weights, self._params.max_grad_norm, norm)
            self.scaler.step(self._optimizer)
        self.scaler.update()
        self._optimizer.zero_grad()
        return StepResult(loss, float(norm), learning_rate, tokens)

    def _accumulate(self, indices: Sequence[int]) -> tuple[float, int]:
        task, world = self._task, self._world
        batches = list(micro_batches(task.samples, world.share(indices), task.micro_batch_size))
        targets, tokens = world.total([sum(b.targets for b in batches), sum(b.tokens for b in batches)])
        # A process with no share still has to join the exchange of gradients, adding zeros.
        counts = 1.0 if batches else 0.0
        batches = batches or [task.samples.batch(indices[:1])]
        total = torch.zeros((), dtype=torch.float64, device=world.device)
        for batch in batches:
            with self._exchange_gradients(batch is batches[-1]):
                with autocast(self._precision, world.device):
                    loss = task.summed_loss(self._module, batch) * counts
                # DDP divides by the number of processes; the mean is over targets instead.
                self.scaler.scale(loss * (world.size / targets)).backward()
            total += loss.detach()
        return world.total([float(total)])[0] / targets, int(tokens)

    def _exchange_gradients(self, now: bool) -> Any:
        if isinstance(self._module, DistributedDataParallel) and not now:
            return self._module.no_sync()
        return nullcontext()

    def moments(self) -> dict[str, Tensor]:
        """The optimiser's state as `WEIGHT/KEY`, which depends on neither grouping nor order."""
        return {
            f"{name}/{key}": value
            for name, weight in self._weights.items()
            for key, value in self._optimizer.state.get(weight, {}).items()
        }

    def restore(self, moments: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        positions = {name: position for position, name in enumerate(self._weights)}
        state: dict[int, dict[str, Tensor]] = {}
        for label, value in moments.items():
            name, key = label.rsplit("/", 1)
            # Copied, because a loaded tensor may keep its checkpoint's file open after it is deleted.
            state.setdefault(positions[name], {})[key] = value.clone()
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        if scaler:
            self.scaler.load_state_dict(scaler)
