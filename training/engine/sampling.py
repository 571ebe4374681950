"""Let a language model continue a prompt."""

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

SAMPLE_TOKENS = 40
_TOP_K = 20


def continuation(objective: nn.Module, tokenizer: PreTrainedTokenizerBase, prompt: str, room: int) -> str:
    """The same dice each time, and not training's, so that only the model differs between two samples."""
    dice, device = torch.Generator().manual_seed(0), next(objective.parameters()).device
    new_tokens = min(SAMPLE_TOKENS, room // 2)
    ids = tokenizer.encode(prompt, add_special_tokens=False)[-(room - new_tokens) :]
    has_ended = False
    # The passes go on after the text has ended: each process of a sharded model must make as many.
    for _ in range(new_tokens if ids else 0):
        scores = objective(torch.tensor([ids], device=device), answer="next")[0, : len(tokenizer)].cpu()
        if not has_ended and scores.isfinite().all():
            best = scores.topk(min(_TOP_K, len(scores)))
            ids = [*ids, int(best.indices[torch.multinomial(best.values.softmax(0), 1, generator=dice)])]
            has_ended = ids[-1] == tokenizer.eos_token_id
    return str(tokenizer.decode(ids, skip_special_tokens=True))
