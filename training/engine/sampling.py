"""Let a language model continue a prompt."""

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

SAMPLE_TOKENS = 40
_TOP_K = 20


def continuation(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompt: str, room: int) -> str:
    """The same dice each time, and not training's, so that only the model differs between two samples."""
    dice = torch.Generator().manual_seed(0)
    new_tokens = min(SAMPLE_TOKENS, room // 2)
    ids = tokenizer.encode(prompt, add_special_tokens=False)[-(room - new_tokens) :]
    for _ in range(new_tokens if ids else 0):
        output = model(input_ids=torch.tensor([ids], device=model.device))
        scores = output.logits[0, -1, : len(tokenizer)].float().cpu()
        if not scores.isfinite().all():
            break
        best = scores.topk(min(_TOP_K, len(scores)))
        ids = [*ids, int(best.indices[torch.multinomial(best.values.softmax(0), 1, generator=dice)])]
        if ids[-1] == tokenizer.eos_token_id:
            break
    return str(tokenizer.decode(ids, skip_special_tokens=True))
