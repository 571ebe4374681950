"""The server's copy of a spool that a job may have written to."""

import json
import os

import pytest

from jobs.executors.engines import intake, vetting
from tests.support.replicas import open_bench
from training.supervisor.spool import Spool

LINE = b'{"time":1.5,"rank":null,"text":"\\u001b[31mred\\u001b[0m\\n"}\n'
EVERYTHING = """
import os, time
from runyard import track
track.log({"loss": float("nan"), "größe/x": 1}, step=3)
track.text("sample", "a\\0b", step=3)
track.params({"lr": 1e-3})
track.progress(3, 10)
track.link("Board", "https://example.org/a?b=c")
os.mkdir("saved"); track.checkpoint("saved", 3)
print("\\x1b[38;5;208mcolour\\x1b[2K \\x00 \\x1b]0;title\\x07 step 1 | loss 2.5")
open(os.environ["RUNYARD_METRICS"], "a").write("nonsense\\n")
time.sleep(1.3)
"""


@pytest.fixture
def spools(tmp_path):
    for name in ("source", "target"):
        (tmp_path / name).mkdir()
    return Spool(tmp_path / "source"), Spool(tmp_path / "target")


def test_all_that_a_supervisor_writes_passes(tmp_path):
    with open_bench(tmp_path, "none") as bench:
        replica = bench.python(EVERYTHING)
        replica.succeed()
    target = Spool(tmp_path / "target")
    assert intake.copy(replica.spool, target)
    kinds = {json.loads(line)["type"] for line in target.events.read_bytes().splitlines()}
    assert kinds >= {
        "started",
        "columns",
        "text",
        "params",
        "progress",
        "link",
        "checkpoint",
        "sample",
        "notice",
    }
    for name in ("log", "events"):
        assert getattr(target, name).read_bytes() == getattr(replica.spool, name).read_bytes()
    assert intake.exit_of(replica.spool) == replica.wait()


@pytest.mark.parametrize(
    "event",
    [
        {"type": "link", "name": "a", "url": "javascript:alert(1)//https://example.org"},
        {"type": "resolved", "values": {"code": {"repository": "/etc"}}},
        {"type": "resolved", "values": {"price": {"hourly_price": 0}}},
        {"type": "columns", "series": [["track", "", "loss", "AAAA"]]},
        {"type": "checkpoint", "step": 2**63, "path": "a"},
        {"type": "started", "time": 1e300},
        {"type": "unknown"},
    ],
)
def test_a_forged_event_is_blanked(event):
    line = json.dumps({"time": 1} | event).encode() + b"\n"
    assert vetting.vetted("events", line) == b" " * (len(line) - 1) + b"\n"


def test_only_whole_lines_are_copied_and_offsets_hold(spools):
    source, target = spools
    escape = LINE.replace(b"[31m", b"]0;x")
    source.log.write_bytes(LINE + escape + LINE[:9])
    intake.copy(source, target)
    source.log.write_bytes(LINE + escape + LINE)
    intake.copy(source, target)
    assert [line.strip() for line in target.log.read_bytes().splitlines()] == [
        LINE.strip(),
        b"",
        LINE.strip(),
    ]


def test_zeros_are_awaited_until_the_end(spools):
    source, target = spools
    source.log.write_bytes(LINE + b"\0" * 9 + LINE[9:] + LINE)
    intake.copy(source, target)
    assert target.log.read_bytes() == LINE
    intake.copy(source, target, is_final=True)
    assert target.log.read_bytes().split() == [LINE.strip()] * 2


def test_links_pipes_and_folders_are_not_read(spools, tmp_path):
    source, target = spools
    (tmp_path / "theirs").write_bytes(LINE)
    source.log.symlink_to(tmp_path / "theirs")
    os.mkfifo(source.events)
    source.screen.mkdir()
    source.exit.write_text('{"cause": "preempted", "exit_code": 0, "time": 1, "message": "", "phase": ""}')
    assert intake.copy(source, target)
    assert (list(target.folder.iterdir()), intake.exit_of(source)) == ([], None)
