"""The GLUE tasks, with the hyperparameters of Composer's script, and the parameters of the `glue` recipe."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import field_validator

from training.catalog.encoders import A_TIME, EncoderParams, FineTuningParams, Optimizer, Time
from training.catalog.params import like, param

HUB_DATASET = "nyu-mll/glue"
SCORE = "eval/score"
HIGHEST_SIMILARITY = 5.0


@dataclass(frozen=True)
class GlueTask:
    title: str
    """Also its folder in GLUE's download."""
    texts: tuple[str, ...]
    """The columns of the TSV file."""
    label: str
    hub_texts: tuple[str, ...]
    classes: tuple[str, ...]
    """As the TSV files spell them, in the order of the hub's numbers. None for a regression."""
    metrics: tuple[str, ...]
    learning_rate: float
    weight_decay: float
    batch_size: int
    epochs: int
    eval_every: int
    dev_files: tuple[str, ...] = ("dev",)


_SENTENCES, _QUESTIONS = ("sentence1", "sentence2"), ("question1", "question2")
_BINARY, _ENTAILMENT = ("0", "1"), ("entailment", "not_entailment")
_ACCURACY, _WITH_F1 = ("accuracy",), ("accuracy", "f1")
# fmt: off
TASKS = {
    "mnli": GlueTask(
        "MNLI", _SENTENCES, "gold_label", ("premise", "hypothesis"),
        ("entailment", "neutral", "contradiction"), _ACCURACY, 5e-5, 5e-6, 48, 3, 2300,
        ("dev_matched", "dev_mismatched"),
    ),
    "qnli": GlueTask(
        "QNLI", ("question", "sentence"), "label", ("question", "sentence"),
        _ENTAILMENT, _ACCURACY, 1e-5, 1e-6, 16, 10, 1000,
    ),
    "qqp": GlueTask(
        "QQP", _QUESTIONS, "is_duplicate", _QUESTIONS, _BINARY, _WITH_F1, 3e-5, 3e-6, 16, 5, 2000,
    ),
    "sst2": GlueTask(
        "SST-2", ("sentence",), "label", ("sentence",), _BINARY, _ACCURACY, 3e-5, 3e-6, 16, 3, 500,
    ),
    "cola": GlueTask(
        "CoLA", ("sentence",), "label", ("sentence",), _BINARY, ("matthews",), 5e-5, 5e-6, 32, 10, 250,
    ),
    "rte": GlueTask("RTE", _SENTENCES, "label", _SENTENCES, _ENTAILMENT, _ACCURACY, 1e-5, 1e-5, 16, 3, 1000),
    "mrpc": GlueTask(
        "MRPC", ("#1 String", "#2 String"), "Quality", _SENTENCES, _BINARY, _WITH_F1, 8e-5, 8e-6, 32, 10, 100,
    ),
    "stsb": GlueTask("STS-B", _SENTENCES, "score", _SENTENCES, (), ("spearman",), 3e-5, 3e-6, 32, 10, 200),
}
# fmt: on
LARGE_TASKS = ("mnli", "qnli", "qqp", "sst2")
FROM_MNLI = ("rte", "mrpc", "stsb")


def task_key(name: object) -> str:
    """SST-2, sst_2 and sst2 are one task."""
    return re.sub(r"[-_ ]", "", str(name).lower())


def _per_task(title: str, description: str, **rules: Any) -> Any:
    return param(None, title, f"{description}. Empty: the task's own.", **rules)


class GlueParams(FineTuningParams):
    train_data: str = param(
        HUB_DATASET,
        "Training data",
        "GLUE's folder, the task's folder or its TSV file, or a hub dataset.",
        advanced=False,
        path=True,
    )
    eval_data: str | None = param(
        None, "Evaluation data", "The same kinds. Empty: the dev files of the training data.", path=True
    )
    batch_size: int | None = _per_task(  # type: ignore[assignment]
        "Batch size", "Examples per step, over all processes together", advanced=False, ge=1
    )
    learning_rate: float | None = _per_task("Learning rate", "The peak rate", advanced=False, gt=0)
    max_length: int | None = param(
        None, "Sequence length", "Longer texts are cut. Empty: 256.", advanced=False, ge=8
    )
    seed: int = like(EncoderParams, "seed", 19)
    weight_decay: float | None = _per_task(  # type: ignore[assignment]
        "Weight decay", "Its scale depends on the optimiser", ge=0
    )
    max_grad_norm: float = like(EncoderParams, "max_grad_norm", 0.0)
    eval_every: Time | None = _per_task(  # type: ignore[assignment]
        "Evaluate every", f"{A_TIME}, between evaluations"
    )
    optimizer: Optimizer = like(EncoderParams, "optimizer", "decoupled_adamw")
    task: Literal["mnli", "qnli", "qqp", "sst2", "cola", "rte", "mrpc", "stsb"] = param(
        "sst2", "Task", "Which of GLUE's tasks.", advanced=False
    )

    @field_validator("task", mode="before")
    @classmethod
    def _in_any_spelling(cls, name: object) -> str:
        return task_key(name) or "sst2"
