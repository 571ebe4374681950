"""The masked-token loss, with the next-sentence loss where the data has labels for it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from training.engine.encoders.building import model_inputs
from training.engine.task import Samples, micro_batches, on_device
from training.engine.world import World
from training.recipes.masked_lm.sequences import UNMASKED


class MaskedTokens(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tensors: dict[str, Tensor]) -> Tensor:
        """The loop divides by the masked tokens, so a sequence's next-sentence loss counts once for each."""
        logits, relations = self.logits(tensors)
        loss = F.cross_entropy(logits, tensors["hidden"], reduction="sum")
        if relations is None:
            return loss
        each = F.cross_entropy(relations, tensors["kinds"], ignore_index=UNMASKED, reduction="none")
        return loss + (each * tensors["masks_per_row"]).sum()

    def logits(self, tensors: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """The output layer is most of a small BERT's work, so the head gets only the masked positions."""

        def keep_masked(module: nn.Module, inputs: Any, output: Any) -> None:
            output["last_hidden_state"] = output[0].flatten(0, 1).index_select(0, tensors["places"])[None]

        with self.model.base_model.register_forward_hook(keep_masked):
            output = self.model(**model_inputs(self.model, tensors))
        relations = output.get("seq_relationship_logits")
        return output[0][0].float(), None if relations is None else relations.float()


def evaluate(
    objective: MaskedTokens, samples: Samples, count: int, world: World, micro_batch_size: int
) -> dict[str, float]:
    sums = torch.zeros(5, dtype=torch.float64, device=world.device)
    for batch in micro_batches(samples, world.share(range(count)), micro_batch_size):
        tensors = on_device(batch, objective)
        logits, relations = objective.logits(tensors)
        sums[0] += batch.targets
        sums[1] += F.cross_entropy(logits, tensors["hidden"], reduction="sum")
        sums[2] += (logits.argmax(1) == tensors["hidden"]).sum()
        if relations is not None:
            sums[3] += (tensors["kinds"] != UNMASKED).sum()
            sums[4] += (relations.argmax(1) == tensors["kinds"]).sum()
    targets, loss, right, pairs, right_pairs = world.total(sums.tolist())
    series = {"eval/loss": loss / targets, "eval/accuracy": right / targets}
    return series | ({"eval/next_sentence_accuracy": right_pairs / pairs} if pairs else {})
