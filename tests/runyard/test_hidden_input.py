import io
import os
import pty
import subprocess
import sys

import pytest

from runyard.cli.hidden_input import read_hidden
from runyard.errors import RunyardError


def piped(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    return read_hidden("Value")


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"abc", "abc"),
        (b" a c \n", " a c "),
        (b"a\nb\n\n", "a\nb\n"),
        (b"a\r\nb\r\n", "a\r\nb"),
        *[("é\r\n".encode(encoding), "é") for encoding in ("utf-8", "utf-8-sig", "utf-16")],
    ],
)
def test_standard_input_loses_one_final_newline(monkeypatch, data, value):
    assert piped(monkeypatch, data) == value


def test_bytes_that_are_no_text_are_refused(monkeypatch):
    with pytest.raises(RunyardError, match="base64"):
        piped(monkeypatch, b"\x30\x82\xff")


@pytest.mark.parametrize(
    ("keys", "value"),
    [("wrong\x15abé\x7fc\r", "abc"), ("one\rtwo\rthree", "one\ntwo\nthree"), ("x" * 6000 + "\r", "x" * 6000)],
    ids=["corrected", "pasted", "long"],
)
def test_the_prompt_shows_nothing_and_takes_a_paste_whole(keys, value):
    keyboard, terminal = pty.openpty()
    code = "from runyard.cli.hidden_input import read_hidden; print(read_hidden('Value'), end='')"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=terminal, stderr=terminal, stdout=-1
    ) as process:
        shown = os.read(keyboard, 100)
        with open(keyboard, "wb", closefd=False) as typing:
            typing.write(keys.encode())
        assert process.communicate()[0].decode() == value
    assert shown + os.read(keyboard, 100) == b"Value: \r\n"
    os.close(keyboard)
    os.close(terminal)
