from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.shards import MOSAIC, WRITTEN, numbered_rows, token_files
from tests.support.trees import write_tree
from training.engine.console import UserError
from training.engine.streaming import pieces as finding
from training.engine.streaming.cache import PieceCache
from training.engine.streaming.cutting import cut
from training.engine.streaming.mixing import Stream, Turns


@pytest.fixture
def find(tmp_path):
    def find(location, for_evaluation=False):
        return finding.find_pieces(
            str(location), finding.Reading("train_data", for_evaluation, None, 0, tmp_path)
        )

    return find


@pytest.fixture
def stream(tmp_path, find):
    """Of 100 numbered rows in 20 shards. `read` has each piece that was prepared."""
    data = write_tree(tmp_path / "data", token_files(numbered_rows(0, 100), 5))
    caches = []

    def stream(name, limit=10**9, seed=0):
        def noting(piece):
            read.append(piece)
            return cut(piece, None, 16, 1000)

        (tmp_path / name).mkdir()
        read = []
        caches.append(PieceCache(tmp_path / name, limit, noting))
        return Stream(name, find(data), caches[-1], [seed]), read

    yield stream
    for cache in caches:
        cache.close()


def numbers(stream, start, end):
    return [int(stream[position][0][0]) for position in range(start, end)]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=6), st.integers(0, 10**12))
def test_each_source_gets_its_share_and_every_one_of_its_positions_once(weights, start):
    turns = Turns([weight / sum(weights) for weight in weights])
    before, after = turns.counts(start), turns.counts(start + 50)
    dealt = sorted(turns.whose(position) for position in range(start, start + 50))
    assert dealt == [
        (source, n) for source in range(len(weights)) for n in range(before[source], after[source])
    ]
    assert before == pytest.approx([start * weight / sum(weights) for weight in weights], abs=len(weights))


def test_each_epoch_has_every_row_once_in_an_order_of_its_own(stream):
    source, _ = stream("a")
    first, second = numbers(source, 0, 100), numbers(source, 100, 200)
    assert sorted(first) == sorted(second) == list(range(100))
    assert len({tuple(first), tuple(second), tuple(numbers(stream("b", seed=1)[0], 0, 100))}) == 3


def test_only_the_next_pieces_are_read_and_resuming_skips_the_earlier_ones(stream):
    unbroken, read = stream("a")
    numbers(unbroken, 0, 20)
    assert 4 <= len(read) <= 8
    numbers(unbroken, 20, 65)
    (resumed, read), (unprepared, _) = stream("b"), stream("c")
    resumed.counts = list(unbroken.counts)
    later = numbers(resumed, 65, 80)
    assert len(read) <= 8
    assert later == numbers(unbroken, 65, 80) == numbers(unprepared, 65, 80)


def test_a_small_cache_stays_small_and_changes_nothing(stream, tmp_path):
    assert numbers(stream("small", limit=1)[0], 0, 150) == numbers(stream("large")[0], 0, 150)
    assert len(list(tmp_path.glob("small/*.piece"))) <= 3
    assert len(list(tmp_path.glob("large/*.piece"))) == 20


def test_rows_of_any_length_are_packed_end_to_end(find):
    [piece] = find(MOSAIC / "tokens")
    windows = [window.ids.tolist() for window in cut(piece, None, 100, 60)]
    assert [len(window) for window in windows] == [100, 100, 100, 48]
    assert [token for window in windows for token in window] == [
        token for row in WRITTEN["rows"] for token in row
    ]


def test_splits_are_told_by_name_and_small_files_are_bundled(find, tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "BUNDLE_BYTES", 6)
    files = {
        "train/a.txt": b"a1\n",
        "train/b.jsonl": b'{"text": "b1"}',
        "train/c.txt": b"c1",
        "val/d.txt": b"d1",
    }
    folder = write_tree(tmp_path / "in", files | {"README.md": b"no", "train/.e.txt": b"no"})
    assert [list(piece.rows()) for piece in find(folder)] == [["a1\n", "b1"], ["c1"]]
    assert [list(piece.rows()) for piece in find(folder, for_evaluation=True)] == [["d1"]]


def test_folders_of_shards_without_a_common_index_are_all_read(find, tmp_path):
    for name, first in [("train/0", 0), ("train/1", 10), ("val", 20)]:
        write_tree(tmp_path / "in" / name, token_files(numbered_rows(first, 1), 1))
    firsts = partial(map, lambda piece: next(piece.rows()).ids[0])
    assert (list(firsts(find(tmp_path / "in"))), list(firsts(find(tmp_path / "in", True)))) == ([0, 10], [20])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("shard.00001.mds.zstd", b"abc", "shard.00001.mds.zstd: it is truncated: it has 3 bytes"),
        ("shard.00001.mds.zstd", None, "shard.00001.mds.zstd: the index lists it, but it is missing"),
        ("index.json", b"{", "index.json: it is not an MDS index"),
        ("index.json", None, "give the folder that holds the shards' index.json"),
    ],
)
def test_a_broken_dataset_is_refused_before_any_shard_is_read(find, tmp_path, name, content, message):
    files = token_files(numbered_rows(0, 4), 2) | {name: content}
    with pytest.raises(UserError, match=message):
        find(write_tree(tmp_path / "in", {name: content for name, content in files.items() if content}))
