"""The next-token objective: its loss, its evaluation, and how much of it fits in one pass."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from training.engine import sharding
from training.engine.chunked_loss import rows_at_once, summed_cross_entropy
from training.engine.console import UserError
from training.engine.data.records import IGNORED
from training.engine.micro_batch import CPU_PASS_BYTES
from training.engine.model_tuning import tune
from training.engine.task import Batch, Samples, micro_batches, on_device, passes_needed
from training.engine.world import World


class NextToken(nn.Module):
    """Every use of the model goes through `forward`, where a sharded one gathers its weights."""

    def __init__(self, model: PreTrainedModel, balances_experts: bool = False) -> None:
        super().__init__()
        self.model = model
        tune(model)
        self._has_plain_head = _has_plain_head(model)
        self._balance = getattr(model, "router_aux_loss_coef", 0) if balances_experts else 0
        self._experts_chosen = getattr(model, "num_experts_per_tok", 1)

    def forward(
        self, ids: Tensor, targets: Tensor | None = None, answer: Literal["loss", "score", "next"] = "loss"
    ) -> Tensor:
        """The summed loss; that and the right guesses; or the logits of the token that follows."""
        # The chunks' gradients are not scaled, which fp16 needs.
        in_fp16 = torch.is_autocast_enabled(ids.device.type) and (
            torch.get_autocast_dtype(ids.device.type) == torch.float16
        )
        head = self.model.get_output_embeddings() if self._has_plain_head else None
        routing = {"output_router_logits": True} if self._balance and answer == "loss" else {}
        output = (self.model.base_model if head else self.model)(input_ids=ids, use_cache=False, **routing)
        states = output.last_hidden_state if head else output.logits
        to_logits = head or nn.Identity()
        if targets is None:
            return to_logits(states[:, -1]).float()
        if answer == "score":
            return self._score(states, to_logits, targets)
        if head and not in_fp16:
            loss = summed_cross_entropy(states, head, targets)
        else:
            loss = _cross_entropy(to_logits(states).flatten(0, 1), targets.flatten())
        if routing:
            penalty = self._balance * _imbalance(output.router_logits, targets, self._experts_chosen)
            loss = loss + (penalty - penalty.detach())  # it steers the gradient, but is not in the curve
        return loss

    def _score(self, states: Tensor, to_logits: nn.Module, targets: Tensor) -> Tensor:
        rows = rows_at_once(self.model.config.get_text_config().vocab_size, states.device)
        sums = torch.zeros(2, dtype=torch.float64, device=states.device)
        for part, wanted in zip(states.flatten(0, 1).split(rows), targets.flatten().split(rows), strict=True):
            logits = to_logits(part)
            sums[0] += _cross_entropy(logits, wanted)
            sums[1] += (logits.argmax(-1) == wanted).sum()
        return sums


def summed_loss(objective: nn.Module, batch: Batch) -> Tensor:
    return objective(*_on_device(batch, objective))


def first_micro_batch(model: PreTrainedModel, length: int) -> int:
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


def evaluate(
    objective: NextToken, samples: Samples, count: int, world: World, micro_batch_size: int
) -> dict[str, float]:
    """Loss, perplexity and accuracy over every target once, whatever the number of processes."""
    sums, targets, passes = torch.zeros(2, dtype=torch.float64, device=world.device), 0, 0
    for batch in micro_batches(samples, world.share(range(count)), micro_batch_size):
        sums += objective(*_on_device(batch, objective), "score")
        targets, passes = targets + batch.targets, passes + 1
    if sharding.is_sharded(objective) and passes < passes_needed(count, world.size, micro_batch_size):
        objective(*_on_device(samples.batch([0]), objective), "score")  # the others need its shards
    everyone = torch.tensor(world.gather([*sums.tolist(), targets]), dtype=torch.float64)
    loss, correct, total = everyone.sum(0)
    return {
        "eval/loss": float(loss / total),
        "eval/perplexity": float((loss / total).exp()),
        "eval/accuracy": float(correct / total),
    }


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), targets, ignore_index=IGNORED, reduction="sum")


def _imbalance(router_logits: Sequence[Tensor], targets: Tensor, chosen: int) -> Tensor:
    """Switch Transformer's load-balancing loss, which is 1 for an even load, times the targets.

    It is taken within each sequence, so that it does not depend on how a batch is divided.
    """
    scored = (targets != IGNORED)[..., None].float()
    total = scored.new_zeros(())
    for logits in router_logits:
        chances = logits.float().softmax(-1).view(*targets.shape, -1)
        picks = torch.zeros_like(chances).scatter_(-1, chances.topk(chosen).indices, 1 / chosen)
        load = (picks * scored).sum(1) / scored.sum(1).clamp(min=1)
        total = total + chances.shape[-1] * (load * (chances * scored).sum(1)).sum()
    return total / len(router_logits)


def _has_plain_head(model: PreTrainedModel) -> bool:
    """Whether the output layer alone makes the logits. Some models scale or cap them afterwards."""
    head = model.get_output_embeddings()
    if type(head) is not nn.Linear or model.base_model is model:
        return False
    with torch.no_grad():
        ids = torch.arange(2, device=model.device)[None]
        logits = model.eval()(input_ids=ids, use_cache=False).logits
        states = getattr(model.base_model(input_ids=ids, use_cache=False), "last_hidden_state", None)
        return (
            states is not None and states.shape[-1] == head.in_features and torch.equal(head(states), logits)
        )


def _on_device(batch: Batch, objective: nn.Module) -> list[Tensor]:
    tensors = on_device(batch, objective)
    return [tensors["input_ids"], tensors["targets"]]
