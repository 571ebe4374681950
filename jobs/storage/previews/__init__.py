"""The first rows of a data file, in bounded time and memory whatever the file holds."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import BinaryIO

from jobs.storage.previews.columnar import columnar_format, preview_columnar
from jobs.storage.previews.delimited import preview_delimited
from jobs.storage.previews.head import Head, read_head
from jobs.storage.previews.json_rows import preview_json
from jobs.storage.previews.table import MAX_CELL_LENGTH, Malformed, Preview, sentences, tabulate
from jobs.storage.volumes import Volume
from training.formats.encodings import LFS_POINTER
from training.formats.names import format_of

__all__ = ["MAX_ROWS", "Preview", "preview"]

MAX_ROWS = 1000


def preview(volume: Volume, path: str, rows: int = 50) -> Preview:
    """Raises OSError if there is no such file. A malformed one comes as text or binary, with a note."""
    rows = min(max(rows, 0), MAX_ROWS)
    name = PurePosixPath(path.lower())
    named = format_of(name)
    if named == "json" and ".json" not in name.suffixes:
        named = "jsonl"
    with volume.open(path) as file:
        try:
            return _preview_file(file, named, rows)
        except Malformed as error:
            return Preview("binary", note=str(error))


def _preview_file(file: BinaryIO, named: str | None, rows: int) -> Preview:
    if found := columnar_format(file, named):
        return preview_columnar(file, found, rows)
    head = read_head(file, expects_text=named is not None)
    if head is None:
        expected = named not in (None, "text")
        return Preview("binary", note="The file does not hold what its name says." if expected else "")
    try:
        shown = _preview_head(head, named, rows)
    except Malformed as error:
        shown = replace(_preview_text(head, rows), note=str(error))
    return replace(shown, note=sentences(head.note, shown.note))


def _preview_head(head: Head, named: str | None, rows: int) -> Preview:
    if head.text.startswith(LFS_POINTER):
        raise Malformed("This is a Git LFS pointer and not the data. Run `git lfs pull` and upload it again.")
    if named in (None, "text") or not head.text.strip():
        return _preview_text(head, rows)
    if named in ("json", "jsonl"):
        return preview_json(head, named, rows)
    if named in ("csv", "tsv"):
        return preview_delimited(head, named, rows)
    raise Malformed("The file does not hold what its name says.")


def _preview_text(head: Head, rows: int) -> Preview:
    lines = head.text.removesuffix("\n").split("\n", rows + 1) if head.text else []
    if (
        head.is_cut
        and 1 < len(lines) <= rows + 1
        and len(lines[-1]) <= MAX_CELL_LENGTH
        and not head.text.endswith("\n")
    ):
        lines.pop()
    return tabulate("text", ["text"], [[line] for line in lines], rows, head.is_cut)
