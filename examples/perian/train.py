"""Fine-tune GPT-2 on WikiText, as the command of an image. Nothing here knows of Runyard.

It takes no arguments. Variables can change it: MODEL (a hub name or a folder), TEXT_FILE (in place of the
hub's dataset), MAX_STEPS and LEARNING_RATE.
"""

import os

from datasets import load_dataset
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)

MAX_TOKENS = 512
HELD_OUT_ROWS = 16


def main() -> None:
    model = os.environ.get("MODEL", "openai-community/gpt2")
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.eos_token
    if text_file := os.environ.get("TEXT_FILE"):
        rows = load_dataset("text", data_files=text_file, split="train")
    else:
        rows = load_dataset("Salesforce/wikitext", "wikitext-103-raw-v1", split="train")
    # A third of WikiText's rows are blank, and a batch of only those has a loss of NaN.
    rows = rows.filter(lambda row: row["text"].strip())
    tokens = rows.map(
        lambda batch: tokenizer(batch["text"], truncation=True, max_length=MAX_TOKENS),
        batched=True,
        remove_columns="text",
    )
    splits = tokens.train_test_split(HELD_OUT_ROWS, seed=0)

    # Fractions of the run, so that a short one also logs, evaluates and saves.
    arguments = TrainingArguments(
        output_dir="./results",
        max_steps=int(os.environ.get("MAX_STEPS", 10_000)),
        learning_rate=float(os.environ.get("LEARNING_RATE", 2e-5)),
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        logging_steps=0.01,
        eval_strategy="steps",
        eval_steps=0.5,
        save_steps=0.5,
        report_to="tensorboard",
    )
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(model),
        arguments,
        data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=splits["train"],
        eval_dataset=splits["test"],
    )
    trainer.train()
    print("Training has finished.")


if __name__ == "__main__":
    main()
