"""Parameters of the `squad` recipe."""

from pydantic import ValidationInfo, field_validator

from training.catalog.encoders import EncoderParams, FineTuningParams, Time
from training.catalog.params import like, param

HUB_DATASET = "rajpurkar/squad"
DEFAULT_DURATION = "2ep"
# The name of the text that a job reports its answer under.
ANSWER = "answer"


class SquadParams(FineTuningParams):
    train_data: str = param(
        HUB_DATASET,
        "Training data",
        "A file or folder in SQuAD 1.1's form, or a hub dataset.",
        advanced=False,
        path=True,
    )
    eval_data: str | None = param(
        None,
        "Evaluation data",
        "The same kinds. Empty: the dev split of the training data, else a held-out part.",
        advanced=False,
        path=True,
    )
    batch_size: int = like(EncoderParams, "batch_size", 32)
    learning_rate: float = param(3e-5, "Learning rate", "The peak rate.", advanced=False, gt=0)
    max_length: int = param(
        384,
        "Sequence length",
        "Tokens per window: the question and part of the context.",
        advanced=False,
        ge=16,
    )
    warmup_steps: Time = like(EncoderParams, "warmup_steps", "0.1dur")  # type: ignore[assignment]
    beta2: float = like(EncoderParams, "beta2", 0.999)
    stride: int = param(
        128, "Stride", "Tokens that neighbouring windows share; at most half of a window's context.", ge=0
    )
    max_question_length: int = param(
        64, "Question length", "A question is cut to so many tokens, or to half a window.", ge=1
    )
    max_answer_length: int = param(30, "Answer length", "The most tokens of an answer.", ge=1)
    question: str | None = param(None, "Question", "With a context: only answer this, and train nothing.")
    context: str | None = param(
        None, "Context", "The text that holds the question's answer.", validate_default=True
    )

    @field_validator("context")
    @classmethod
    def _goes_with_a_question(cls, context: str | None, info: ValidationInfo) -> str | None:
        if bool(context) != bool(info.data.get("question")):
            raise ValueError("Give both a question and a context")
        return context
