"""How many sequences a process takes in one pass. It is halved until they fit the GPU."""

import gc
from collections.abc import Callable
from typing import TypeVar

import torch

from training.engine import sharding
from training.engine.console import say
from training.engine.task import Batch, Task
from training.engine.world import World

Result = TypeVar("Result")
CPU_PASS_BYTES = 2**30


class MicroBatch:
    def __init__(self, task: Task, batch_size: int, world: World) -> None:
        self._task, self._world = task, world
        self.size = min(task.micro_batch_size, -(-batch_size // world.size))

    def shrinking(self, passes: Callable[[], Result]) -> Result:
        """Only a lone process can begin a step again: others would be waiting for its gradients."""
        return self._until_it_fits(passes) if self._world.size == 1 else passes()

    def try_out(self, position: int, one_pass: Callable[[Batch], None]) -> None:
        """Before several processes train: a pass on top of another's gradients, as in a step."""
        task = self._task

        def passes() -> None:
            sample = task.samples.batch(task.order.take(position, self.size))
            for _ in range(2):
                one_pass(sample)

        with self._world.together():  # a machine may take longer to fetch it than the GPUs would wait
            task.samples.batch(task.order.take(position, self.size))
        # Stands for AdamW's two moments, and for DDP's buckets.
        copies = 2 if sharding.is_sharded(task.objective) else 3
        ballast = [torch.empty_like(sharding.own_part(each)) for each in [*task.model.parameters()] * copies]
        task.model.train()
        self._until_it_fits(passes)
        del ballast
        task.model.zero_grad()
        self.size = min(self._world.gather(self.size))

    def _until_it_fits(self, passes: Callable[[], Result]) -> Result:
        objective = self._task.objective
        # Older versions of FSDP2 cannot recover from a pass that broke off.
        recover = (
            getattr(objective, "reset_iter_state", None) if sharding.is_sharded(objective) else gc.collect
        )
        while True:
            try:
                return passes()
            except torch.OutOfMemoryError:
                if self.size == 1 or recover is None:
                    raise
            recover()
            objective.zero_grad()
            torch.cuda.empty_cache()
            say(f"Out of memory with {self.size} sequences in a pass, so it takes {self.size // 2}.")
            self.size //= 2
