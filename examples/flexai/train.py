"""Fine-tune a causal language model on tokenised blocks. It takes every flag of TrainingArguments.

Nothing here knows of Runyard. It logs to W&B if WANDB_API_KEY is set.
"""

import math
import os
from dataclasses import dataclass

import numpy as np
import torch
from datasets import Dataset, load_from_disk
from transformers import AutoModelForCausalLM, EvalPrediction, HfArgumentParser, Trainer, TrainingArguments


@dataclass
class Options:
    model_name_or_path: str
    tokenized_dataset_load_dir: str
    # Only a label for the model card.
    dataset_name: str | None = None
    max_train_samples: int | None = None
    max_eval_samples: int | None = None


def first(rows: Dataset, most: int | None) -> Dataset:
    return rows.select(range(min(most or len(rows), len(rows))))


def likeliest_tokens(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """All the logits of a test set would not fit in memory."""
    return (logits[0] if isinstance(logits, tuple) else logits).argmax(-1)


def accuracy(evaluation: EvalPrediction) -> dict[str, float]:
    predicted, actual = np.asarray(evaluation.predictions), np.asarray(evaluation.label_ids)
    return {"accuracy": float((predicted[:, :-1] == actual[:, 1:]).mean())}


def main() -> None:
    parser = HfArgumentParser([Options, TrainingArguments])  # type: ignore[list-item]
    options, arguments = parser.parse_args_into_dataclasses()
    if os.environ.get("WANDB_API_KEY"):
        arguments.report_to = [*arguments.report_to, "wandb"]
    # The dataset is mounted read-only, so nothing may be cached beside it.
    splits = load_from_disk(options.tokenized_dataset_load_dir, keep_in_memory=True)
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(options.model_name_or_path),
        arguments,
        train_dataset=first(splits["train"], options.max_train_samples),
        eval_dataset=first(splits["test"], options.max_eval_samples),
        compute_metrics=accuracy,
        preprocess_logits_for_metrics=likeliest_tokens,
    )
    if arguments.do_train:
        trainer.train()
        trainer.save_model()
        trainer.create_model_card(dataset=options.dataset_name)
    if arguments.do_eval:
        metrics = trainer.evaluate()
        metrics["perplexity"] = math.exp(metrics["eval_loss"])
        trainer.log_metrics("eval", metrics)
        trainer.save_metrics("eval", metrics)


if __name__ == "__main__":
    main()
