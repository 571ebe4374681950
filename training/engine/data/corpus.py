"""Prepares a run's training and evaluation windows, once on each machine.

They go to a temporary folder and are made anew by each attempt, so they can never be stale.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from training.catalog.causal_lm import CausalLMParams
from training.engine.console import UserError, say
from training.engine.data import packing
from training.engine.data.records import Tokens
from training.engine.data.sources import Split, open_source
from training.engine.data.windows import Windows, write_windows
from training.engine.tokenization import load_tokenizer, train_tokenizer
from training.engine.world import World

HELD_OUT_SHARE, MAX_HELD_OUT = 0.05, 1000
MAX_VOCABULARY = 2**21
SECONDS_BETWEEN_LINES = 30


@dataclass(frozen=True)
class ModelNeeds:
    """What the model decides about its data."""

    tokenizer: PreTrainedTokenizerBase | None
    vocabulary: int | None
    """None while the model can still be made to fit the data."""
    positions: int | None
    default_length: int
    new_tokenizer_size: int | None = None
    """Set if text without a tokenizer should have one trained on it."""


@dataclass(frozen=True)
class Corpus:
    train: Windows
    """When the run only evaluates, the same as `eval`."""
    eval: Windows
    tokenizer: PreTrainedTokenizerBase | None


def prepare_corpus(params: CausalLMParams, needs: ModelNeeds, world: World) -> Corpus:
    with ExitStack() as stack:

        def write() -> str:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="runyard-tokens-"))
            try:
                _write(params, needs, Path(folder))
            except OSError as error:
                if error.filename:
                    raise
                raise UserError(f"Cannot write the tokens to {folder}: {error}. Set TMPDIR.") from None
            return folder

        folder = Path(world.on_each_machine(write))
        with world.together():
            corpus = _open(params, needs, folder)
    world.require_same_data([corpus.train.fingerprint, corpus.eval.fingerprint])
    return corpus


def choose_splits(params: CausalLMParams) -> dict[str, Split]:
    """`train` unless the run only evaluates, and `eval` unless some of `train` has to be held out."""
    parameter, name = (
        ("eval_data", params.eval_data) if params.eval_data else ("train_data", params.train_data)
    )
    evaluated = open_source(parameter, name, params.dataset_config, params.text_column)
    if not params.max_steps:
        return {"eval": evaluated.evaluation_or_only(params.eval_split)}
    if params.eval_data:
        trained = (
            replace(evaluated, parameter="train_data")
            if params.train_data == params.eval_data
            else open_source("train_data", params.train_data, params.dataset_config, params.text_column)
        )
        return {
            "train": trained.training(params.train_split),
            "eval": evaluated.evaluation_or_only(params.eval_split),
        }
    train, evaluation = evaluated.training(params.train_split), evaluated.evaluation(params.eval_split)
    if evaluation is None or (evaluation is train and not params.eval_split):
        return {"train": train}
    return {"train": train, "eval": evaluation}


def _write(params: CausalLMParams, needs: ModelNeeds, folder: Path) -> None:
    splits = choose_splits(params)
    for name, split in splits.items():
        say(f"{'Training' if name == 'train' else 'Evaluation'} data: {split.description}")
    textual = {name: split for name, split in splits.items() if packing.holds_text(split)}
    tokenizer, eos = needs.tokenizer, params.separator == "eos"
    if textual:
        first = next(iter(textual.values()))
        eos = eos or (params.separator == "auto" and packing.holds_documents(first))
        say(f"Each row of text ends in {'the end-of-text token' if eos else 'a newline'}.")
        if tokenizer is None:
            if not needs.new_tokenizer_size or len(textual) < len(splits):
                raise UserError(
                    f"{first.description} is text, and the tokenizer behind this run's token ids is unknown. "
                    "Set tokenizer."
                )
            sample = packing.as_lines(packing.texts(first, quietly=True))
            tokenizer = train_tokenizer(
                sample, needs.new_tokenizer_size, needs.positions or needs.default_length
            )
            tokenizer.save_pretrained(folder / "tokenizer")
            say(f"Trained a tokenizer of {len(tokenizer):,} tokens.")
    for name, split in splits.items():
        if name in textual and tokenizer is not None:
            length = params.max_length or needs.default_length
            windows = packing.packed(packing.texts(split), tokenizer, length, eos)
        else:
            vocabulary = needs.vocabulary or MAX_VOCABULARY
            windows = packing.as_given(split.rows(), params.max_length, needs.positions, vocabulary)
        limit = params.max_eval_samples if name == "eval" else None
        write_windows(folder / name, _with_progress(islice(windows, limit)))


def _with_progress(windows: Iterable[Tokens]) -> Iterator[Tokens]:
    tokens, next_line = 0, time.monotonic() + SECONDS_BETWEEN_LINES
    for window in windows:
        tokens += len(window.ids)
        if time.monotonic() >= next_line:
            say(f"Prepared {tokens:,} tokens so far.")
            next_line = time.monotonic() + SECONDS_BETWEEN_LINES
        yield window


def _open(params: CausalLMParams, needs: ModelNeeds, folder: Path) -> Corpus:
    windows = {name: Windows.open(folder / name) for name in ["train", "eval"] if (folder / name).exists()}
    for name, part in windows.items():
        if not len(part):
            raise UserError(f"The {name} data has no token to predict: its rows are too short or all masked.")
        if needs.vocabulary and part.largest_id >= needs.vocabulary:
            raise UserError(
                f"tokenizer: token id {part.largest_id} is beyond the model's vocabulary of "
                f"{needs.vocabulary:,}. Use the tokenizer that the model was trained with."
            )
    if "eval" not in windows:
        windows["train"], held_out = _hold_out(windows["train"])
        windows["eval"] = held_out[: params.max_eval_samples]
    for name, part in windows.items():
        say(
            f"{'Training' if name == 'train' else 'Evaluating'} on {len(part):,} sequences "
            f"of up to {part.longest:,} tokens, {part.tokens:,} tokens in all."
        )
    tokenizer = needs.tokenizer
    if (folder / "tokenizer").exists():
        tokenizer = load_tokenizer(str(folder / "tokenizer"), "tokenizer")
    return Corpus(windows.get("train", windows["eval"]), windows["eval"], tokenizer)


def _hold_out(windows: Windows) -> tuple[Windows, Windows]:
    if len(windows) < 2:
        raise UserError(
            f"train_data has only {windows.tokens} tokens, too few to hold some out. "
            "Give more text, a lower max_length, or eval_data."
        )
    count = min(max(1, round(len(windows) * HELD_OUT_SHARE)), MAX_HELD_OUT)
    say(f"There is no evaluation data, so the last {count:,} of {len(windows):,} sequences are held out.")
    return windows[:-count], windows[-count:]
