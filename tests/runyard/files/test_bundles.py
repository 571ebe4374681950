import pytest
from hypothesis import given
from hypothesis import strategies as st

from runyard.files import bundles


@given(st.lists(st.tuples(st.text(), st.binary(), st.booleans()), max_size=5), st.integers(1, 200))
def test_files_survive_any_cutting_into_blocks(files, step):
    body = b"".join(bundles.frame(*file) for file in files)
    blocks = [body[start : start + step] for start in range(0, len(body), step)]
    assert [
        (header["path"], content, header["executable"]) for header, content in bundles.read(blocks)
    ] == files


@pytest.mark.parametrize(
    "body",
    [
        bundles.frame("a", b"abc", False)[:-1],
        bundles.frame("a", b"abc", False)[:-1] + b"x",
        b'{"path": "a", "size": 1}\nx',
        b'{"path": "a", "size": -1}\n',
        b'{"path": "a", "size": 9999999999}\n',
        b'{"path": 1, "size": 0}\n',
        b"[]\n",
        b"\xff\n",
        b"x" * 100_000,
    ],
    ids=range(9),
)
def test_a_broken_bundle_yields_nothing(body):
    with pytest.raises(bundles.BrokenBundle):
        next(bundles.read([body]))
