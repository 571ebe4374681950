import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.telemetry import columns, sketches

INT64 = st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(INT64, INT64, INT64, st.floats())))
def test_every_bit_survives_encoding(rows):
    points = np.array(rows, columns.POINT)
    assert columns.decode(columns.encode(points)).tobytes() == points.tobytes()


def test_a_chunk_of_format_1_still_opens():
    stored = bytes.fromhex("017801e3e2624005bf32189e329c67e86660048b334228543550de0326fb0300a9ff059a")
    assert columns.decode(stored).tolist() == [(10, 1700000000000, 1, 0.5), (20, 1700000000250, 2, -2.25)]


def test_a_newer_format_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="format 3"):
        columns.decode(b"\x03")


@given(st.lists(st.floats(), min_size=1, max_size=300), st.integers(5, 60))
def test_thinning_keeps_order_ends_extremes_and_a_sign_of_trouble(values, most):
    points = np.array([(step, 0, 0, value) for step, value in enumerate(values)], columns.POINT)
    thinned = sketches.thin([sketches.piece_of(points)], most)
    assert len(thinned) <= most
    assert (np.diff(thinned["step"]) > 0).all()
    assert (thinned["step"][0], thinned["step"][-1]) == (0, len(values) - 1)
    before, after = (some["value"][np.isfinite(some["value"])] for some in (points, thinned))
    assert (len(before) < len(points)) == (len(after) < len(thinned))
    if len(before):
        assert (after.min(), after.max()) == (before.min(), before.max())
