"""One phase's training data, and the sequences that it is evaluated on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from training.catalog.masked_lm import MaskedLMParams
from training.engine.console import UserError, say
from training.engine.data.records import Tokens
from training.engine.data.sources import SPLIT_WORDS
from training.engine.data.windows import Windows, write_windows
from training.engine.stores import open_store
from training.engine.streaming.ingredients import Ingredients
from training.engine.streaming.mixing import Mixture
from training.engine.streaming.pieces import Piece, Reading, find_pieces
from training.engine.world import World
from training.recipes.masked_lm.sequences import Masked, cut

HOLD_OUT_EVERY, MAX_HELD_OUT = 20, 1000
# The same masks in every run, so that runs can be compared.
_EVALUATION_SEED = 0


class PhaseOrder:
    """A phase reads its data from the beginning, at the run's sample `first`."""

    def __init__(self, mixture: Mixture, first: int) -> None:
        self._mixture, self._first, self._reached = mixture, first, first

    def take(self, position: int, length: int) -> Sequence[int]:
        self._reached = position + length
        return self._mixture.take(position - self._first, length)

    def epochs(self, position: int) -> float | None:
        return self._mixture.epochs(position - self._first)

    def state(self) -> dict[str, Any]:
        return self._mixture.state() | {"first": self._first, "epoch": int(self.epochs(self._reached) or 0)}


class Data:
    def __init__(self, params: MaskedLMParams, scratch: Path) -> None:
        """Lists every location, so that what is missing is found before anything is trained."""
        self._params, self._scratch = params, scratch
        training = Reading(
            "train_data", False, params.text_column, params.store_patience, scratch, params.max_length
        )
        evaluation = replace(training, parameter="eval_data", for_evaluation=True)
        self._training = Ingredients(
            params.train_data, lambda place: _pieces(place, params.train_split, training), scratch
        )
        place = params.eval_data or next(iter(self._training.pieces)).locations[0]
        split = params.eval_split or (None if params.eval_data else _unless_a_word(params.train_split))
        self._evaluated = _pieces(place, split, evaluation)
        trained_on = {piece.description for piece in self._training.all_pieces()}
        is_trained_on = self._evaluated[0].description in trained_on
        self._held_out = self._evaluated[0] if is_trained_on and params.max_steps != 0 else None

    @property
    def is_masked(self) -> bool:
        return any(piece.is_masked for piece in self._training.all_pieces())

    def sample_text(self) -> Iterator[str] | None:
        return self._training.sample_text()

    def open(self, tokenizer: PreTrainedTokenizerBase, vocabulary: int, world: World) -> "Opened":
        params = self._params

        def sequences(piece: Piece, held_out: bool = False) -> Iterator[Tokens]:
            is_divided = self._held_out is not None and piece.description == self._held_out.description
            for number, sequence in enumerate(cut(piece, tokenizer, params, vocabulary)):
                # From the second on, so that even a piece of two sequences gives one to each side.
                is_aside = number % HOLD_OUT_EVERY == 1 and number < HOLD_OUT_EVERY * MAX_HELD_OUT
                if not is_divided or is_aside == held_out:
                    yield sequence

        how = f"{params.max_length} {params.text_column} {params.group_method} {bool(self._held_out)}"
        mixture = self._training.mixture(sequences, how, params.seed, params.cache_gb, world)
        evaluated = self._evaluation(lambda piece: sequences(piece, held_out=True), world)
        train = Masked(mixture.window, mixture.fingerprint, tokenizer, params.mask_probability, params.seed)
        return Opened(
            mixture, train, replace(train, window=evaluated.window, seed=_EVALUATION_SEED), len(evaluated)
        )

    def close(self) -> None:
        self._training.close()

    def _evaluation(self, sequences: Callable[[Piece], Iterator[Tokens]], world: World) -> Windows:
        folder, pieces = self._scratch / "evaluation", [self._held_out] if self._held_out else self._evaluated
        found = (sequence for piece in pieces for sequence in sequences(piece))
        world.on_each_machine(
            lambda: write_windows(folder, islice(found, self._params.max_eval_samples or None))
        )
        with world.together():
            if not len(windows := Windows.open(folder)):
                raise UserError(f"eval_data: {pieces[0].description} has too little text to evaluate on.")
        relation = "held out of" if self._held_out else "of"
        say(f"Evaluating on {len(windows):,} sequences {relation} {pieces[0].description}")
        return windows


@dataclass(frozen=True)
class Opened:
    mixture: Mixture
    train: Masked
    evaluated: Masked
    evaluated_count: int


def _unless_a_word(split: str | None) -> str | None:
    return None if split in SPLIT_WORDS else split


def _pieces(location: str, split: str | None, reading: Reading) -> list[Piece]:
    """A split is a folder of that name, or else told by the words in the files' names."""
    inner = f"{location.rstrip('/')}/{split}"
    if split and open_store(inner, reading.parameter).sizes():
        return find_pieces(inner, reading)
    if split and (SPLIT_WORDS.get(split) != ("validation" if reading.for_evaluation else "train")):
        raise UserError(f"{reading.parameter}: {location} has no folder {split}.")
    return find_pieces(location, reading)
