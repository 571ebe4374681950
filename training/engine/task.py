"""What a recipe hands to the shared loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer
from transformers import PreTrainedModel, PreTrainedTokenizerBase


@dataclass(frozen=True)
class Batch:
    tensors: dict[str, Tensor]
    targets: int
    """How many terms the loss sums over; a step's loss is the mean over all its targets."""
    tokens: int


class Samples(Protocol):
    @property
    def fingerprint(self) -> str:
        """Changes with the content, so that a run never resumes on other data."""

    def batch(self, indices: Sequence[int]) -> Batch: ...


class Order(Protocol):
    def take(self, position: int, length: int) -> Sequence[int]:
        """The samples at these places of the run."""

    def epochs(self, position: int) -> float | None:
        """None while the size of the data is unknown."""

    def state(self) -> dict[str, Any]:
        """For a checkpoint: what would take long to find out again."""


class Archive(Protocol):
    """A second place for checkpoints. Only the leader has one."""

    def add(self, checkpoint: Path) -> None: ...

    def still_needs(self, checkpoint: Path) -> bool: ...


@dataclass(frozen=True)
class Task:
    model: PreTrainedModel
    objective: nn.Module
    """Holds the model, and is what is wrapped or sharded for distribution."""
    tokenizer: PreTrainedTokenizerBase | None
    samples: Samples
    order: Order
    summed_loss: Callable[[nn.Module, Batch], Tensor]
    """Gets the objective as wrapped, and must call it exactly once."""
    evaluate: Callable[[int], dict[str, float]] | None
    """Runs in every process, without gradients, given the micro-batch size. Returns the series to report."""
    learning_rate: float
    micro_batch_size: int
    writers: dict[str, Callable[[], str]] = field(default_factory=dict)
    """Run in every process after each evaluation, and return text that shows what the model has learnt."""
    flops_per_token: int | None = None
    evaluates_checkpoints: bool = False
    archive: Archive | None = None
    make_optimizer: Callable[[list[dict[str, Any]], float], Optimizer] | None = None
    """Gets the matrices and the vectors as two groups, and the peak rate. Default: fused AdamW."""
    rate_factor: Callable[[int], float] | None = None
    """The share of the peak rate for a step, counted from 1. Default: by the parameters' schedule."""
    saves_result: bool = True
    """False leaves neither a checkpoint nor the model once the run has finished."""
    saves_model: bool = True


def micro_batches(samples: Samples, indices: Sequence[int], size: int) -> Iterator[Batch]:
    for start in range(0, len(indices), size):
        yield samples.batch(indices[start : start + size])


def passes_needed(samples: int, processes: int, size: int) -> int:
    """By the process with the largest share."""
    return -(-samples // (processes * size))


def on_device(batch: Batch, module: nn.Module) -> dict[str, Tensor]:
    device = next(module.parameters()).device
    if device.type != "cuda":
        return dict(batch.tensors)
    # From pinned memory, the copy does not wait for the GPU's queue.
    return {name: each.pin_memory().to(device, non_blocking=True) for name, each in batch.tensors.items()}
