import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from training.supervisor import metrics
from training.supervisor.metrics import Metrics


class Followed:
    def __init__(self, path, events):
        path.touch()
        self.path, self.events, self.checkpoints = path, events, []
        self.metrics = Metrics(str(path), events, lambda *found: self.checkpoints.append(found))

    def write(self, data, mode="ab"):
        with self.path.open(mode) as file:
            file.write(data)
        return self.points()

    def points(self):
        while self.metrics.read():
            pass
        return [(event["step"], event["values"]) for event in self.events.of("points")]


@pytest.fixture
def file(tmp_path, events):
    return Followed(tmp_path / "metrics.jsonl", events)


def test_a_missing_step_follows_each_series_own(file):
    points = file.write(b'{"a": 1}\n{"step": 10.0, "a": 2}\n{"a": 3, "b": {"c": true}}\n')
    assert points == [(0, {"a": 1.0}), (10, {"a": 2.0}), (11, {"a": 3.0}), (0, {"b/c": 1.0})]
    assert {type(step) for step, _ in points} == {int}


def test_values_that_are_not_finite_are_kept_in_either_spelling(file):
    ((_, values),) = file.write(b'{"a": NaN, "b": "NaN", "c": "Infinity", "d": -Infinity, "e": 1}\n')
    assert json.dumps(values) == '{"a": NaN, "b": NaN, "c": Infinity, "d": -Infinity, "e": 1.0}'


def test_a_half_line_waits_and_a_last_one_needs_no_newline(file, events):
    assert file.write(b'\xef\xbb\xbf{"a": 1}\r\n\n{"a"') == [(0, {"a": 1.0})]
    file.write(b': 2}\n{"a": 3}')
    file.metrics.close()
    assert [values["a"] for _, values in file.points()] == [1, 2, 3]
    assert events.of("notice") == []


@pytest.mark.parametrize(
    "bad",
    [
        b"not json",
        b"[1]",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"x": "high"}',
        b'{"x": [1]}',
        b'{"x": 1' + b"0" * 400 + b"}",
        b'{"x": 1' + b"0" * 5000 + b"}",
        b'{"\\ud800": 1}',
        b'{"": 1}',
        b'{"step": 1.5}',
        b'{"step": ' + b"[" * 500 + b"]" * 500 + b"}",
        b'{"step": 9223372036854775808}',
        b'{"_checkpoint": 3, "step": 1}',
        b"x" * 3_000_000,
    ],
    ids=lambda line: repr(line[:16]) + str(len(line)),
)
def test_a_bad_line_gives_one_notice_and_harms_no_other(file, events, bad):
    assert file.write(bad + b"\n" + bad + b'\n{"step": 1, "a": 2}\n') == [(1, {"a": 2.0})]
    assert len(events.of("notice")) == 1


def test_a_bad_value_or_time_leaves_the_rest_of_its_line(file, events):
    assert file.write(b'{"step": 4, "bad": null, "good": 1, "_time": 1e99}\n') == [(4, {"good": 1.0})]
    assert events.of("points")[0]["time"] < 1e10


def test_series_past_the_limit_are_dropped_and_the_others_go_on(file, events, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SERIES", 2)
    assert file.write(b'{"a": 1, "b": 1, "c": 1}\n{"c": 2, "a": 2}\n') == [
        (0, {"a": 1, "b": 1}),
        (1, {"a": 2}),
    ]
    assert len(events.of("notice")) == 1


def test_a_file_that_is_rewritten_or_replaced_is_read_from_its_start(file):
    file.write(b'{"a": 1}\n')
    file.write(b'{"a": 2}\n', mode="wb")
    file.write(b"", mode="wb")
    file.write(b'{"a": 3}\n')
    file.path.unlink()
    assert [values["a"] for _, values in file.write(b'{"a": 4}\n')] == [1, 2, 3, 4]


def test_a_symlink_or_pipe_in_its_place_is_not_read(file, events, tmp_path):
    (tmp_path / "private").write_text('{"secret": 1}\n')
    file.path.unlink()
    file.path.symlink_to(tmp_path / "private")
    assert file.points() == []
    file.path.unlink()
    os.mkfifo(file.path)
    assert file.points() == []
    assert len(events.of("notice")) == 1


def test_a_terabyte_hole_is_stepped_over(file):
    os.truncate(file.path, 1 << 40)
    assert file.write(b'\n{"a": 1}\n') == [(0, {"a": 1.0})]
    file.path.unlink()


def test_any_json_gives_only_well_formed_points(file):
    keys = st.sampled_from(["step", "_time", "_checkpoint", "a", "b"]) | st.text(max_size=3)
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)

    @settings(max_examples=50)
    @given(st.dictionaries(keys, leaves | st.lists(leaves, max_size=1) | st.dictionaries(keys, leaves)))
    def check(record):
        for step, values in file.write(json.dumps(record).encode() + b"\n"):
            assert type(step) is int
            assert -(2**63) <= step < 2**63
            assert {type(value) for value in values.values()} == {float}

    check()
