"""The next-token objective: its loss, its evaluation, and how much of it fits in one pass."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from training.engine.console import UserError
from training.engine.data.records import IGNORED
from training.engine.task import Batch, Samples, micro_batches
from training.engine.world import World

LOGITS_AT_ONCE = 2**24
CPU_PASS_BYTES = 2**30


def summed_loss(model: nn.Module, batch: Batch) -> Tensor:
    ids, targets = _on_device(batch, model)
    logits = model(input_ids=ids, use_cache=False).logits
    return F.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), ignore_index=IGNORED, reduction="sum"
    )


def fitting_micro_batch(model: PreTrainedModel, length: int) -> int:
    """A cautious guess from the size of the activations; the same on every attempt on like hardware."""
    config = model.config.get_text_config()
    depth_by_width = getattr(config, "num_hidden_layers", 32) * getattr(config, "hidden_size", 4096)
    bytes_per_token = 16 * config.vocab_size + 100 * depth_by_width
    budget = CPU_PASS_BYTES
    if model.device.type == "cuda":
        budget = torch.cuda.get_device_properties(model.device).total_memory // 4
    return max(1, budget // (bytes_per_token * length))


def check_is_causal(model: PreTrainedModel, name: str) -> None:
    """transformers also loads encoders as causal models; they read the answer and score perfectly."""
    with torch.no_grad():
        vocabulary = model.config.get_text_config().vocab_size
        ids = torch.tensor([[5, 6, 7], [5, 6, 8]], device=model.device) % vocabulary
        first, second = model.eval()(input_ids=ids, use_cache=False).logits[:, :2]
    if (first - second).abs().max() > 1e-4 * first.abs().max():
        raise UserError(f"model: {name} sees the tokens that it should predict; it is not a causal model.")


class Evaluation:
    """Loss, perplexity and accuracy over every target once, whatever the number of processes."""

    def __init__(self, model: PreTrainedModel, samples: Samples, micro_batch_size: int, world: World) -> None:
        self._model, self._samples, self._micro_batch_size, self._world = (
            model,
            samples,
            micro_batch_size,
            world,
        )
        self._head = _separable_head(model)

    def __call__(self) -> dict[str, float]:
        mine = self._world.share(range(len(self._samples)))
        sums = torch.zeros(3, dtype=torch.float64, device=self._world.device)
        for batch in micro_batches(self._samples, mine, self._micro_batch_size):
            sums += self._score(batch)
        everyone = torch.tensor(self._world.gather(sums.tolist()), dtype=torch.float64)
        loss, correct, targets = everyone.sum(0)
        return {
            "eval/loss": float(loss / targets),
            "eval/perplexity": float((loss / targets).exp()),
            "eval/accuracy": float(correct / targets),
        }

    def _score(self, batch: Batch) -> Tensor:
        ids, targets = _on_device(batch, self._model)
        if self._head is None:
            states = self._model(input_ids=ids, use_cache=False).logits
        else:
            states = self._model.base_model(input_ids=ids, use_cache=False).last_hidden_state
        rows = max(1, LOGITS_AT_ONCE // self._model.config.get_text_config().vocab_size)
        sums = torch.tensor([0, 0, batch.targets], dtype=torch.float64, device=ids.device)
        for part, wanted in zip(states.flatten(0, 1).split(rows), targets.flatten().split(rows), strict=True):
            logits = (part if self._head is None else self._head(part)).float()
            sums[0] += F.cross_entropy(logits, wanted, ignore_index=IGNORED, reduction="sum")
            sums[1] += (logits.argmax(-1) == wanted).sum()
        return sums


def _separable_head(model: PreTrainedModel) -> nn.Module | None:
    """The output layer, if applying it to the hidden states gives the model's logits.

    Then a long window's logits never exist all at once. Some models scale or cap them afterwards.
    """
    head = model.get_output_embeddings()
    if not isinstance(head, nn.Linear) or model.base_model is model:
        return None
    with torch.no_grad():
        ids = torch.arange(2, device=model.device)[None]
        logits = model.eval()(input_ids=ids, use_cache=False).logits
        states = getattr(model.base_model(input_ids=ids, use_cache=False), "last_hidden_state", None)
        fits = states is not None and states.shape[-1] == head.in_features
        return head if fits and torch.equal(head(states), logits) else None


def _on_device(batch: Batch, model: nn.Module) -> tuple[Tensor, Tensor]:
    device = next(model.parameters()).device
    return batch.tensors["input_ids"].to(device), batch.tensors["targets"].to(device)
