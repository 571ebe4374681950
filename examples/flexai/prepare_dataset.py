"""Tokenise WikiText-2 into equal blocks, and save them as train.py expects."""

import argparse
from itertools import chain
from pathlib import Path

from datasets import Dataset, DatasetDict, load_dataset
from transformers import AutoTokenizer


def read_lines(source: Path | None, split: str) -> list[str]:
    if source is None:
        return list(load_dataset("Salesforce/wikitext", "wikitext-2-raw-v1", split=split)["text"])
    files = sorted(source.glob(f"wiki.{split}*"))
    if not files:
        raise SystemExit(f"{source} holds no file named like wiki.{split}.raw.")
    return [line for file in files for line in file.read_text("utf-8-sig").splitlines(keepends=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the folder to write")
    parser.add_argument(
        "--source", type=Path, help="a folder of wiki.train.raw and wiki.test.raw; else the hub"
    )
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--block-size", type=int, default=1024)
    options = parser.parse_args()

    tokenizer, size = AutoTokenizer.from_pretrained(options.tokenizer), options.block_size
    splits = DatasetDict()
    for split in ("train", "test"):
        lines = [line for line in read_lines(options.source, split) if line.strip()]
        tokens = list(chain.from_iterable(tokenizer(lines, verbose=False)["input_ids"]))
        blocks = [tokens[start : start + size] for start in range(0, len(tokens) - size + 1, size)]
        columns = {"input_ids": blocks, "attention_mask": [[1] * size] * len(blocks), "labels": blocks}
        splits[split] = Dataset.from_dict(columns)
    splits.save_to_disk(options.output)


if __name__ == "__main__":
    main()
