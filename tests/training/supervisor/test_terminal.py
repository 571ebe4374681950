import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from training.supervisor.terminal import HEIGHT, MARGIN, WIDTH, Terminal


def text(lines):
    return "".join(piece for _, piece in lines)


def shown(*chunks):
    terminal = Terminal()
    for chunk in chunks:
        terminal.feed(chunk, 0)
    return text(terminal.close())


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (b"a\r\n\r\nb", "a\n\nb\n"),
        (b"10%\r100%\n", "100%\n"),
        (b"abcdef\rXY\n", "XYcdef\n"),
        (b"long text\r         \rshort\n", "short\n"),
        (b"ab\x08\x08\x08c\n", "cb\n"),
        (b"abcdef\rXY\x1b[K\n", "XY\n"),
        (b"abcdef\x1b[2K\x1b[1GZ\n", "Z\n"),
        (b"abcdef\x1b[3D\x1b[1K\n", "    ef\n"),
        (b"a\nb\n\x1b[2AA\x1b[1B\rB\n", "A\nB\n"),
        (b"a\nb\nc\x1b[2F\x1b[Jd\n", "d\n"),
        (b"a\n\x1b[99Ab\n", "b\n"),
        (b"kept\n\x1b[2J\x1b[Hnext\n", "kept\nnext\n"),
        (b"\x1b[?25l\x1b]0;title\x07\x1b(Ba\x07\tb\x1b[?25h\n", "a\tb\n"),
        (b"\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\\n", "link\n"),
        (b"a\0b\xffc\xe2\x82", "a\ufffdb\ufffdc\ufffd\n"),
        (b"\x1b[31mred\x1b[0m plain\n", "\x1b[31mred\x1b[0m plain\n"),
        (
            b"\x1b[1m\x1b[38;5;0ma\nb\x1b[39mc\x1b[m\n",
            "\x1b[1;38;5;0ma\x1b[0m\n\x1b[1;38;5;0mb\x1b[0m\x1b[1mc\x1b[0m\n",
        ),
        (b"\x1b[31mabc\r\x1b[32mX\x1b[0m\n", "\x1b[32mX\x1b[0m\x1b[31mbc\x1b[0m\n"),
    ],
)
def test_output_reads_as_on_a_terminal_however_it_is_split(written, expected):
    assert shown(written) == expected
    assert shown(*(bytes([byte]) for byte in written)) == expected


PIECES = ["word", " ", "\n", "\r", "\r\n", "é😀", "\b", "\x1b[A", "\x1b[B", "\x1b[K", "\x1b[31m", "\x1b[0m"]


@given(st.lists(st.sampled_from([*PIECES, "line\n" * (HEIGHT + 20)]), max_size=20), st.integers(1, 2000))
def test_the_size_of_reads_never_changes_the_result(pieces, size):
    data = "".join(pieces).encode()
    assert shown(*(data[start : start + size] for start in range(0, len(data), size))) == shown(data)


@given(st.lists(st.one_of(st.binary(max_size=8), st.sampled_from([b"\x1b", b"\x1b[", b"9;", b"38;", b"m"]))))
def test_no_control_but_colour_is_ever_stored(chunks):
    stored = re.sub(r"\x1b\[[0-9;:]*m", "", shown(*chunks))
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f]", stored)


def test_ten_thousand_redraws_are_one_live_line():
    terminal = Terminal()
    for step in range(10_000):
        terminal.feed(f"\r\x1b[32mstep {step}\x1b[0m".encode(), step)
        assert terminal.take_settled(step + 0.5) == []
    assert text(terminal.open_lines()) == text(terminal.close()) == "\x1b[32mstep 9999\x1b[0m\n"


def test_lines_written_through_nested_tqdm_bars_settle_while_the_bars_stay_open():
    terminal, stream, settled = Terminal(), io.StringIO(), []
    with tqdm(total=5, desc="outer", file=stream) as outer, tqdm(total=5, desc="inner", file=stream) as inner:
        for step in range(5):
            outer.update()
            inner.update()
            tqdm.write(f"note {step}", file=stream)
            terminal.feed(stream.getvalue().encode(), step)
            stream.truncate(stream.seek(0))
            settled += terminal.take_settled(step + 0.3)
            assert text(settled).splitlines() == [f"note {number}" for number in range(step + 1)]
            assert [line[:5] for _, line in terminal.open_lines()] == ["outer", "inner"]


def test_lines_below_a_bar_that_keeps_being_redrawn_settle():
    terminal, settled = Terminal(), []
    terminal.feed(b"bar 0\n", 0)
    for step in range(1, 31):
        terminal.feed(f"\x1b[{step}A\rbar {step}\x1b[{step}B\rline {step}\n".encode(), step * 0.09)
        settled += terminal.take_settled(step * 0.09)
    assert text(settled).splitlines() == [f"line {step}" for step in range(1, 28)]
    assert text(terminal.open_lines()).startswith("bar 30\n")


def test_a_slow_display_above_the_cursor_repeats_only_its_first_frame():
    terminal, settled = Terminal(), []
    terminal.feed(b"a 0\nb 0\n", 0)
    for second in range(1, 50):
        settled += terminal.take_settled(second)
        terminal.feed(f"\x1b[2Aa {second}\nb {second}\n".encode(), second)
    assert text(settled + terminal.close()) == "a 0\nb 0\na 49\nb 49\n"


@pytest.mark.parametrize("unit", ["x", "\x1b[31mx\x1b[32mx"])
def test_a_giant_line_is_split_as_it_arrives_and_nothing_is_lost(unit):
    terminal, pieces = Terminal(), []
    for _ in range(5):
        terminal.feed(unit.encode() * 10_000, 0)
        pieces += terminal.take_settled(0)
        assert text(terminal.open_lines()).count("x") <= WIDTH
    pieces += terminal.close()
    assert text(pieces).count("x") == 50_000 * unit.count("x")
    assert max(len(piece) for _, piece in pieces) <= WIDTH + 1


@pytest.mark.parametrize("move", [b"\x1b[99999C", b"\x1b[15000G"])
def test_a_few_bytes_cannot_make_a_giant_line(move):
    assert shown(move + b"x\n") == " " * MARGIN + "x\n"


def test_the_cursor_reaches_all_of_a_line_that_is_wider_than_the_margin():
    assert shown(b"a" * 2000 + b"\r\x1b[1999Cb\n") == "a" * 1999 + "b\n"
