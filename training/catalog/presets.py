"""Model shapes that train from scratch with no download. A published preset never changes."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    model_type: str
    shape: Mapping[str, int | str]
    """Arguments for the transformers config of `model_type`."""
    vocabulary: int
    """The size of the tokenizer trained for it when none is given."""
    max_length: int
    learning_rate: float
    positions: int = 1024


def _gpt2(layers: int, width: int, heads: int) -> dict[str, int | str]:
    # The same function as GPT-2's gelu_new, in one kernel.
    return {"n_layer": layers, "n_embd": width, "n_head": heads, "activation_function": "gelu_pytorch_tanh"}


PRESETS = {
    "gpt2-tiny": Preset("gpt2", _gpt2(2, 128, 4), vocabulary=2048, max_length=128, learning_rate=1e-3),
    "gpt2-mini": Preset("gpt2", _gpt2(6, 384, 6), vocabulary=8192, max_length=256, learning_rate=8e-4),
    "gpt2-small": Preset("gpt2", _gpt2(12, 768, 12), vocabulary=50304, max_length=1024, learning_rate=6e-4),
    "gpt2-350m": Preset("gpt2", _gpt2(24, 1024, 16), vocabulary=50304, max_length=1024, learning_rate=3e-4),
}
