import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.shards import MOSAIC, WRITTEN, token_files
from training.formats import mds


def samples_of(read):
    found = []
    for shard in mds.read_index(read(mds.INDEX)):
        file = shard.packed or shard.raw
        found += mds.read_samples(shard, file, read(file.name), shard.column(None))
    return [sample if isinstance(sample, str) else sample.tolist() for sample in found]


def fixture(name):
    return samples_of(lambda file: (MOSAIC / name / file).read_bytes())


@pytest.mark.parametrize("name", ["text", *(f"text-{kind}" for kind in mds.COMPRESSIONS)])
def test_text_that_streaming_wrote_is_read(name):
    assert fixture(name) == WRITTEN["texts"]


@pytest.mark.parametrize("name", ["tokens", "tokens-untyped", "tokens-bytes"])
def test_every_layout_of_tokens_is_read(name):
    assert fixture(name) == WRITTEN["rows"]


def test_rows_of_a_fixed_shape_are_read():
    assert fixture("tokens-fixed") == [row[:16] for row in WRITTEN["rows"]]


def test_a_pickled_column_is_refused_even_beside_the_text():
    with pytest.raises(mds.MdsError, match="column extra is pickled"):
        fixture("pickled")


def test_our_samples_are_byte_for_byte_those_of_streaming():
    [shard] = mds.read_index((MOSAIC / "tokens/index.json").read_bytes())
    theirs = mds._unpacked(shard, (MOSAIC / "tokens" / shard.packed.name).read_bytes())
    assert theirs.endswith(b"".join(mds.encode_sample(np.array(row)) for row in WRITTEN["rows"]))


@pytest.mark.parametrize("compression", [None, *mds.COMPRESSIONS])
def test_what_is_written_is_read_back(compression):
    rows = [[1], list(range(255)), list(range(256)), list(range(70000))]
    assert samples_of(token_files(rows, 3, compression).__getitem__) == rows


def test_a_flipped_bit_is_found_by_the_hash():
    files = token_files(WRITTEN["rows"], 9, None)
    files["shard.00000.mds"] = files["shard.00000.mds"][:-1] + b"\x01"
    with pytest.raises(mds.MdsError, match="its sha1 is not"):
        samples_of(files.__getitem__)


def test_a_shard_outside_the_folder_is_refused():
    index = json.loads((MOSAIC / "text/index.json").read_text())
    index["shards"][0]["raw_data"]["basename"] = "../other"
    with pytest.raises(mds.MdsError, match="outside the folder"):
        mds.read_index(json.dumps(index).encode())


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(["text-gz", "tokens", "tokens-fixed"]),
    st.booleans(),
    st.integers(0, 2000),
    st.integers(1, 255),
)
def test_damage_gives_our_error_or_none(name, in_index, place, bits):
    def read(file):
        content = bytearray((MOSAIC / name / file).read_bytes())
        if in_index == (file == mds.INDEX):
            content[place % len(content)] ^= bits
        return bytes(content)

    try:
        assert samples_of(read)
    except (mds.MdsError, FileNotFoundError) as error:
        assert str(error)


ODD_VALUES = [None, True, -1, 0, 2**40, 2**70, "", "gz", "ndarray:point", "ndarray:int8", [], [1], {}]


@settings(max_examples=200)
@given(st.sampled_from(["text-snappy", "tokens"]), st.sampled_from(ODD_VALUES), st.randoms())
def test_any_value_in_the_index_gives_our_error_or_none(name, value, chance):
    index = json.loads((MOSAIC / name / mds.INDEX).read_bytes())
    shard = index["shards"][0]
    places = [(shard, key) for key in shard] + [(shard["raw_data"], "bytes")] * 4
    places += [(shard[f"column_{part}"], 0) for part in ("names", "encodings", "sizes")] * 4
    holder, key = chance.choice(places)
    holder[key] = value
    files = {path.name: path.read_bytes() for path in (MOSAIC / name).iterdir()}
    try:
        assert samples_of((files | {mds.INDEX: json.dumps(index).encode()}).__getitem__)
    except mds.MdsError as error:
        assert str(error)
    except KeyError as error:  # with no compression, it names the unpacked file
        assert key == "compression", error


@pytest.mark.parametrize("compression", ["gz", "bz2"])
def test_a_shard_is_unpacked_no_further_than_its_index_says(compression):
    [shard] = mds.read_index(token_files([[1]], 1, compression)[mds.INDEX])
    bomb = mds._packed(bytes(1 << 20), compression) * 100
    tracemalloc.start()
    try:
        with pytest.raises(mds.MdsError, match="does not match the index"):
            list(mds.read_samples(shard, replace(shard.packed, size=len(bomb), hashes={}), bomb, 0))
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
