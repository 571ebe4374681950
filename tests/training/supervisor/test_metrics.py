import base64
import json
import os
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runyard import track
from training.supervisor.curves.metrics_file import MetricsFile
from training.supervisor.curves.progress import Progress


class Followed:
    def __init__(self, path, events, points):
        path.touch()
        self.path, self.taken, self.progress = path, points, Progress(events)
        self.metrics = MetricsFile(str(path), events, points, self.progress, lambda *_: None)

    def write(self, data, mode="ab"):
        with self.path.open(mode) as file:
            file.write(data)
        return self.points()

    def points(self):
        while self.metrics.read():
            pass
        return self.taken.by_name()


@pytest.fixture
def file(tmp_path, events, points):
    return Followed(tmp_path / "metrics.jsonl", events, points)


def test_a_missing_step_follows_each_series_own(file):
    points = file.write(b'{"a": 1}\n{"step": 10.0, "a": 2}\n{"a": 3, "b": {"c": true}}\n')
    assert points == {"a": [(0, 1), (10, 2), (11, 3)], "b/c": [(0, 1)]}


def test_values_that_are_not_finite_are_kept_in_either_spelling(file):
    points = file.write(b'{"a": NaN, "b": "NaN", "c": "Infinity", "d": -Infinity, "e": 1}\n')
    assert (
        json.dumps({name: own[0][1] for name, own in points.items()})
        == '{"a": NaN, "b": NaN, "c": Infinity, "d": -Infinity, "e": 1.0}'
    )


def test_a_half_line_waits_and_a_last_one_needs_no_newline(file, events):
    assert file.write(b'\xef\xbb\xbf{"a": 1}\r\n\n{"a"') == {"a": [(0, 1)]}
    file.write(b': 2}\n{"a": 3}')
    file.metrics.close()
    assert [value for _, value in file.points()["a"]] == [1, 2, 3]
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
        b'{"_names":["a"],"_packed":"AAAA"}',
        b'{"_names":3,"_packed":"AAAA"}',
        b'{"_text": "no name"}',
        b'{"_params": [1]}',
    ],
    ids=lambda line: repr(line[:16]) + str(len(line)),
)
def test_a_bad_line_gives_one_notice_and_harms_no_other(file, events, bad):
    assert file.write(bad + b"\n" + bad + b'\n{"step": 1, "a": 2}\n') == {"a": [(1, 2)]}
    assert len(events.of("notice")) == 1


def test_a_bad_value_or_time_leaves_the_rest_of_its_line(file, events):
    assert file.write(b'{"step": 4, "bad": null, "good": 1, "_time": 1e99}\n') == {"good": [(4, 1)]}
    assert struct.unpack("<qdd", base64.b64decode(events.of("columns")[0]["series"][0][3]))[1] < 1e10


def test_series_past_the_limit_are_dropped_and_the_others_go_on(file, events, monkeypatch):
    monkeypatch.setattr("training.supervisor.curves.points.MAX_SERIES", 2)
    assert file.write(b'{"a": 1, "b": 1, "c": 1}\n{"c": 2, "a": 2}\n') == {
        "a": [(0, 1), (1, 2)],
        "b": [(0, 1)],
    }
    assert len(events.of("notice")) == 1


def test_a_file_that_is_rewritten_or_replaced_is_read_from_its_start(file):
    file.write(b'{"a": 1}\n')
    file.write(b'{"a": 2}\n', mode="wb")
    file.write(b"", mode="wb")
    file.write(b'{"a": 3}\n')
    file.path.unlink()
    assert [value for _, value in file.write(b'{"a": 4}\n')["a"]] == [1, 2, 3, 4]


def test_a_symlink_or_pipe_in_its_place_is_not_read(file, events, tmp_path):
    (tmp_path / "private").write_text('{"secret": 1}\n')
    file.path.unlink()
    file.path.symlink_to(tmp_path / "private")
    assert file.points() == {}
    file.path.unlink()
    os.mkfifo(file.path)
    assert file.points() == {}
    assert len(events.of("notice")) == 1


def test_a_terabyte_hole_is_stepped_over(file):
    os.truncate(file.path, 1 << 40)
    assert file.write(b'\n{"a": 1}\n') == {"a": [(0, 1)]}
    file.path.unlink()


def test_any_json_gives_only_well_formed_points(file):
    keys = st.sampled_from(
        ["step", "_time", "_checkpoint", "_text", "_params", "_total_steps", "a"]
    ) | st.text(max_size=3)
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)

    @settings(max_examples=50)
    @given(st.dictionaries(keys, leaves | st.lists(leaves, max_size=1) | st.dictionaries(keys, leaves)))
    def check(record):
        assert all(name.isprintable() and name for name in file.write(json.dumps(record).encode() + b"\n"))

    check()


@pytest.mark.parametrize("packs", [True, False])
def test_what_track_writes_arrives_bit_for_bit(file, events, monkeypatch, packs):
    monkeypatch.setenv("RUNYARD_METRICS", str(file.path))
    monkeypatch.setattr(track, "_packs", packs)
    track.log({"a": 0.1 + 0.2, 'quo"te': 5e-324}, step=2**62)
    track.log({"a": float("inf")})
    track.log({"a": 3, "bad": "text"}, step=-1)
    track.text("sample", "one\ntwo", step=4)
    track.params({"optimizer": {"lr": 0.1, "fused": True}})
    track.progress(10, 10)
    assert file.points() == {
        "a": [(2**62, 0.1 + 0.2), (2**62 + 1, float("inf")), (-1, 3)],
        'quo"te': [(2**62, 5e-324)],
    }
    file.progress.flush()
    assert (b"_packed" in file.path.read_bytes()) == packs
    assert [(text["name"], text["step"], text["text"]) for text in events.of("text")] == [
        ("sample", 4, "one\ntwo")
    ]
    assert events.of("params")[0]["values"] == {"optimizer/lr": "0.1", "optimizer/fused": "true"}
    assert [(each["step"], each["total"]) for each in events.of("progress")] == [(10, 10)]


def test_the_time_left_follows_the_pace_and_the_best_source(events):
    now = [0]
    progress = Progress(events, lambda: now[0])
    for now[0], source, step in [
        (0, "trainer", 0),
        (10, "trainer", 20),
        (11, "printed", 99),
        (20, "trainer", 25),
    ]:
        progress.note(source, step, 100)
        progress.flush()
    assert [(each["step"], each["seconds_left"]) for each in events.of("progress")] == [
        (0, None),
        (20, 40),
        (25, 60),
    ]


def test_parameters_that_cannot_be_stored_cost_only_themselves(file, events):
    file.write(b'{"_params": {"a\\u0000": 1, "": 2, "kept": 3}}\n')
    assert [event["values"] for event in events.of("params")] == [{"kept": "3"}]
    assert len(events.of("notice")) == 1
