"""What a recipe hands to the shared loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn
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

    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int]) -> Batch: ...


@dataclass(frozen=True)
class Task:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase | None
    samples: Samples
    summed_loss: Callable[[nn.Module, Batch], Tensor]
    """Gets the model as wrapped for distribution, and must call it exactly once."""
    evaluate: Callable[[], dict[str, float]]
    """Runs in every process, without gradients, and returns the series to report."""
    learning_rate: float
    micro_batch_size: int
    write_sample: Callable[[], str] | None = None
    """Runs in the leader after each evaluation, and returns text that shows what the model has learnt."""


def micro_batches(samples: Samples, indices: Sequence[int], size: int) -> Iterator[Batch]:
    for start in range(0, len(indices), size):
        yield samples.batch(indices[start : start + size])
