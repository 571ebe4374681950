"""A run's mix of training data, and the sequences that it is evaluated on."""

import hashlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from runyard.units import count_of
from training.catalog.pretrain import PretrainParams
from training.engine.console import UserError, say
from training.engine.data.records import Tokens
from training.engine.data.windows import Windows, write_windows
from training.engine.streaming import cutting
from training.engine.streaming.ingredients import Ingredients
from training.engine.streaming.mixing import Mixture
from training.engine.streaming.pieces import Reading, find_pieces
from training.engine.world import World
from training.recipes.pretrain.beginning import Beginning


class Data:
    def __init__(self, params: PretrainParams, scratch: Path) -> None:
        """Lists every location, so that what is missing or truncated is found before anything is trained."""
        self._params, self._scratch = params, scratch
        training = Reading("train_data", False, params.text_column, params.store_patience, scratch)
        evaluation = Reading("eval_data", True, params.text_column, params.store_patience, scratch)
        self._training = Ingredients(params.train_data, lambda place: find_pieces(place, training), scratch)
        self._evaluated = find_pieces(params.eval_data, evaluation) if params.eval_data else []
        is_mixed = len(self._training.pieces) > 1
        for ingredient, pieces in self._training.pieces.items():
            share = f"{ingredient.proportion:.1%} {ingredient.name}, " if is_mixed else ""
            say(f"Training data: {share}{', '.join(ingredient.locations)} ({count_of(len(pieces), 'piece')})")

    def sample_text(self) -> Iterator[str] | None:
        return self._training.sample_text()

    def mixture(self, beginning: Beginning, world: World) -> Mixture:
        params = self._params
        words = sorted(beginning.tokenizer.get_vocab().items()) if beginning.tokenizer else []
        digest = hashlib.sha256(ascii(words).encode()).hexdigest()
        how = f"{beginning.length} {params.text_column} {digest}"
        return self._training.mixture(_cutter(beginning), how, params.seed, params.cache_gb, world)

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
        self._training.close()


def _cutter(beginning: Beginning) -> partial[Iterator[Tokens]]:
    vocabulary = (
        len(beginning.tokenizer) if beginning.tokenizer else beginning.config.get_text_config().vocab_size
    )
    return partial(cutting.cut, tokenizer=beginning.tokenizer, length=beginning.length, vocabulary=vocabulary)
