"""Fresh causal language models, from a preset or from a config."""

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from training.catalog.presets import Preset
from training.catalog.sizes import Size
from training.engine import sharding
from training.engine.console import UserError


def preset_config(preset: Preset, length: int = 0) -> PreTrainedConfig:
    config = AutoConfig.for_model(preset.model_type, vocab_size=preset.vocabulary, **preset.shape)
    config.max_position_embeddings = max(preset.positions, length)
    return config


def positions_of(config: PreTrainedConfig, name: str, length: int | None) -> int | None:
    """Refuses a model that is not causal, or too short for `length`."""
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        raise UserError(f"model: {name} is a {config.model_type}, not a causal language model.")
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    if length and positions and length > positions:
        raise UserError(f"max_length: {length} is beyond the {positions} positions of {name}.")
    return positions


def take_special_tokens(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase | None) -> None:
    for name in ["bos_token_id", "eos_token_id", "pad_token_id"]:
        setattr(config.get_text_config(), name, getattr(tokenizer, name, None))
    # The padding token's embedding stays zero, which the end of a document must not.
    if tokenizer is not None and tokenizer.pad_token_id in (tokenizer.bos_token_id, tokenizer.eos_token_id):
        config.get_text_config().pad_token_id = None


def fresh_model(config: PreTrainedConfig, seed: int) -> PreTrainedModel:
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config, dtype=torch.float32, trust_remote_code=False)


def size_of(model: PreTrainedModel) -> Size:
    layers = sharding.layers_of(model) or [model.base_model]
    embeddings, head = (
        next(each.parameters()) for each in (model.get_input_embeddings(), model.get_output_embeddings())
    )
    inside = {name: weight.numel() for name, weight in layers[-1].named_parameters()}
    block, tied = sum(inside.values()), head is embeddings
    outside = model.num_parameters() - len(layers) * block - embeddings.numel() * (1 if tied else 2)
    idle = 0
    if experts := getattr(model, "num_experts", 0):
        in_experts = sum(count for name, count in inside.items() if ".experts." in f".{name}")
        idle = in_experts * (experts - getattr(model, "num_experts_per_tok", experts)) // experts
    return Size(len(layers), embeddings.shape[1], block, outside, tied, idle)
