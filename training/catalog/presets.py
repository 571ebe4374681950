"""Model shapes that train from scratch with no download. A published preset never changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from training.catalog.sizes import Size


@dataclass(frozen=True)
class Preset:
    model_type: str
    shape: Mapping[str, Any]
    """Arguments for the transformers config of `model_type`."""
    size: Size
    vocabulary: int
    """The size of the tokenizer trained for it when none is given."""
    max_length: int
    learning_rate: float
    batch_size: int
    duration: str
    """About 20 tokens for each parameter, but minutes for the sizes that are meant for a CPU."""
    positions: int = 1024


def _gpt2(layers: int, width: int, heads: int, *training: Any) -> Preset:
    # The same function as GPT-2's gelu_new, in one kernel.
    shape = {"n_layer": layers, "n_embd": width, "n_head": heads, "activation_function": "gelu_pytorch_tanh"}
    block = 12 * width * width + 13 * width
    size = Size(layers, width, block, outside=(1024 + 2) * width, tied=True)
    return Preset("gpt2", shape, size, *training)


def _attention(width: int, heads: int, shared_heads: int) -> int:
    """With the block's two norms."""
    return 2 * width * width + 2 * width * (width // heads * shared_heads) + 2 * width


def _llama(layers: int, width: int, heads: int, shared_heads: int, inner: int, *training: Any) -> Preset:
    shape = {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": shared_heads,
        "intermediate_size": inner,
    }
    size = Size(layers, width, _attention(width, heads, shared_heads) + 3 * width * inner, outside=width)
    return Preset("llama", shape, size, *training, positions=4096)  # type: ignore[misc]


def _dbrx(layers: int, width: int, heads: int, shared_heads: int, inner: int, *training: Any) -> Preset:
    experts, chosen, expert = 16, 4, 3 * width * inner
    shape = {
        "n_layers": layers,
        "d_model": width,
        "n_heads": heads,
        "attn_config": {"kv_n_heads": shared_heads, "clip_qkv": 8, "rope_theta": 500_000},
        "ffn_config": {
            "ffn_hidden_size": inner,
            "moe_num_experts": experts,
            "moe_top_k": chosen,
            "moe_loss_weight": 0.05,
        },
        "rope_parameters": {"rope_type": "default", "rope_theta": 500_000.0},
    }
    block = _attention(width, heads, shared_heads) + experts * (expert + width)
    size = Size(layers, width, block, outside=width, idle=(experts - chosen) * expert)
    return Preset("dbrx", shape, size, *training, positions=4096)  # type: ignore[misc]


# After the shape: vocabulary, sequence length, learning rate, batch size and duration.
PRESETS = {
    "gpt2-tiny": _gpt2(2, 128, 4, 2048, 128, 1e-3, 16, "6e5tok"),
    "gpt2-mini": _gpt2(6, 384, 6, 8192, 256, 8e-4, 64, "3e8tok"),
    "gpt2-small": _gpt2(12, 768, 12, 50304, 1024, 6e-4, 256, "2.5e9tok"),
    "gpt2-350m": _gpt2(24, 1024, 16, 50304, 1024, 3e-4, 512, "7e9tok"),
    "gpt2-1.5b": _gpt2(48, 1600, 25, 50304, 1024, 2e-4, 512, "3e10tok"),
    "llama-tiny": _llama(2, 128, 4, 2, 352, 2048, 128, 1e-3, 16, "6e5tok"),
    "llama-160m": _llama(12, 768, 12, 12, 3072, 32000, 2048, 6e-4, 128, "3e9tok"),
    "llama-1b": _llama(22, 2048, 32, 4, 5632, 32000, 2048, 4e-4, 512, "2.2e10tok"),
    "llama-7b": _llama(32, 4096, 32, 32, 11008, 32000, 4096, 3e-4, 1024, "1.4e11tok"),
    "dbrx-tiny": _dbrx(2, 64, 4, 2, 64, 2048, 128, 1e-3, 16, "6e5tok"),
    "dbrx-1b": _dbrx(12, 1024, 16, 4, 1536, 50304, 2048, 4e-4, 512, "2e10tok"),
    "dbrx-9b": _dbrx(24, 2048, 16, 4, 3584, 50304, 4096, 3e-4, 1024, "1.8e11tok"),
}
# No such model is on the hub, and its shape is unpublished. Ours only has about its size.
ALIASES = {"databricks/dbrx-9b": "dbrx-9b"}


def preset_named(model: str) -> Preset | None:
    return PRESETS.get(ALIASES.get(model, model))
