import bz2
import csv
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.storage.previews import Preview, columnar, preview
from jobs.storage.previews.head import HEAD_SIZE
from jobs.storage.previews.table import MAX_CELL_LENGTH, MAX_COLUMNS
from jobs.storage.volumes import Volume
from tests.support import needs

COLUMNS, ROWS = ["id", "text"], [["007", "café, “crème”"], ["1e-4", 'two\nlines; "quoted"']]
CSV = 'id,text\n007,"café, “crème”"\n1e-4,"two\nlines; ""quoted"""\n'


@pytest.fixture
def show(tmp_path):
    def show(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return preview(Volume(tmp_path), name, **options)

    return show


def saved(write, table, **options):
    write(table, sink := io.BytesIO(), **options)
    return sink.getvalue()


def write_arrow(table, sink, new=pyarrow.ipc.new_file):
    with new(sink, table.schema) as writer:
        writer.write_table(table)


SAVED_AS = {
    "plain.csv": CSV,
    "marked.csv": CSV.encode("utf-8-sig"),
    "utf-16.csv": CSV.encode("utf-16"),
    "unmarked-utf-16.csv": CSV.encode("utf-16-be"),
    "windows.CSV": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": 'id;text\n007;café, “crème”\n1e-4;"two\nlines; ""quoted"""',
    "hinted.csv": "sep=,\n" + CSV,
    "tabs.csv": 'id\ttext\n007\tcafé, “crème”\n1e-4\t"two\nlines; ""quoted"""\n',
    "spaced.csv": 'id, text\n007, "café, “crème”"\n1e-4, "two\nlines; ""quoted"""\n',
    "titled.csv": "Report\n\n" + CSV + "\n,\n",
    "padded-title.csv": "Report,\n,\n" + CSV,
    "a.csv.gz": gzip.compress(CSV[:9].encode()) + gzip.compress(CSV[9:].encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.csv.zst": pyarrow.compress(CSV.encode(), "zstd", asbytes=True),
    "unpacked-by-a-browser.csv.gz": CSV,
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(show, name):
    shown = show(name, SAVED_AS[name])
    assert (shown.columns, shown.rows, shown.more, shown.total_rows) == (COLUMNS, ROWS, False, 2)


@pytest.mark.parametrize(
    ("name", "content", "columns", "rows", "note"),
    [
        ("a.tsv", 'a\tb\n"Hi\tx\nso" he\t"y"\n', ["a", "b"], [['"Hi', "x"], ['so" he', '"y"']], ""),
        ("a.tsv", 'a\tb\n"Hi\tx\nso"\ty\n', ["a", "b"], [['"Hi', "x"], ['so"', "y"]], ""),
        ("a.csv", "a,b\nx\nx,y,z\n", ["a", "b", "3"], [["x", "", ""], ["x", "y", "z"]], "more or fewer"),
        ("a.csv", "a,b,c,d\nw,,,\nx,,,\n", [*"abcd"], [["w", "", "", ""], ["x", "", "", ""]], ""),
        ("a.csv", "a;b\n1,5;2,5\n", ["a", "b"], [["1,5", "2,5"]], ""),
        ("a.csv", "text\nYes, no\nMaybe\n", ["text"], [["Yes, no"], ["Maybe"]], "With one column"),
        ("a.csv", "Report\n\ntext\nx\n", ["Report"], [["text"], ["x"]], "even if it is a title"),
        ("a.csv", "a;b, EUR\nx;1,5\n", ["a", "b, EUR"], [["x", "1,5"]], ""),
        ("a.csv", "Sold, 2026\na;b\nx;1\ny;0\n", ["a", "b"], [["x", "1"], ["y", "0"]], '"Sold, 2026"'),
        ("a.csv", "Sold, 2026\na;b\nx;1,5\ny;0,5\n", ["a", "b"], [["x", "1,5"], ["y", "0,5"]], "left out"),
        ("a.csv", "On:,May 3,\na,b,c\n1,x,y\n2,x,y\n", [*"abc"], [[*"1xy"], [*"2xy"]], '"On:"'),
        ("a.csv", "On:,May 3,\na,b,c\nx,y,z\n", ["On:", "May 3", ""], [[*"abc"], [*"xyz"]], "more or fewer"),
        ("a.csv", "In,,Out\na,b,c\n1,x,y\n2,x,y\n", [*"abc"], [[*"1xy"], [*"2xy"]], '"In"'),
        ("a.csv", ",0,1\n0,5,6\n", ["", "0", "1"], [["0", "5", "6"]], ""),
        ("a.csv", "land,2019,2020\nfr,5,6\n", ["land", "2019", "2020"], [["fr", "5", "6"]], ""),
        ("a.tsv", "gj04\t1\nbc01\t0\n", ["1", "2"], [["gj04", "1"], ["bc01", "0"]], "looks like data"),
        ("a.csv", "a,b\n", ["a", "b"], [], ""),
        ("a.jsonl", '{"a": 1e-4}\n\n{"b": 12345678901234567890.10, "a": NaN}',
         ["a", "b"], [["1e-4", ""], ["NaN", "12345678901234567890.10"]], ""),
        ("a.tsv", '"a"\t"b"\n"1"\t"x\ny\tz"\n', ["a", "b"], [["1", "x\ny\tz"]], ""),
        ("a.csv", "a,b\nx\0,y\n", ["a", "b"], [["x␀", "y"]], ""),
        ("a.jsonl", '{"a": "x", "b": [{"c": 1}]}\n', ["a", "b"], [["x", '[{"c": 1}]']], ""),
        ("a.json", '{\n "a": 1\n}\n{\n "a": null\n}\n', ["a"], [["1"], ["null"]], ""),
        ("a.json", '[{"a": {"\\u00e9": [1.0, true]}}]', ["a"], [['{"é": [1.0, true]}']], ""),
        ("a.json", '{"v": 1, "data": [{"a": "x"}]}', ["a"], [["x"]], 'those of "data"'),
        ("a.json", '{"a": ["x", "y"], "b": [1, 2]}', ["a", "b"], [["x", "1"], ["y", "2"]], ""),
        ("config.json", '{"rate": 1e-4}', ["key", "value"], [["rate", "1e-4"]], ""),
        ("a.json", '["\\ud800\\u001b[0m"]', ["value"], [["\ufffd␛[0m"]], ""),
        ("notes", "one\r\n\r\n<b>\x1b[1m", ["text"], [["one"], [""], ["<b>␛[1m"]], ""),
        ("a.txt", "é\n".encode() + b"\xff", ["text"], [["é"], ["\ufffd"]], "not UTF-8"),
        ("a.txt", "Привет".encode("cp1251"), ["text"], [["\ufffd" * 6]], "not UTF-8"),
        ("empty.csv", "", ["text"], [], ""),
    ],
)  # fmt: skip
def test_cells_are_shown_as_they_were_written(show, name, content, columns, rows, note):
    shown = show(name, content)
    assert (shown.columns, shown.rows) == (columns, rows)
    assert note in shown.note and bool(note) == bool(shown.note)


@pytest.mark.parametrize(
    ("name", "content", "format", "note"),
    [
        ("a.csv", 'a,b\n1,"open\n2,3\n', "text", "line 2 is not closed"),
        ("a.jsonl", '{"a": 1}\n{"a": }\n', "text", "Line 2 is not valid JSON"),
        ("a.json", "[" * 100_000, "text", "nested too deeply"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "text", "Git LFS"),
        ("a.parquet", "<html>Not found", "text", "what its name says"),
        ("a.parquet", b"PAR1\x15\x04 and no more", "binary", "cannot be read as Parquet"),
        ("a.csv", b"PK\x03\x04\x00\x00\x08", "binary", "what its name says"),
        ("a.csv.gz", b"\x1f\x8b\x08 damaged", "binary", "damaged"),
        ("a.txt.gz", gzip.compress(b"a\nb\n", mtime=0)[:-4], "text", "incomplete"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_file_falls_back_with_a_note(show, name, content, format, note):
    shown = show(name, content)
    assert shown.format == format and note in shown.note
    assert bool(shown.rows) == (format == "text")


def test_only_a_file_inside_the_volume_is_opened(tmp_path):
    (root := tmp_path / "volume").mkdir()
    (tmp_path / "secret.txt").write_text("secret")
    (root / "link.txt").symlink_to(tmp_path / "secret.txt")
    os.mkfifo(root / "pipe")
    for path in ["missing", "", "link.txt", "../secret.txt", "pipe", "nul\0"]:
        with pytest.raises(OSError):
            preview(Volume(root), path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "n\n1\n2\n3\n"), ("a.txt", "1\n2\n3\n"), ("a.jsonl", "1\n2\n3\n"), ("a.json", "[1, 2, 3]")],
)
def test_more_says_whether_rows_were_left_out(show, name, content):
    shown = [show(name, content, rows=rows) for rows in (0, 2, 3)]
    assert [(len(each.rows), each.more) for each in shown] == [(0, True), (2, True), (3, False)]


@pytest.mark.parametrize(
    ("name", "opening", "piece", "format", "first_row", "count"),
    [
        ("a.csv", "a,b\n", 'é,"x\ny"\n', "csv", ["é", "x\ny"], 50),
        ("a.csv", "a,b\n", 'x,"' + "é\n" * 100_000 + '"\n', "csv", ["x", "é\n" * 250 + "…"], 6),
        ("a.csv", "", "é", "text", ["é" * MAX_CELL_LENGTH + "…"], 1),
        ("a.txt", "x", "é", "text", ["x" + "é" * (MAX_CELL_LENGTH - 1) + "…"], 1),
        ("a.json", "[", '{"a": 1.50},', "json", ["1.50"], 50),
        ("a.json", '{"v": 1, "data": [', '{"a": [{"b": "\\u00e9"}]}, ', "json", ['[{"b": "é"}]'], 50),
        ("a.json", "{", '"word": 1, ', "json", ["word", "1"], 50),
        ("a.jsonl", "", '{"a": "' + "x" * 600_000 + '"}\n', "jsonl", ["x" * MAX_CELL_LENGTH + "…"], 3),
        ("a.jsonl", '{"a": "', "x", "text", ['{"a": "' + "x" * (MAX_CELL_LENGTH - 7) + "…"], 1),
    ],
    ids=lambda value: str(value)[:12],
)
def test_only_the_start_of_a_huge_file_is_read(tmp_path, name, opening, piece, format, first_row, count):
    with (tmp_path / name).open("wb") as file:
        file.write((opening + piece * (HEAD_SIZE // len(piece) + 1)).encode())
        file.truncate(50 << 30)  # a hole, which takes no room
    shown = preview(Volume(tmp_path), name)
    assert (shown.format, shown.rows[0], len(shown.rows), shown.more) == (format, first_row, count, True)
    assert "UTF-8" not in shown.note


def test_a_file_that_unpacks_to_gigabytes_takes_little_memory(show):
    packed = gzip.compress(b"a,b\n" * (4 << 20)) * 100
    tracemalloc.start()
    shown = show("a.csv.gz", packed)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (shown.rows, shown.more) == ([["a", "b"]] * 50, True) and peak < 50 << 20


def test_a_wide_table_is_cut(show):
    shown = show("a.csv", ",".join(f"c{n}" for n in range(5000)) + "\n" + "x," * 4999 + "x\n")
    assert (len(shown.columns), len(shown.rows[0])) == (MAX_COLUMNS, MAX_COLUMNS) and "5,000" in shown.note


@pytest.mark.parametrize(
    ("format", "write", "options", "total"),
    [
        ("parquet", pyarrow.parquet.write_table, {"row_group_size": 1}, 3),
        ("arrow", write_arrow, {}, None),
        ("arrow", write_arrow, {"new": pyarrow.ipc.new_stream}, None),
    ],
)
def test_typed_columns_become_text(show, format, write, options, total):
    columns = {
        "id": ([2**63 - 1, None], ["9223372036854775807", "null"]),
        "rate": (pyarrow.array([0.1, float("nan")], pyarrow.float32()), ["0.1", "nan"]),
        "label": (pyarrow.array(["é", "b"]).dictionary_encode(), ["é", "b"]),
        "image": ([{"bytes": b"\x89PNG", "path": "a"}, None], ['{"bytes": <4 bytes>, "path": "a"}', "null"]),
        "ids": ([[1] * 9999, []], [("[" + "1, " * 999)[:MAX_CELL_LENGTH] + "…", "[]"]),
        "at": (pyarrow.array([1, None], pyarrow.timestamp("ns")), ["1970-01-01 00:00:00.000000001", "null"]),
    }
    table = pyarrow.table({name: values for name, (values, _) in columns.items()}).take([0, 1, 1])
    rows = [list(row) for row in zip(*(texts for _, texts in columns.values()), strict=True)]
    assert show(f"a.{format}", saved(write, table, **options), rows=2) == Preview(
        format, [*columns], rows, True, total
    )


@pytest.mark.full
def test_a_row_group_larger_than_the_memory_limit_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "MEMORY_LIMIT", 256 << 20)
    texts = pyarrow.chunked_array([pyarrow.array(["x" * 400] * 10_000)] * 100)
    options = {"compression": "none", "use_dictionary": False, "row_group_size": len(texts)}
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "a.parquet", **options)
    assert preview(Volume(tmp_path), "a.parquet") == Preview(
        "parquet", ["text"], [["x" * 400]] * 50, True, 10**6
    )
    pyarrow.parquet.write_table(pyarrow.table({"text": ["x" * (300 << 20)]}), tmp_path / "a.parquet")
    assert "more than 256 MiB" in preview(Volume(tmp_path), "a.parquet").note


def test_a_slow_reader_is_ended(show, monkeypatch):
    monkeypatch.setattr(columnar, "TIME_LIMIT", 0.001)
    shown = show("a.parquet", saved(pyarrow.parquet.write_table, pyarrow.table({"a": [1]})))
    assert shown.format == "binary" and "took more than" in shown.note


def test_pyarrow_stays_out_of_the_server(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), tmp_path / "a.parquet")
    program = """import pathlib, sys
from jobs.storage import previews, volumes
print(previews.preview(volumes.Volume(pathlib.Path()), "a.parquet").rows, "pyarrow" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"[['1']] False\n"


CELL = st.text(' ,;|\t\n"aé😀', max_size=6).map(lambda text: f"x{text}")


@given(st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=5), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(show, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["a", "b", "c"], *rows])
    shown = show("a.csv", text.getvalue())
    assert (shown.columns, shown.rows) == (["a", "b", "c"], rows)


PIECES = [
    *(bytes([byte]) for byte in b'{}[]",:;\t\r\n\\ 1a\0\xe9\x1f'),
    b"\xff\xfe",
    b"\x1f\x8b",
    b"sep=",
    b'"a":',
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_a_regular_table(show, content):
    for name in ["a.csv", "a.tsv", "a.json", "a.txt"]:
        shown = show(name, content)
        assert all(len(row) == len(shown.columns) for row in shown.rows)
        json.dumps(vars(shown), ensure_ascii=False).encode()


def test_glue_and_squad_as_they_are_published():
    for path in needs.data("glue").glob("*/*.tsv"):
        lines = [line.split("\t") for line in path.read_text("utf-8-sig").removesuffix("\n").split("\n")]
        if path.parent.name == "QQP":  # the only one that is quoted
            lines = list(csv.reader(io.StringIO(path.read_text()), delimiter="\t"))
        shown = preview(Volume(path.parent), path.name, rows=200)
        expected = lines[path.parent.name != "CoLA" :][:200]  # CoLA has no header
        assert [[cell[:200] for cell in row] for row in shown.rows] == [
            [cell[:200] for cell in row] for row in expected
        ], path
    shown = preview(Volume(needs.data("squad")), "dev-v1.1.json")
    assert (shown.columns, shown.rows[0][0], shown.more) == (["title", "paragraphs"], "Super_Bowl_50", True)
