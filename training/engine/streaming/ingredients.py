"""The sources that `train_data` names, from their listing to their mixture."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from training.catalog.mixtures import parse_mixture
from training.engine.data.records import Tokens
from training.engine.streaming import cutting
from training.engine.streaming.cache import PieceCache
from training.engine.streaming.mixing import Mixture, Stream
from training.engine.streaming.pieces import Piece
from training.engine.world import World


class Ingredients:
    def __init__(self, train_data: str, find: Callable[[str], list[Piece]], scratch: Path) -> None:
        """`find` gives the pieces of one location."""
        self.pieces = {
            ingredient: [piece for location in ingredient.locations for piece in find(location)]
            for ingredient in parse_mixture(train_data)
        }
        self._scratch = scratch
        self._cache: PieceCache | None = None

    def all_pieces(self) -> list[Piece]:
        return [piece for pieces in self.pieces.values() for piece in pieces]

    def sample_text(self) -> Iterator[str] | None:
        """From each ingredient in turn, so that a tokenizer meets them all."""
        rounds = zip_longest(*self.pieces.values())
        return cutting.sample_text(piece for pieces in rounds for piece in pieces if piece)

    def mixture(
        self, cut: Callable[[Piece], Iterable[Tokens]], how: str, seed: int, cache_gb: float, world: World
    ) -> Mixture:
        """`how` describes `cut`, for the fingerprint."""
        self._cache = PieceCache(self._scratch, int(1e9 * cache_gb), cut, world.local_rank)
        streams = [
            Stream(ingredient.name, pieces, self._cache, [seed, number])
            for number, (ingredient, pieces) in enumerate(self.pieces.items())
        ]
        mixture = Mixture(streams, [ingredient.proportion for ingredient in self.pieces], how)
        world.require_same_data(mixture.fingerprint)
        return mixture

    def close(self) -> None:
        if self._cache:
            self._cache.close()
