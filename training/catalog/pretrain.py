"""Parameters of the `pretrain` recipe."""

from typing import Any, ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from runyard.errors import suggest
from training.catalog.durations import checked_duration
from training.catalog.locations import BUILT_IN_TEXT, checked_location, checked_run_name
from training.catalog.mixtures import parse_list, parse_mixture
from training.catalog.params import RecipeParams, like, param
from training.catalog.presets import ALIASES, PRESETS, preset_named

TEMPLATE_PARAMS: dict[str, Any] = {"model": "llama-tiny"}
_FAMILIES = ("gpt2-", "llama-", "dbrx-", "databricks/dbrx-")
_ON_THE_HUB = ("gpt2-medium", "gpt2-large", "gpt2-xl", "databricks/dbrx-base", "databricks/dbrx-instruct")
# For a model that is no preset.
DEFAULT_BATCH_SIZE, DEFAULT_LENGTH, DEFAULT_RATE, TOKENS_PER_PARAMETER = 256, 2048, 3e-4, 20


class PretrainParams(RecipeParams):
    weights_parameter: ClassVar[str] = "custom_weights_path"

    model: str = param(
        "llama-tiny",
        "Model",
        "A preset, or a hub name or local folder whose config gives the shape.",
        advanced=False,
        path=True,
        examples=[*PRESETS],
    )
    train_data: str = param(
        BUILT_IN_TEXT,
        "Training data",
        "A path or store URL of MDS shards or data files. As JSON: a list, or sources with proportions.",
        advanced=False,
        path=True,
        examples=[BUILT_IN_TEXT],
    )
    eval_data: str | None = param(
        None, "Evaluation data", "A path or store URL. Empty: no evaluation loss.", advanced=False, path=True
    )
    max_steps: int | None = param(  # type: ignore[assignment]
        None, "Steps", "Optimiser steps, in place of a duration; 0 only evaluates.", ge=0
    )
    batch_size: int | None = param(  # type: ignore[assignment]
        None,
        "Batch size",
        f"Sequences per step, over all processes together. Empty: the preset's, else {DEFAULT_BATCH_SIZE}.",
        advanced=False,
        ge=1,
    )
    learning_rate: float | None = param(
        None, "Learning rate", "The peak rate. Empty: the preset's, else 3e-4.", advanced=False, gt=0
    )
    max_length: int | None = param(
        None,
        "Sequence length",
        f"Tokens per sequence. Empty: model_max_length, else the preset's, else up to {DEFAULT_LENGTH}.",
        advanced=False,
        ge=2,
    )
    weight_decay: float = like(RecipeParams, "weight_decay", 0.1)
    eval_every: int = param(
        0, "Evaluate every", "Steps between evaluations, beside that at each checkpoint.", ge=0
    )
    max_eval_samples: int | None = param(
        1000, "Evaluation limit", "Evaluate on only the first so many sequences.", ge=1
    )
    checkpoint_every: int | None = param(  # type: ignore[assignment]
        None,
        "Checkpoint every",
        "Steps between checkpoints; 0: only at the end. Empty: a tenth of the run, at most 1000.",
        ge=0,
    )
    keep_checkpoints: int = param(
        3, "Checkpoints to keep", "In the results; 0 keeps all. The save folder keeps every one.", ge=0
    )
    training_duration: str | None = param(
        None,
        "Duration",
        "In tok, ba, sp or ep, as in 2e9tok. Empty: the preset's, else 20 tokens for each parameter.",
        advanced=False,
    )
    save_folder: str | None = param(
        None, "Save folder", "A path or store URL that gets every checkpoint.", advanced=False, path=True
    )
    run_name: str | None = param(
        None, "Run name", "Its folder in the save folder. Empty: the job's name and number."
    )
    custom_weights_path: str | None = param(
        None, "Initial weights", "A checkpoint of Runyard, Composer or Hugging Face to start from.", path=True
    )
    tokenizer: str | None = param(
        None,
        "Tokenizer",
        "A hub name, path or store URL. Empty: the model's own; a preset trains one on the data.",
        advanced=False,
        path=True,
        examples=["openai-community/gpt2", "EleutherAI/gpt-neox-20b"],
    )
    model_max_length: int | None = param(
        None, "Tokenizer's length", "The longest input, as saved with the tokenizer.", ge=2
    )
    model_input_names: str | None = param(
        None, "Tokenizer's inputs", "The inputs that the saved tokenizer gives, as a JSON list."
    )
    prompts: str | None = param(
        None, "Prompts", "A text, or a JSON list of texts, for the model to continue at each checkpoint."
    )
    text_column: str | None = param(
        None, "Text column", "The column or key that holds the text. Empty: text, or the token ids."
    )
    dropout: float = param(0.0, "Dropout", "Replaces every dropout rate of the model.", ge=0, lt=1)
    parallelism: Literal["auto", "ddp", "fsdp"] = param(
        "auto", "Parallelism", "auto shards the model with FSDP2 if a copy would not fit each GPU."
    )
    activation_checkpointing: Literal["auto", "always", "never"] = param(
        "auto",
        "Activation checkpointing",
        "Recompute activations to save memory. auto: if nothing else fits.",
    )
    resume_on_new_data: bool = param(
        False,
        "Resume on new data",
        "Resume although the data has changed, as after mending a shard. The order changes.",
    )
    cache_gb: float = param(20, "Data cache", "Gigabytes of prepared data that each replica keeps.", gt=0)
    store_patience: int = param(
        3600, "Store patience", "Seconds to wait out a store's outage before the run fails.", ge=0
    )

    @field_validator("model")
    @classmethod
    def _is_no_mistyped_preset(cls, model: str) -> str:
        """Other names may be on the hub, which only the job can ask."""
        if not preset_named(model) and model.lower().startswith(_FAMILIES) and model not in _ON_THE_HUB:
            advice = suggest(model, [*PRESETS, *ALIASES], most=20)
            raise ValueError(f'There is no preset "{model}". {advice} Write a folder as ./{model}')
        return model

    @field_validator("train_data")
    @classmethod
    def _is_a_mixture(cls, text: str) -> str:
        parse_mixture(text)
        return text

    @field_validator("eval_data", "save_folder", "custom_weights_path", "tokenizer", "resume_from")
    @classmethod
    def _is_a_location(cls, text: str | None) -> str | None:
        return text and checked_location(text)

    @field_validator("prompts", "model_input_names")
    @classmethod
    def _is_a_list(cls, text: str | None) -> str | None:
        if text and not all(item.strip() for item in parse_list(text)):
            raise ValueError("An item of the list is empty")
        return text

    @field_validator("training_duration")
    @classmethod
    def _is_a_duration(cls, text: str | None, info: ValidationInfo) -> str | None:
        return checked_duration(text, info.data.get("max_steps"))

    @field_validator("run_name")
    @classmethod
    def _is_one_folder(cls, name: str | None) -> str | None:
        return checked_run_name(name)

    @field_validator("parallelism")
    @classmethod
    def _suits_the_precision(cls, parallelism: str, info: ValidationInfo) -> str:
        if parallelism == "fsdp" and info.data.get("precision") == "fp16":
            raise ValueError("fsdp takes bf16 or fp32, not fp16")
        return parallelism

    def sequence_length(self, positions: int | None = None) -> int:
        preset = preset_named(self.model)
        usual = preset.max_length if preset else min(DEFAULT_LENGTH, positions or DEFAULT_LENGTH)
        return self.max_length or self.model_max_length or usual

    def parallelism_in(self, precision: str) -> str:
        return "ddp" if precision == "fp16" else self.parallelism

    def global_batch_size(self) -> int:
        preset = preset_named(self.model)
        return self.batch_size or (preset.batch_size if preset else DEFAULT_BATCH_SIZE)

    def duration(self, parameters: int) -> str:
        if self.max_steps:
            return f"{self.max_steps}ba"
        preset = preset_named(self.model)
        return self.training_duration or (
            preset.duration if preset else f"{TOKENS_PER_PARAMETER * parameters}tok"
        )
