import json

import pytest
import typer
from typer.testing import CliRunner

from runyard import RunyardError
from runyard.cli import job_run

TEXT = """\
# Tracking
PROJECT=café au lait  # a comment

export RATE = 1e-4
QUOTED="a # b"
HOME_TOO='$HOME'
DATA=${HOME}/data#1
URL=http://a.example/?b=c
EMPTY=
LINES="one
two"
"""
VARIABLES = {
    "PROJECT": "café au lait",
    "RATE": "1e-4",
    "QUOTED": "a # b",
    "HOME_TOO": "$HOME",
    "DATA": "${HOME}/data#1",
    "URL": "http://a.example/?b=c",
    "EMPTY": "",
    "LINES": "one\ntwo",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNYARD_HOME", str(tmp_path))
    app = typer.Typer()
    app.command()(job_run.run)

    def run(flags, files, stdin=None):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        words = f"-n a -c ls --team t --dry-run --json {flags}".split()
        done = CliRunner().invoke(app, words, input=stdin, catch_exceptions=False, standalone_mode=False)
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\n"), ("utf-8", "\r")],
)
def test_a_file_reads_the_same_however_it_was_saved_and_nothing_is_expanded(run, encoding, newline):
    content = TEXT.replace("\n", newline).encode(encoding)
    assert run("--env-file .env", {".env": content})["env"] == VARIABLES


def test_flags_override_env_files_which_override_the_spec(run):
    files = {"job.yaml": "env: {A: spec, B: spec}", ".env": "B=first\nC=first\nD=first\nKEY=plain"}
    spec = run("-f job.yaml --env D=flag --secret KEY=key --env-file .env --env-file -", files, "C=second")
    assert spec["env"] == {"A": "spec", "B": "first", "C": "second", "D": "flag"}
    assert spec["secrets"] == {"KEY": "key"}


def test_standard_input_serves_one_file(run):
    with pytest.raises(typer.BadParameter, match="Only one file"):
        run("-f - --env-file -", {}, "name: a")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"hunter2", "is not NAME=VALUE"),
        (b"KEY: hunter2", "is not NAME=VALUE"),
        (b"set KEY=hunter2", "is not NAME=VALUE"),
        (b'KEY="hunter2', "has a quote out of place"),
        (b"$env:KEY=hunter2", "needs a name"),
        ("KEY=“hunter2”".encode(), "curly quotes"),
        ("KEY=hunter2é".encode("cp1252"), "not valid UTF-8"),
    ],
)
def test_a_line_that_cannot_be_read_is_named_but_not_shown(run, line, cause):
    with pytest.raises(RunyardError, match=rf"^\.env: Line 4 .*{cause}") as refusal:
        run("--env-file .env", {".env": b"A=1\r\n\r\n\r\n" + line + b"\r\nB=2\r\n"})
    assert "hunter2" not in str(refusal.value)
