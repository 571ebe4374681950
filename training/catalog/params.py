"""The parameters that the shared training loop reads, and so every recipe has."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Precision = Literal["auto", "fp32", "bf16", "fp16"]
Schedule = Literal["cosine", "linear", "constant"]
_RULES = ("ge", "gt", "le", "lt")


def param(
    default: Any, title: str, description: str, *, advanced: bool = True, path: bool = False, **rules: Any
) -> Any:
    """A field with what the form needs: `advanced` folds it away, `path` says that it may name a path."""
    hints: dict[str, Any] = {name: True for name, on in [("advanced", advanced), ("path", path)] if on}
    return Field(default, title=title, description=description, json_schema_extra=hints or None, **rules)


class RecipeParams(BaseModel):
    """Forms and docs list the fields in this order, so those that every recipe redefines come first."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
    )

    weights_parameter: ClassVar[str] = "model"
    """The one that starts a new run from trained weights."""

    model: str
    train_data: str
    eval_data: str | None = param(
        None,
        "Evaluation data",
        "A file, folder or hub dataset. Empty: the training data's evaluation split, else a held-out part.",
        advanced=False,
        path=True,
    )
    max_steps: int = param(
        300, "Steps", "Optimiser steps to train for; 0 only evaluates.", advanced=False, ge=0
    )
    batch_size: int = param(
        16, "Batch size", "Sequences per step, over all processes together.", advanced=False, ge=1
    )
    learning_rate: float | None = param(
        None,
        "Learning rate",
        "The peak rate. Empty: the preset's own, 5e-5 for trained weights, 3e-4 for fresh ones.",
        advanced=False,
        gt=0,
    )
    max_length: int | None = param(
        None,
        "Sequence length",
        "Tokens per sequence. Empty: what suits the model, at most 1024; tokenised rows stay whole.",
        advanced=False,
        ge=2,
    )
    precision: Precision = param(
        "auto",
        "Precision",
        "auto is bf16 on GPUs that have it, fp16 on older ones, fp32 on CPU.",
        advanced=False,
    )
    seed: int = param(
        0, "Seed", "Decides fresh weights, data order and dropout.", advanced=False, ge=0, le=2**32 - 1
    )
    micro_batch_size: int | None = param(
        None,
        "Micro-batch size",
        "Sequences that a process takes in one pass; halved until they fit a GPU. Empty: chosen by length.",
        ge=1,
    )
    schedule: Schedule = param(
        "cosine", "Schedule", "How the learning rate falls towards 0 after the warm-up."
    )
    warmup_steps: int | None = param(
        None, "Warm-up steps", "Steps over which the learning rate rises. Empty: 5% of the steps.", ge=0
    )
    weight_decay: float = param(0.01, "Weight decay", "AdamW's decay; biases and norms are exempt.", ge=0)
    max_grad_norm: float = param(1.0, "Gradient clipping", "The largest gradient norm; 0 turns it off.", ge=0)
    compile: bool = param(
        False, "Compile", "Run the model's layers through torch.compile. It needs a C++ compiler."
    )
    log_every: int = param(1, "Log every", "Steps between points of the training series.", ge=1)
    eval_every: int = param(100, "Evaluate every", "Steps between evaluations; 0: only at the end.", ge=0)
    max_eval_samples: int | None = param(
        None, "Evaluation limit", "Evaluate on only the first so many sequences. Empty: all.", ge=1
    )
    checkpoint_every: int = param(
        500, "Checkpoint every", "Steps between checkpoints; 0: only at the end.", ge=0
    )
    keep_checkpoints: int = param(3, "Checkpoints to keep", "Older ones are deleted; 0 keeps all.", ge=0)
    profile_steps: int = param(
        0,
        "Steps to profile",
        "Record this many steps, after the first five, with PyTorch's profiler.",
        ge=0,
        le=100,
    )
    resume_from: str | None = param(
        None,
        "Resume from",
        "A checkpoint to continue exactly, or a folder of them for the newest.",
        path=True,
    )

    @classmethod
    def path_fields(cls) -> list[str]:
        hints = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return [name for name, hint in hints.items() if isinstance(hint, dict) and hint.get("path")]

    @field_validator("*", mode="before")
    @classmethod
    def _blank_means_default(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, str) and not value.strip():
            return field.default
        # YAML reads `yes` and `on` as true, which would otherwise pass for the number 1.
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("cannot be true or false")
        return value

    @field_validator("warmup_steps")
    @classmethod
    def _warmup_fits_the_run(cls, steps: int | None, info: ValidationInfo) -> int | None:
        max_steps = info.data.get("max_steps")
        if isinstance(steps, int) and max_steps and steps > max_steps:
            raise ValueError(f"must not exceed max_steps ({max_steps})")
        return steps


def like(base: type[RecipeParams], name: str, default: Any) -> Any:
    """The field of `base` with another default."""
    field = base.model_fields[name]
    rules = {key: getattr(rule, key) for rule in field.metadata for key in _RULES if hasattr(rule, key)}
    hints = {"json_schema_extra": field.json_schema_extra, "examples": field.examples}
    return Field(default, title=field.title, description=field.description, **hints, **rules)  # type: ignore[call-overload]
