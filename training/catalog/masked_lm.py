"""Parameters of the `masked-lm` recipe."""

import json
import re
import string
from typing import Any, Literal

from pydantic import ValidationInfo, field_validator

from runyard.errors import suggest
from training.catalog.durations import checked_time
from training.catalog.encoders import BERT_BASE, BERT_PRESETS, EncoderParams, Time
from training.catalog.locations import BUILT_IN_TEXT, checked_location, checked_run_name
from training.catalog.mixtures import parse_mixture
from training.catalog.params import like, param
from training.catalog.pretrain import PretrainParams

TEMPLATE_PARAMS: dict[str, Any] = {"model": "bert-tiny", "max_steps": 300, "eval_every": 50}
DEFAULT_DURATION = "1000ba"
# The name of the text that a job reports once a checkpoint is whole in the save folder.
SENT = "sent to"
NAME_FIELDS = ("run_name", "epoch", "batch", "sample", "token", "rank")
_MAX_NAME_LENGTH = 1000


def _is_a_filled_object(text: str) -> bool:
    try:
        return text.startswith("{") and bool(json.loads(text))
    except RecursionError:
        return False


class MaskedLMParams(EncoderParams):
    model: str = param(
        "bert-tiny",
        "Model",
        "A preset to train from scratch, or to continue: a hub name, or a folder or weights file.",
        advanced=False,
        path=True,
        examples=[*BERT_PRESETS, BERT_BASE],
    )
    train_data: str = param(
        BUILT_IN_TEXT,
        "Training data",
        "A path or store URL of text, MDS or NVIDIA's HDF5 shards. As JSON: a list, or a mix.",
        advanced=False,
        path=True,
        examples=[BUILT_IN_TEXT],
    )
    eval_data: str | None = param(
        None,
        "Evaluation data",
        "A path or store URL. Empty: the training data's evaluation split, else a held-out part.",
        advanced=False,
        path=True,
    )
    batch_size: int = like(EncoderParams, "batch_size", 32)
    learning_rate: float | None = param(
        None,
        "Learning rate",
        "The peak rate. Empty: 5e-4 for fresh weights, 5e-5 for trained ones.",
        advanced=False,
        gt=0,
    )
    max_length: int = param(128, "Sequence length", "Tokens per sequence.", advanced=False, ge=4)
    eval_every: Time = like(EncoderParams, "eval_every", 1000)
    max_eval_samples: int = param(
        10_000, "Evaluation limit", "Evaluate on only the first so many sequences; 0: all.", ge=0
    )
    checkpoint_every: Time = like(EncoderParams, "checkpoint_every", 1000)
    from_scratch: bool = param(
        False, "Fresh weights", "Take only the shape of a hub or local model, not its weights."
    )
    shape: str | None = param(
        None, "Shape", 'Changes to the config of fresh weights, as in {"num_hidden_layers": 6}.'
    )
    mask_probability: float = param(0.15, "Masked share", "The share of tokens to predict.", gt=0, le=1)
    group_method: Literal["concat", "truncate"] = param(
        "concat", "Grouping", "concat packs rows of text into full sequences; truncate makes one of each row."
    )
    text_column: str | None = like(PretrainParams, "text_column", None)
    train_split: str | None = param(None, "Training split", "A folder or split in the training data.")
    eval_split: str | None = param(None, "Evaluation split", "A folder or split in the evaluation data.")
    phase2_steps: int = param(
        0, "Phase 2 steps", "Steps of a second phase, with a schedule of its own.", ge=0
    )
    phase2_max_length: int = param(512, "Phase 2 length", "Tokens per sequence in phase 2.", ge=4)
    phase2_batch_size: int | None = param(None, "Phase 2 batch size", "Empty: as in phase 1.", ge=1)
    phase2_learning_rate: float | None = param(None, "Phase 2 learning rate", "Empty: as in phase 1.", gt=0)
    phase2_warmup_steps: Time = param("0.128dur", "Phase 2 warm-up", "Steps, or a time within phase 2.")
    phase2_train_data: str | None = param(None, "Phase 2 data", "Empty: as in phase 1.", path=True)
    save_folder: str | None = param(
        None, "Save folder", "A path or store URL that gets every checkpoint.", path=True
    )
    save_name: str = param(
        "{run_name}/checkpoints/checkpoint-{batch}",
        "Checkpoint name",
        "A checkpoint's folder in the save folder. Takes {epoch}, {sample}, {token} and {rank} too.",
    )
    save_overwrite: bool = param(False, "Overwrite", "Replace another run's checkpoints of the same names.")
    run_name: str | None = param(None, "Run name", "For save_name. Empty: the job's name and number.")
    cache_gb: float = like(PretrainParams, "cache_gb", 20)
    store_patience: int = like(PretrainParams, "store_patience", 3600)

    @field_validator("model")
    @classmethod
    def _is_no_mistyped_preset(cls, model: str) -> str:
        if re.fullmatch("bert-[a-z]+", model) and model not in BERT_PRESETS:
            advice = suggest(model, BERT_PRESETS)
            raise ValueError(f'There is no preset "{model}". {advice} Write a folder as ./{model}')
        return model

    @field_validator("train_data", "phase2_train_data")
    @classmethod
    def _is_a_mixture(cls, text: str | None) -> str | None:
        if text:
            parse_mixture(text)
        return text

    @field_validator("eval_data", "save_folder")
    @classmethod
    def _is_a_location(cls, text: str | None) -> str | None:
        return text and checked_location(text)

    @field_validator("phase2_warmup_steps")
    @classmethod
    def _is_a_time_too(cls, time: Time) -> Time:
        return checked_time(time)

    @field_validator("run_name")
    @classmethod
    def _is_one_folder(cls, name: str | None) -> str | None:
        return checked_run_name(name)

    @field_validator("shape")
    @classmethod
    def _suits_fresh_weights(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and not _is_a_filled_object(text):
            raise ValueError('Give a JSON object, as in {"num_hidden_layers": 6}')
        if text and not (info.data.get("from_scratch") or info.data.get("model") in BERT_PRESETS):
            raise ValueError("Trained weights have their shape. Set from_scratch to change it")
        return text

    @field_validator("save_name")
    @classmethod
    def _names_each_checkpoint(cls, pattern: str) -> str:
        names = {name for _, name, _, _ in string.Formatter().parse(pattern) if name is not None}
        if unknown := sorted(names - set(NAME_FIELDS)):
            raise ValueError(f"There is no {{{unknown[0]}}}. The fields are {', '.join(NAME_FIELDS)}")
        if not names & {"batch", "sample", "token"}:
            raise ValueError("Add {batch}, or each checkpoint would replace the one before")
        forms = " ".join(form for _, _, form, _ in string.Formatter().parse(pattern) if form)
        if "{" in forms:
            raise ValueError("One field cannot be inside another")
        # Before formatting, which would fill the server's memory with the padding.
        if any(int(width) > _MAX_NAME_LENGTH for width in re.findall(r"\d+", forms)):
            raise ValueError(f"A field cannot be wider than {_MAX_NAME_LENGTH} characters")
        example = pattern.format(**dict.fromkeys(NAME_FIELDS, 1) | {"run_name": "run"})
        if len(example) > _MAX_NAME_LENGTH or any(part[:1] in ("", ".") for part in example.split("/")):
            raise ValueError("Give a relative path, none of whose parts begins with a dot")
        return pattern
