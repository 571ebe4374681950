import json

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
