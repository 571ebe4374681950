"""The processes of one run, and the few ways in which they talk to each other."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.distributed as dist

from training.engine.console import UserError, brief

# Tokenising a corpus or writing a checkpoint may outlast the time-out that guards training steps.
# A process that dies still ends the wait at once, because its sockets close.
PATIENCE = timedelta(days=7)


class SharedError(UserError):
    """A user's error that every process is raising at the same point."""


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    local_rank: int = 0
    size: int = 1
    patient_group: Any = None

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[int]) -> Sequence[int]:
        """This process's part. The parts differ in length by at most one, and may be empty."""
        return items[self.rank :: self.size]

    def total(self, values: Sequence[float]) -> list[float]:
        """Each value summed over all processes, without waiting for the GPU."""
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(sums, group=self.patient_group)
        return sums.tolist()

    def gather(self, value: Any) -> list[Any]:
        """Every process's JSON value, by rank. Waits for as long as the slowest one needs."""
        encoded = json.dumps(value).encode()
        if self.size == 1:
            return [json.loads(encoded)]
        longest = torch.tensor(len(encoded))
        dist.all_reduce(longest, dist.ReduceOp.MAX, group=self.patient_group)
        mine = torch.frombuffer(bytearray(encoded.ljust(int(longest))), dtype=torch.uint8)
        everyone = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyone, mine, group=self.patient_group)
        return [json.loads(part.numpy().tobytes()) for part in everyone]

    def require_same_data(self, fingerprint: Any) -> None:
        first, *others = self.gather(fingerprint)
        if any(other != first for other in others):
            raise SharedError("The machines of this run see different data under the same name.")

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all processes after the block; if it failed on one of them, fail on all."""
        failure = None
        try:
            yield
        except UserError as error:
            failure = [str(error), error.exit_code]
        except OSError as error:
            failure = [brief(error), 1]
        for message, exit_code in filter(None, self.gather(failure)):
            raise SharedError(message, exit_code)

    def on_leader(self, work: Callable[[], Any]) -> Any:
        """Run `work` in the first process and give its JSON result to all."""
        return self._on_rank(0, work)

    def on_each_machine(self, work: Callable[[], Any]) -> Any:
        """Run `work` in one process of each machine and give its JSON result to the others there."""
        return self._on_rank(self.rank - self.local_rank, work)

    def _on_rank(self, rank: int, work: Callable[[], Any]) -> Any:
        with self.together():
            result = work() if self.rank == rank else None
        return self.gather(result)[rank]


@contextmanager
def join() -> Iterator[World]:
    """Meet the other processes that torchrun started. Under plain Python there are none."""
    size = int(os.environ.get("WORLD_SIZE", "1"))
    local_rank = int(os.environ.get("LOCAL_RANK", "0"))
    device, backend = torch.device("cpu"), "gloo"
    if gpus := torch.cuda.device_count() if torch.cuda.is_available() else 0:
        device = torch.device("cuda", local_rank % gpus)
        torch.cuda.set_device(device)
        # NCCL refuses two processes on one GPU.
        if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) <= gpus:
            backend = "nccl"
    if size == 1:
        yield World(device)
        return
    dist.init_process_group(backend)
    patient_group = dist.new_group(backend="gloo", timeout=PATIENCE)
    yield World(device, dist.get_rank(), local_rank, size, patient_group)
    # Not after a crash: the others may be inside a collective, and closing would wait for them.
    dist.destroy_process_group()


@contextmanager
def machine_scratch(world: World) -> Iterator[Path]:
    """A temporary folder that the processes of a machine share."""
    with ExitStack() as stack:
        make = partial(TemporaryDirectory, prefix="runyard-", ignore_cleanup_errors=True)
        yield Path(world.on_each_machine(lambda: stack.enter_context(make())))
