"""Parameters of the `causal-lm` recipe."""

from typing import Any, Literal

from pydantic import ValidationInfo, field_validator

from training.catalog.locations import BUILT_IN_TEXT
from training.catalog.params import RecipeParams, param
from training.catalog.presets import PRESETS

STARTER_PARAMS: dict[str, Any] = {
    "model": "gpt2-tiny",
    "train_data": BUILT_IN_TEXT,
    "max_steps": 600,
    "batch_size": 16,
    "max_length": 64,
    "dropout": 0.0,
    "eval_every": 50,
    "checkpoint_every": 200,
    "sample_prompt": "The",
}
# No train_data, so that a dataset mounted over the template is the one it trains on.
TEMPLATE_PARAMS: dict[str, Any] = {"model": "gpt2-tiny", "max_steps": 300, "batch_size": 16, "eval_every": 50}


class CausalLMParams(RecipeParams):
    model: str = param(
        "gpt2-tiny",
        "Model",
        "A preset to train from scratch, a hub name or a local folder.",
        advanced=False,
        path=True,
        examples=[*PRESETS, "openai-community/gpt2", "distilbert/distilgpt2"],
    )
    train_data: str = param(
        BUILT_IN_TEXT,
        "Training data",
        "A file, folder or hub dataset; python-docs is English text that comes with Python.",
        advanced=False,
        path=True,
        examples=[BUILT_IN_TEXT],
    )
    from_scratch: bool = param(
        False, "Fresh weights", "Take only the shape of a hub or local model, not its weights."
    )
    tokenizer: str | None = param(
        None,
        "Tokenizer",
        "A hub name or local folder. Empty: the model's own; a preset trains one on the data.",
        path=True,
        examples=["openai-community/gpt2"],
    )
    dropout: float | None = param(
        None, "Dropout", "Replaces every dropout rate of the model. Empty: the model's own.", ge=0, lt=1
    )
    sample_prompt: str | None = param(
        None, "Sample prompt", "Text for the model to continue at each evaluation. Empty: no samples."
    )
    text_column: str | None = param(
        None, "Text column", "The column or key that holds the text. Empty: input_ids, else text."
    )
    separator: Literal["auto", "newline", "eos"] = param(
        "auto", "Row separator", "What ends a row of text. auto: eos if rows have line breaks, else newline."
    )
    dataset_config: str | None = param(
        None, "Dataset configuration", "Which configuration of a hub dataset, such as wikitext-2-raw-v1."
    )
    train_split: str | None = param(None, "Training split", "The split to train on. Empty: train.")
    eval_split: str | None = param(
        None, "Evaluation split", "The split to evaluate on. Empty: validation, else test."
    )

    @field_validator("max_length")
    @classmethod
    def _length_fits_the_preset(cls, length: int | None, info: ValidationInfo) -> int | None:
        preset = PRESETS.get(info.data.get("model", ""))
        if length and preset and length > preset.positions:
            raise ValueError(f"must not exceed the {preset.positions} positions of {info.data['model']}")
        return length
