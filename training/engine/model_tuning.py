"""Changes to how transformers runs the presets' architectures. They alter only rounding and are not saved."""

from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel
from transformers.activations import NewGELUActivation
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_PLAINLY_CAUSAL = ("gpt2", "llama", "dbrx")
# transformers makes no mask for an attention of this name, and so does not wait for the GPU to tell it
# whether one is needed. Without a mask, SDPA is causal.
_UNMASKED = "sdpa_unmasked"
AttentionInterface.register(_UNMASKED, sdpa_attention_forward)


def tune(model: PreTrainedModel) -> None:
    if model.config.model_type in _PLAINLY_CAUSAL and model.config._attn_implementation == "sdpa":
        model.config._attn_implementation = _UNMASKED
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):  # the same function in one kernel, not eight
                setattr(module, name, nn.GELU(approximate="tanh"))
        if type(module).__name__ == "DbrxExperts":
            module.register_forward_pre_hook(_weights_like_states)


def _weights_like_states(module: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Any, ...]:
    """DBRX adds its experts' outputs up in place, which fails if autocast has left them another type."""
    states, chosen, weights = arguments
    return states, chosen, weights.to(states.dtype)
