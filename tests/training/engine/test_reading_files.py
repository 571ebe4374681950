import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from training.engine.console import UserError
from training.engine.data.sources import open_source

ROWS = ["The café opened, and it’s still there.", '"Hello," she said; then left.', "NA", "007", "3 € – Größe"]
TEXT = "".join(row + "\n" for row in ROWS)
JSONL = "".join(json.dumps({"id": 1, "text": row}, ensure_ascii=False) + "\n" for row in ROWS)


def table(rows=ROWS, header=("id", "text"), delimiter=","):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerows([header, *([1, row][-len(header) :] for row in rows)])
    return out.getvalue()


def read(folder, name, content, text_column=None):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    split = open_source("train_data", str(folder / name), None, text_column).training(None)
    return [row.removesuffix("\n") for row in split.rows()]


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "blank-rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no-last-newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "clean"), [("a.txt", TEXT), ("a.jsonl", JSONL), ("a.csv", table())], ids=len
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, clean, saved):
    assert read(tmp_path, name, SAVED_AS[saved](clean)) == ROWS


LAID_OUT = {
    "semicolons.csv": table(delimiter=";"),
    "header-case.csv": table(header=("ID", " Text ")),
    "title.csv": "Export of 3 May,\n\n" + table(),
    "title-like-the-column.csv": "Text\n\n" + table(),
    "title-like-the-column-padded.csv": "Text;\n" + table(delimiter=";"),
    "title-like-the-column-spaced.csv": "text,\n,\n" + table(),
    "title-like-the-column-subtitled.csv": "Text\nExported 2026-03-01\n" + table(),
    "joined-in-other-case.csv": table(ROWS[:2]) + table(ROWS[2:], header=("ID", "Text")),
    "joined-in-other-order.csv": table(ROWS[:3]) + "text,id\n" + "".join(f"{row},1\n" for row in ROWS[3:]),
    "excel-hint.csv": "sep=;\n" + table(delimiter=";"),
    "one-column.csv": table(header=("text",)),
    "one-column-unquoted-commas.csv": table(header=("text",), delimiter=";"),
    "joined.csv": table(ROWS[:2]) + "\ufeff" + table(ROWS[2:]),
    "quoted.tsv": table(delimiter="\t"),
    "bare.tsv": "text\tlabel\n" + "".join(f"{row}\t1\n" for row in ROWS),
    "array.json": json.dumps([{"Text": row} for row in ROWS], indent=2),
    "strings.json": json.dumps(ROWS),
    "columns.json": json.dumps({"text": ROWS}),
    "wrapped.json": json.dumps({"version": 1, "data": [{"text": row} for row in ROWS]}),
    "lines.json": JSONL + '{"text": null}\n',
    "indented.jsonl": "".join(json.dumps({"text": row}, indent=2) + "\n" for row in ROWS),
    "a.txt.gz": gzip.compress(TEXT.encode()),
    "a.jsonl.bz2": bz2.compress(JSONL.encode()),
    "a.csv.xz": lzma.compress(table().encode()),
    "a.jsonl.zst": pyarrow.compress(JSONL.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", LAID_OUT)
def test_a_file_reads_the_same_however_it_is_laid_out(tmp_path, name):
    assert read(tmp_path, name, LAID_OUT[name]) == ROWS


def test_lone_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    assert read(tmp_path, "a.tsv", 'id\ttext\n1\t"Open\n2\tmiddle\n3\tshut"\n') == [
        '"Open',
        "middle",
        'shut"',
    ]


def test_a_sentence_that_lists_the_columns_name_is_no_header(tmp_path):
    rows = ["Hello", "We read audio, text, and video", "Goodbye"]
    assert read(tmp_path, "a.csv", "\n".join(["text", *rows])) == rows
    assert read(tmp_path, "a.csv", ",text\n0,a\n1,text\n2,b\n") == ["a", "text", "b"]


def test_text_column_picks_another_column(tmp_path):
    assert read(tmp_path, "a.csv", table(header=("text", "Body")), text_column="body") == ROWS


@pytest.mark.parametrize(("last", "is_announced"), [("Total", True), ("SUM:", True), ("Total recall", False)])
def test_a_last_row_that_may_be_a_sum_is_kept_and_announced(tmp_path, capsys, last, is_announced):
    assert read(tmp_path, "a.csv", table([*ROWS, last])) == [*ROWS, last]
    assert ("a spreadsheet's sum" in capsys.readouterr().out) == is_announced


def test_reading_as_windows_1252_is_announced(tmp_path, capsys):
    read(tmp_path, "a.txt", TEXT.encode("cp1252"))
    assert "read as Windows-1252, line 1 has 'café'" in capsys.readouterr().out


BROKEN = {
    "russian.txt": ("ok\nПривет, мир\n".encode("cp1251"), "line 2: is neither UTF-8"),
    "japanese.txt": ("ok\nこんにちは世界\n".encode("shift_jis"), "line 2: is neither UTF-8"),
    "polish.txt": ("ok\nmały żółw\n".encode("cp1250"), "line 2: is neither UTF-8"),
    "mac.txt": ("ok\nthe café\n".encode("mac_roman"), "line 2: is neither UTF-8"),
    "mixed.txt": ("é\n".encode() + "café\n".encode("cp1252"), "line 2: is not UTF-8, though line 1"),
    "cut-utf-16.txt": ("ok\nno".encode("utf-16")[:-1], "line 2: is not valid UTF-16"),
    "binary.txt": (b"PK\x03\x04\x00\x00" + bytes(range(256)), "line 1: has NUL bytes"),
    "pointer.txt": ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "cut.txt.gz": (gzip.compress(TEXT.encode())[:-20], "ended before"),
    "cut.txt.zst": (pyarrow.compress(TEXT.encode(), "zstd", asbytes=True)[:-20], "Cannot read"),
    "cut.parquet": (b"PAR1 and no more", "Cannot read"),
    "cut.jsonl": (JSONL[:-9], "line 5: is not valid JSON"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "no-key.jsonl": (JSONL + '{"body": "x"}\n', "line 6: has no 'text'"),
    "chat.jsonl": ('{"id": "a", "messages": []}\n' * 2, "line 1: there is no column 'text' .*'messages'"),
    "number.jsonl": (JSONL + '{"text": 5}\n', "line 6: 'text' should be text"),
    "surrogate.jsonl": (JSONL + '{"text": "\\ud83d"}\n', "line 6: .* surrogate"),
    "fractions.jsonl": ('{"input_ids": [1.5, 2]}\n' * 2, "line 1: input_ids should be"),
    "uneven.jsonl": ('{"input_ids": [1, 2], "labels": [1]}\n' * 2, "line 1: .* differ in length"),
    "no-header.csv": ("1,hello\n2,there\n", "line 1: there is no column 'text'"),
    "value-named-text.csv": ("body,kind\nhello,text\nthere,text\n", "line 1 may be the header"),
    "unquoted.csv": ("id,text\n1,fine\n2,one, two\n", "line 3: the header has 2 cells and this row 3"),
    "unclosed.csv": ('id,text\n1,"two\nlines"\n2,"open\n3,more\n', "line 4: a quoted cell is not closed"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_name_line_and_cause(tmp_path, name):
    content, message = BROKEN[name]
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path, name, content)
    assert name in str(refusal.value)


@hypothesis_settings(max_examples=60)
@given(
    st.lists(st.text('ab ,;"\n|é', min_size=1).map(lambda text: f"{text}."), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_spreadsheet(tmp_path, rows, delimiter):
    assert read(tmp_path, "a.csv", table(rows, delimiter=delimiter)) == rows


@pytest.mark.parametrize("records", [1, 2])
def test_a_raw_tab_in_json_is_text_however_many_records_follow(tmp_path, records):
    assert read(tmp_path, "a.jsonl", '{"text": "a\tb"}\n' * records) == ["a\tb"] * records
