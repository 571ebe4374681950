"""An encoder with a head for the task. Only the head may have fresh weights, and the log says so."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from training.catalog.encoders import EncoderParams
from training.engine.console import UserError, brief, say
from training.engine.encoders.origins import Origin
from training.engine.micro_batch import CPU_PASS_BYTES
from training.engine.pretrained import copy_into_memory, set_dropout
from training.engine.task import Batch, on_device

_CONSTANTS = ("position_ids", "token_type_ids")


def checked_tokenizer(origin: Origin, length: int) -> PreTrainedTokenizerBase:
    tokenizer, config = origin.tokenizer, origin.config
    if tokenizer is None:
        raise UserError(
            f"tokenizer: {origin.name} comes with none. Name one, or give the model's whole folder, "
            "which has its tokenizer beside the weights."
        )
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise UserError("tokenizer: it lacks one of [CLS], [SEP] and [MASK], so it is not an encoder's.")
    if origin.weights is None:
        config.vocab_size, config.pad_token_id = len(tokenizer), tokenizer.pad_token_id
    if len(tokenizer) > config.vocab_size:
        raise UserError(
            f"tokenizer: it has {len(tokenizer):,} tokens, and {origin.name} has {config.vocab_size:,}."
        )
    # RoBERTa's positions begin after its padding id.
    positions = config.max_position_embeddings - 2 * ("roberta" in config.model_type)
    if length > positions:
        raise UserError(f"max_length: {length} is beyond the {positions} positions of {origin.name}.")
    return tokenizer


def build(
    mapping: Any, origin: Origin, params: EncoderParams, trains: bool, new_head: bool = False
) -> PreTrainedModel:
    """`mapping` is one of transformers' from configs to classes. `new_head` drops the one that was saved."""
    if type(origin.config) not in mapping:
        raise UserError(f"model: transformers has no head for this task on a {origin.config.model_type}.")
    kind = mapping[type(origin.config)]
    if params.dropout is not None:
        set_dropout(origin.config, params.dropout)
    torch.manual_seed(params.seed)
    if origin.weights is None:
        if not trains:
            raise UserError(f"model: {origin.name} has no trained weights, so there is nothing to evaluate.")
        say(f"Starting from fresh weights in the shape of {origin.name}.")
        try:
            return kind(origin.config).float()
        except ValueError as error:
            raise UserError(f"shape: {brief(error)}") from None
    model, fresh = _loaded(kind, origin)
    if new_head:
        fresh |= _renew_head(model)
    if fresh and not trains:
        raise UserError(f"model: {origin.name} has no {min(fresh)} for this task. Fine-tune it first.")
    if fresh:
        say(f"Starting from {origin.name}, with fresh weights for {', '.join(sorted(fresh))}.")
    return model


def model_inputs(model: PreTrainedModel, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """DistilBERT takes no segments, and RoBERTa knows only one."""
    names = ["input_ids", "attention_mask"]
    if getattr(model.config, "type_vocab_size", 0) > 1:
        names.append("token_type_ids")
    return {name: tensors[name] for name in names if name in tensors}


def summed_loss(objective: nn.Module, batch: Batch) -> Tensor:
    return objective(on_device(batch, objective))


def first_micro_batch(model: PreTrainedModel, params: EncoderParams) -> int:
    """On a GPU it is halved until it fits. A CPU has no second try."""
    config = model.config
    sequence_bytes = 100 * config.num_hidden_layers * config.hidden_size * (params.max_length or 1)
    budget = CPU_PASS_BYTES
    if model.device.type == "cuda":
        budget = torch.cuda.get_device_properties(model.device).total_memory
    return max(1, budget // (sequence_bytes + 2 * config.vocab_size * (params.max_length or 1)))


def _loaded(kind: Any, origin: Origin) -> tuple[PreTrainedModel, set[str]]:
    """With the names of the layers that it had no weights for."""
    is_bare = isinstance(origin.weights, dict)
    try:
        model, report = kind.from_pretrained(
            None if is_bare else origin.weights,
            state_dict=origin.weights if is_bare else None,
            config=origin.config,
            dtype=torch.float32,
            weights_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # The hub client and each file format raise their own kinds, some of them plain Exception.
    except Exception as error:
        raise UserError(f"model: cannot load {origin.name}: {brief(error)}") from None
    body = f"{model.base_model_prefix}."
    parts = tuple(f"{name}." for name, _ in model.base_model.named_children() if name != "pooler")
    faults = {name: f"it lacks {name}" for name in report["missing_keys"]}
    for name, theirs, ours in report["mismatched_keys"]:
        faults[name] = f"its {name} is {list(theirs)}, not {list(ours)}"
    fresh = {name.rpartition(".")[0] for name in faults}
    for name in report["unexpected_keys"]:
        if not name.endswith(_CONSTANTS):
            faults[name] = f"the model has no place for its {name}"
    if grave := sorted(text for name, text in faults.items() if name.removeprefix(body).startswith(parts)):
        more = f", and {len(grave) - 1} more" if grave[1:] else ""
        raise UserError(
            f"model: {origin.name} is of another architecture than this {origin.config.model_type}: "
            f"{grave[0]}{more}."
        )
    copy_into_memory(model)
    return model, fresh


def _renew_head(model: PreTrainedModel) -> set[str]:
    body, renewed = set(model.base_model.modules()), set()
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear) and layer not in body:
            nn.init.normal_(layer.weight, std=getattr(model.config, "initializer_range", 0.02))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
            renewed.add(name)
    return renewed
