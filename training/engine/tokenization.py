"""Loads a tokenizer, or trains one for a model that has none."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerBase, PreTrainedTokenizerFast

from training.engine.console import UserError
from training.engine.pretrained import loading

END_OF_TEXT = "<|endoftext|>"
# The trainer holds its sample in memory, and more text than this hardly changes the merges.
SAMPLE_CHARACTERS_PER_ENTRY = 1000


def load_tokenizer(name: str, parameter: str) -> PreTrainedTokenizerBase:
    with loading(name, parameter) as location:
        tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
    # Given a model's config and no vocabulary, transformers makes up an empty tokenizer.
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise UserError(f"{parameter}: {name} holds no tokenizer.")
    return tokenizer


def own_tokenizer(model: str, parameter: str = "model") -> PreTrainedTokenizerBase | None:
    """The tokenizer of a hub or local model. One that was trained on token ids has none."""
    folder = Path(model).expanduser()
    if folder.is_dir() and not any(any(folder.glob(name)) for name in ["tokenizer*", "vocab.*", "*.model"]):
        return None
    return load_tokenizer(model, parameter)


def train_tokenizer(texts: Iterable[str], size: int, max_length: int) -> PreTrainedTokenizerBase:
    """A byte-level BPE like GPT-2's, so that it can encode any text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    _train(tokenizer, texts, size, [END_OF_TEXT])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=END_OF_TEXT, eos_token=END_OF_TEXT, model_max_length=max_length
    )


def train_bert_tokenizer(texts: Iterable[str], size: int, max_length: int) -> PreTrainedTokenizerBase:
    """Uncased, with BERT's special tokens. It is a BPE, because WordPiece trains differently each time."""
    special = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "cls", "sep", "mask")}
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Strip(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    _train(tokenizer, texts, size, list(special.values()))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_max_length=max_length, **special)


def _train(tokenizer: Tokenizer, texts: Iterable[str], size: int, special: list[str]) -> None:
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # A list, so that a bad row raises its own error here and not from inside the trainer's threads.
    tokenizer.train_from_iterator(list(_opening(texts, size * SAMPLE_CHARACTERS_PER_ENTRY)), trainer)


def _opening(texts: Iterable[str], characters: int) -> Iterator[str]:
    for text in texts:
        yield text[:characters]
        characters -= len(text)
        if characters <= 0:
            return
