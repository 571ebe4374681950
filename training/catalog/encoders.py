"""BERT's shapes, and the parameters that the recipes for encoders have in common."""

from typing import Literal

from pydantic import ValidationInfo, field_validator

from training.catalog.durations import Duration, checked_duration, checked_time, parse_duration
from training.catalog.params import RecipeParams, like, param

Optimizer = Literal["adamw", "decoupled_adamw", "lamb"]
Schedule = Literal["linear", "cosine", "constant", "polynomial"]
Time = int | str

BERT_BASE = "google-bert/bert-base-uncased"
BERT_POSITIONS, WIDTH_PER_HEAD = 512, 64
# Layers, width, and the size of the tokenizer that is trained if none is given. They never change.
BERT_PRESETS = {
    "bert-tiny": (2, 128, 2048),
    "bert-mini": (4, 256, 8192),
    "bert-small": (4, 512, 30522),
    "bert-medium": (8, 512, 30522),
    "bert-base": (12, 768, 30522),
    "bert-large": (24, 1024, 30522),
}
A_TIME = "Steps, or a time such as 1ep or 0.1dur"


class EncoderParams(RecipeParams):
    model: str = param(
        BERT_BASE,
        "Model",
        "A hub name; a folder or weights file, also by store or https URL; or a preset for fresh weights.",
        advanced=False,
        path=True,
        examples=[BERT_BASE, "google/bert_uncased_L-2_H-128_A-2"],
    )
    max_steps: int | None = param(  # type: ignore[assignment]
        None, "Steps", "Optimiser steps, in place of a duration; 0 only evaluates.", advanced=False, ge=0
    )
    schedule: Schedule = param(  # type: ignore[assignment]
        "linear", "Schedule", "How the rate falls after the warm-up. polynomial is NVIDIA's square root."
    )
    warmup_steps: Time = param(  # type: ignore[assignment]
        "0.06dur", "Warm-up", f"{A_TIME}, over which the learning rate rises."
    )
    weight_decay: float = param(0.01, "Weight decay", "Its scale depends on the optimiser.", ge=0)
    eval_every: Time = param(  # type: ignore[assignment]
        0, "Evaluate every", f"{A_TIME}, between evaluations; 0: only at the end."
    )
    checkpoint_every: Time = param(  # type: ignore[assignment]
        2000, "Checkpoint every", f"{A_TIME}, between checkpoints; 0: only at the end."
    )
    training_duration: str | None = param(
        None, "Duration", "In ep, ba, sp or tok, as in 3ep. Empty: the recipe's own.", advanced=False
    )
    optimizer: Optimizer = param(
        "adamw", "Optimiser", "decoupled_adamw does not multiply its decay by the peak learning rate."
    )
    beta1: float = param(0.9, "Beta 1", "The decay of the optimiser's first moment.", ge=0, lt=1)
    beta2: float = param(0.98, "Beta 2", "The decay of the optimiser's second moment.", ge=0, lt=1)
    epsilon: float = param(1e-6, "Epsilon", "Added to the root of the second moment.", gt=0)
    final_rate_share: float = param(
        0.0, "Final rate", "The share of the peak learning rate that the schedule ends at.", ge=0, le=1
    )
    tokenizer: str | None = param(
        None, "Tokenizer", "A hub name, folder or store URL. Empty: the model's own.", path=True
    )
    config: str | None = param(
        None, "Config", "For a bare weights file: a hub name, folder or JSON file with its shape.", path=True
    )
    dropout: float | None = param(
        None, "Dropout", "Replaces every dropout rate of the model. Empty: the model's own.", ge=0, lt=1
    )

    @field_validator("warmup_steps", "eval_every", "checkpoint_every")
    @classmethod
    def _is_a_time(cls, time: Time | None) -> Time | None:
        return None if time is None else checked_time(time)

    @field_validator("training_duration")
    @classmethod
    def _is_a_duration(cls, text: str | None, info: ValidationInfo) -> str | None:
        return checked_duration(text, info.data.get("max_steps"))

    def duration(self, usual: str) -> Duration:
        return parse_duration(f"{self.max_steps}ba" if self.max_steps else self.training_duration or usual)


class FineTuningParams(EncoderParams):
    max_eval_samples: int | None = param(
        None, "Evaluation limit", "Evaluate on only the first so many examples. Empty: all.", ge=1
    )
    keep_checkpoints: int = like(RecipeParams, "keep_checkpoints", 1)
    save_model: bool = param(True, "Save the model", "False keeps only the scores and predictions.")
