"""A run's mix of training data, and the sequences that it is evaluated on."""

import hashlib
from collections.abc import Iterator
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

from training.catalog.mixtures import parse_mixture
from training.catalog.pretrain import PretrainParams
from training.engine.console import UserError, say
from training.engine.data.records import Tokens
from training.engine.data.windows import Windows, write_windows
from training.engine.streaming import cutting
from training.engine.streaming.cache import PieceCache
from training.engine.streaming.mixing import Mixture, Stream
from training.engine.streaming.pieces import Reading, find_pieces
from training.engine.world import World
from training.recipes.pretrain.beginning import Beginning


class Data:
    def __init__(self, params: PretrainParams, scratch: Path) -> None:
        """Lists every location, so that what is missing or truncated is found before anything is trained."""
        self._params, self._scratch = params, scratch
        training = Reading("train_data", False, params.text_column, params.store_patience, scratch)
        evaluation = Reading("eval_data", True, params.text_column, params.store_patience, scratch)
        self._ingredients = parse_mixture(params.train_data)
        self._pieces = [
            [piece for location in ingredient.locations for piece in find_pieces(location, training)]
            for ingredient in self._ingredients
        ]
        self._evaluated = find_pieces(params.eval_data, evaluation) if params.eval_data else []
        self._cache: PieceCache | None = None
        for ingredient, pieces in zip(self._ingredients, self._pieces, strict=True):
            share = f"{ingredient.proportion:.1%} {ingredient.name}, " if len(self._pieces) > 1 else ""
            count = f"{len(pieces):,} {'piece' if len(pieces) == 1 else 'pieces'}"
            say(f"Training data: {share}{', '.join(ingredient.locations)} ({count})")

    def sample_text(self) -> Iterator[str] | None:
        return cutting.sample_text(piece for row in zip_longest(*self._pieces) for piece in row if piece)

    def mixture(self, beginning: Beginning, world: World) -> Mixture:
        self._cache = PieceCache(
            self._scratch, int(1e9 * self._params.cache_gb), _cutter(beginning), world.local_rank
        )
        streams = [
            Stream(ingredient.name, pieces, self._cache, [self._params.seed, number])
            for number, (ingredient, pieces) in enumerate(zip(self._ingredients, self._pieces, strict=True))
        ]
        words = sorted(beginning.tokenizer.get_vocab().items()) if beginning.tokenizer else []
        digest = hashlib.sha256(ascii(words).encode()).hexdigest()
        how = f"{beginning.length} {self._params.text_column} {digest}"
        return Mixture(streams, [each.proportion for each in self._ingredients], how)

    def evaluation(self, beginning: Beginning, world: World) -> Windows | None:
        if not self._evaluated:
            return None
        folder, cut = self._scratch / "evaluation", _cutter(beginning)
        windows = (window for piece in self._evaluated for window in cut(piece) if len(window.ids) > 1)
        world.on_each_machine(lambda: write_windows(folder, islice(windows, self._params.max_eval_samples)))
        with world.together():
            if not len(opened := Windows.open(folder)):
                raise UserError(f"eval_data: {self._params.eval_data} has no token to predict.")
        say(f"Evaluating on {len(opened):,} sequences of {self._params.eval_data}")
        return opened

    def close(self) -> None:
        if self._cache:
            self._cache.close()


def _cutter(beginning: Beginning) -> partial[Iterator[Tokens]]:
    vocabulary = (
        len(beginning.tokenizer) if beginning.tokenizer else beginning.config.get_text_config().vocab_size
    )
    return partial(cutting.cut, tokenizer=beginning.tokenizer, length=beginning.length, vocabulary=vocabulary)
