import pytest
import torch

from training.engine.console import UserError
from training.engine.streaming.ingredients import Ingredients
from training.engine.streaming.pieces import Reading, find_pieces
from training.engine.world import World


def test_machines_that_see_different_data_under_one_name_are_refused(tmp_path, monkeypatch):
    def mixture(text, elsewhere=()):
        (tmp_path / "train.txt").write_text(text)
        reading = Reading("train_data", False, None, 0, tmp_path, 8)
        found = Ingredients(str(tmp_path / "train.txt"), lambda place: find_pieces(place, reading), tmp_path)
        monkeypatch.setattr(World, "gather", lambda _, own: [own, *elsewhere])
        try:
            return found.mixture(lambda piece: [], "", 0, 1, World(torch.device("cpu")))
        finally:
            found.close()

    other = mixture("apples\n").fingerprint
    assert mixture("apples\n", [other]).fingerprint == other
    with pytest.raises(UserError, match="see different data"):
        mixture("apples and pears\n", [other])
