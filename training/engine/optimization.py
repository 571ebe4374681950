"""One optimiser step over all processes: precision, accumulation, clipping and the schedule.

Nothing in a step waits for the GPU, so the next step's work is queued while this one runs.
"""

import inspect
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from runyard import track
from training.catalog.params import Precision, RecipeParams
from training.engine import sharding
from training.engine.checkpoints import Checkpoint
from training.engine.micro_batch import MicroBatch
from training.engine.precision import autocast
from training.engine.randomness import seed_step
from training.engine.step_result import Moment, StepResult
from training.engine.task import Batch, Task, micro_batches, passes_needed
from training.engine.world import World


def rate_factor(step: int, params: RecipeParams) -> float:
    """The share of the peak learning rate for `step`, counted from 1. No step is wasted at 0."""
    warmup = params.max_steps // 20 if params.warmup_steps is None else params.warmup_steps
    if step <= warmup:
        return step / warmup
    progress = (step - 1 - warmup) / (params.max_steps - warmup)
    if params.schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 1 - progress if params.schedule == "linear" else 1.0


def _adamw(groups: list[dict[str, Any]], rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(groups, lr=rate, betas=(0.9, 0.95), fused=True)


def _distributed(model: nn.Module) -> DistributedDataParallel:
    # Processes may run different numbers of passes, so a forward pass must not be a collective.
    # Newer versions of torch renamed that switch and warn about its old name.
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    switch: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, **switch)


class Optimization:
    """The weights stay in fp32; a lower precision applies to the passes only."""

    def __init__(
        self, task: Task, params: RecipeParams, precision: Precision, position: int, world: World
    ) -> None:
        """`position` is that of the run's next sample."""
        self._task, self._params, self._precision, self._world = task, params, precision, world
        self._sharded = sharding.is_sharded(task.objective)
        self._module = task.objective
        if params.compile:
            for layer in sharding.layers_of(task.model):
                layer.compile()
        self.micro_batch = MicroBatch(task, params.batch_size, world)
        if world.size > 1:
            self.micro_batch.try_out(position, lambda batch: self._loss(batch).backward())
            self._module = task.objective if self._sharded else _distributed(task.objective)
        trained = {name: weight for name, weight in task.model.named_parameters() if weight.requires_grad}
        self._weights = dict(sorted(trained.items(), key=lambda named: named[1].ndim <= 1))
        # The optimiser sees plain tensors: of a sharded weight, this process's rows.
        self._parts = {name: sharding.own_part(weight) for name, weight in self._weights.items()}
        groups: list[dict[str, Any]] = [
            {
                "params": [part for part in self._parts.values() if part.ndim > 1],
                "weight_decay": params.weight_decay,
            },
            {"params": [part for part in self._parts.values() if part.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = (task.make_optimizer or _adamw)(groups, task.learning_rate)
        self._peak_rate = task.learning_rate * track.lr_scale()
        self._rate_factor = task.rate_factor or partial(rate_factor, params=params)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=precision == "fp16")

    def step(self, step: int, indices: Sequence[int]) -> StepResult:
        """Update the weights from the global batch `indices`, unless its gradients are not finite."""
        began = Moment(self._world.device)
        learning_rate = self._peak_rate * self._rate_factor(step)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        loss, tokens, waited = self.micro_batch.shrinking(lambda: self._accumulate(step, indices))
        if self._sharded:
            for weight, part in zip(self._weights.values(), self._parts.values(), strict=True):
                part.grad = None if weight.grad is None else sharding.own_part(weight.grad)
        self.scaler.unscale_(self._optimizer)
        parts = list(self._parts.values())
        norm = nn.utils.get_total_norm([part.grad for part in parts if part.grad is not None])
        if self._world.size > 1:
            sums = torch.stack([loss, norm.double().square()])
            dist.all_reduce(sums)
            loss, norm = sums[0], sums[1].sqrt().float() if self._sharded else norm
        if self._params.max_grad_norm:
            nn.utils.clip_grads_with_norm_(parts, self._params.max_grad_norm, norm)
        if not self.scaler.is_enabled():  # this is how a scaler has the fused kernel skip a step
            self._optimizer.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]
        self.scaler.step(self._optimizer)
        self.scaler.update()
        self._optimizer.zero_grad()
        self._task.model.zero_grad()
        return StepResult(step, began, loss, norm, learning_rate, tokens, waited)

    def _accumulate(self, step: int, indices: Sequence[int]) -> tuple[Tensor, int, float]:
        """This process's part of the loss, the step's tokens, and the seconds that it waited for data."""
        task, world, size = self._task, self._world, self.micro_batch.size
        seed_step(self._params.seed, step, world.rank, world.device)
        began = time.perf_counter()
        batches = list(micro_batches(task.samples, world.share(indices), size))
        # A process with a smaller share still has to join the exchanges, adding zeros.
        passes = passes_needed(len(indices), world.size, size) if self._sharded else max(1, len(batches))
        fillers = [task.samples.batch(indices[:1]) for _ in range(passes - len(batches))]
        own = [sum(b.targets for b in batches), sum(b.tokens for b in batches), time.perf_counter() - began]
        targets, tokens, waited = world.total(own)
        total = torch.zeros((), dtype=torch.float64, device=world.device)
        for number, batch in enumerate([*batches, *fillers], 1):
            with self._exchange_gradients(number == passes):
                loss = self._loss(batch) * float(number <= len(batches))
                # DDP and FSDP divide by the number of processes; the mean is over targets instead.
                self.scaler.scale(loss * (world.size / targets)).backward()
            total += loss.detach()
        return total / targets, int(tokens), waited / world.size

    def _loss(self, batch: Batch) -> Tensor:
        with autocast(self._task, self._precision, self._world.device):
            return self._task.summed_loss(self._module, batch)

    def _exchange_gradients(self, now: bool) -> Any:
        if isinstance(self._module, DistributedDataParallel) and not now:
            return self._module.no_sync()
        return nullcontext()

    def moments(self) -> dict[str, Tensor]:
        """This process's optimiser state as `WEIGHT/KEY`, which depends on neither grouping nor order."""
        return {
            f"{name}/{key}": value
            for name, part in self._parts.items()
            for key, value in self._optimizer.state.get(part, {}).items()
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        positions = {name: position for position, name in enumerate(self._weights)}
        state: dict[int, dict[str, Tensor]] = {}
        moments = checkpoint.moments(lambda name: sharding.own_rows(self._weights[name], self._world))
        for label, value in moments.items():
            name, key = label.rsplit("/", 1)
            state.setdefault(positions[name], {})[key] = value
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        if checkpoint.progress.scaler:
            self.scaler.load_state_dict(checkpoint.progress.scaler)
