"""Puts the model on the devices: copied or sharded, keeping its activations or recomputing them."""

import torch
from transformers import PreTrainedModel

from training.catalog.pretrain import PretrainParams
from training.catalog.sizes import USABLE_SHARE, Size, choose_layout
from training.engine import next_token, sharding
from training.engine.console import UserError, say
from training.engine.precision import choose_precision
from training.engine.world import World


def lay_out(
    params: PretrainParams, objective: next_token.NextToken, size: Size, length: int, world: World
) -> int:
    """Returns the micro-batch size to begin with."""
    model: PreTrainedModel = objective.model
    own = torch.cuda.get_device_properties(world.device).total_memory if world.device.type == "cuda" else 0
    memory, vocabulary = min(world.gather(own)), model.config.get_text_config().vocab_size
    with world.together():
        precision = choose_precision(params.precision, world.device)
        parallelism = params.parallelism_in(precision)
        if params.parallelism == "fsdp" and precision == "fp16":
            raise UserError(
                "parallelism: fsdp takes bf16 or fp32, and these GPUs have no bf16. Set precision."
            )
        layout = choose_layout(
            size, vocabulary, length, world.size, memory, parallelism, params.activation_checkpointing
        )
        if layout.recomputes:
            if not model.supports_gradient_checkpointing:
                raise UserError(f"activation_checkpointing: {params.model} has none. Set it to never.")
            # Newer versions of transformers renamed it and warn about its old name.
            enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
            enable()
    if layout.sharded:
        sharding.shard(objective, model, precision, world)
    else:
        objective.to(world.device)
    if world.size > 1 or layout.recomputes:
        way = "FSDP2" if layout.sharded else "DDP" if world.size > 1 else "one process"
        say(f"Training with {way}{' and activation checkpointing' if layout.recomputes else ''}.")
    if params.micro_batch_size or not memory:
        return params.micro_batch_size or next_token.first_micro_batch(model, length)
    return 1 + max(0, int(USABLE_SHARE * memory - layout.bytes_needed) // layout.sequence_bytes)
