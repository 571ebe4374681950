"""What a preview is, and how cells are made fit to show."""

from dataclasses import dataclass, field

MAX_COLUMNS = 100
MAX_CELL_LENGTH = 500
# Control characters would act on a terminal, and halves of surrogate pairs cannot be encoded.
_VISIBLE = {
    **{code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"},
    **dict.fromkeys([*range(0x7F, 0xA0), *range(0xD800, 0xE000)], 0xFFFD),
}


@dataclass(frozen=True)
class Preview:
    format: str  # "csv", "tsv", "jsonl", "json", "parquet", "arrow", "text" or "binary"
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)  # each has a cell for every column
    more: bool = False
    total_rows: int | None = None
    note: str = ""


class Malformed(Exception):
    """The file cannot be shown as a table. The message becomes the preview's note."""


def tabulate(
    format: str,
    columns: list[str],
    rows: list[list[str]],
    wanted: int,
    is_cut: bool,
    total_rows: int | None = None,
    note: str = "",
) -> Preview:
    """`rows` holds at least one more than wanted, if there is one. `is_cut`: the file goes on after them."""
    if len(columns) > MAX_COLUMNS:
        note = sentences(note, f"Only the first {MAX_COLUMNS} of {len(columns):,} columns are shown.")
        columns = columns[:MAX_COLUMNS]
    if is_cut and len(rows) < wanted and format != "text":
        note = sentences(note, "The rows are long, so fewer are shown.")
    more = is_cut or len(rows) > wanted
    width = len(columns)
    return Preview(
        format,
        [displayed(name) for name in columns],
        [[displayed(cell) for cell in row[:width]] + [""] * (width - len(row)) for row in rows[:wanted]],
        more,
        total_rows if more else len(rows),
        note,
    )


def displayed(text: str, longest: int = MAX_CELL_LENGTH) -> str:
    ending = "…" if len(text) > longest else ""
    return text[:longest].replace("\r\n", "\n").translate(_VISIBLE) + ending


def sentences(*notes: str) -> str:
    return " ".join(filter(None, notes))
