"""Previews CSV and TSV. Every cell stays as it was written, even `NA` or `007`."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from jobs.storage.previews.head import HEAD_SIZE, ROW_TOO_LONG, Head
from jobs.storage.previews.table import MAX_COLUMNS, Malformed, Preview, displayed, sentences, tabulate
from training.formats.delimiters import (
    DELIMITERS,
    LINES_SEARCHED_FOR_HEADER,
    NO_DELIMITER,
    are_quotes_text,
    is_spaced,
)

ROWS_SAMPLED = 200
ROWS_SEARCHED_FOR_STRAY_QUOTES = 20_000
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?\n')
_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    spaced: bool = False
    quoted: bool = True
    strict: bool = True


def preview_delimited(head: Head, named: str, wanted: int) -> Preview:
    csv.field_size_limit(max(csv.field_size_limit(), HEAD_SIZE))
    if hint := _EXCEL_HINT.match(head.text):
        head = replace(head, text=head.text[hint.end() :])
    layout = _find_layout(head, hint[1] if hint else _find_delimiter(head, named), named)
    sample = _sample(head, layout)
    titles = _count_titles(sample)
    has_header = _has_header(sample[titles:])
    records = list(islice(_records(head, layout), titles, titles + has_header + wanted + 1))
    if head.is_cut and len(records) <= has_header:
        raise Malformed(ROW_TOO_LONG)

    header, rows = (records[0], records[1:]) if has_header and records else ([], records)
    width = max([len(header), *(_filled_width(row) if header else len(row) for row in rows)])
    columns = header + [str(number) for number in range(len(header) + 1, width + 1)]
    notes = []
    if titles:
        notes.append(f'What stands above the header is left out: "{displayed(sample[0][0], 60)}".')
    if not has_header:
        notes.append("The first row looks like data, so the columns are numbered.")
    elif len(columns) == 1 and not titles:
        notes.append("With one column, the first row is taken for its name, even if it is a title.")
    elif any(
        not _filled_width(header) <= len(row) or _filled_width(row) > _filled_width(header) for row in rows
    ):
        notes.append("Some rows have more or fewer cells than the header.")
    format = {"\t": "tsv", NO_DELIMITER: named}.get(layout.delimiter, "csv")
    return tabulate(format, columns, rows, wanted, head.is_cut, note=sentences(*notes))


def _records(head: Head, layout: _Layout) -> Iterator[list[str]]:
    """Those that are whole and not blank."""
    lines = io.StringIO(head.text[: head.text.rfind("\n") + 1] if head.is_cut else head.text)
    reader = csv.reader(
        lines,
        delimiter=layout.delimiter,
        skipinitialspace=layout.spaced,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        strict=layout.strict,
    )
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield cells
            line = reader.line_num + 1
    except csv.Error:
        if not head.is_cut or lines.read(1):
            raise Malformed(
                f"A quoted cell on line {line} is not closed properly, so the file is shown as text."
            ) from None


def _sample(head: Head, layout: _Layout) -> list[list[str]]:
    return list(islice(_records(head, replace(layout, strict=False)), ROWS_SAMPLED))


def _find_delimiter(head: Head, named: str) -> str:
    """The one that cuts the most rows into equally many cells. Names often lie, so they only break ties."""
    scores = {}
    for delimiter in DELIMITERS:
        widths = [len(row) for row in _sample(head, _Layout(delimiter, spaced=True))]
        width, count = _commonest([width for width in widths if width > 1])
        if not count:
            continue
        # A first row of one cell is a title if a regular table follows, else the only column's name.
        below = len(widths) - widths.index(width)
        if widths[0] > 1 or count >= max(2, 0.9 * below):
            regularity = count / below + count / len(widths)
            # Commas also stand in names and numbers, so they lose a tie.
            is_named = (named, delimiter) == ("tsv", "\t")
            scores[delimiter] = (regularity, widths[0] > 1, width, is_named, delimiter != ",")
    return max(scores, key=lambda delimiter: scores[delimiter], default=NO_DELIMITER)


def _find_layout(head: Head, delimiter: str, named: str) -> _Layout:
    layout = _Layout(delimiter)
    sample = _sample(head, replace(layout, quoted=False))
    if not sample:
        return layout
    header = sample[_count_titles(sample)]
    layout = replace(layout, spaced=is_spaced(delimiter.join(header), delimiter, len(header)))
    if delimiter != "\t" and (named, delimiter) != ("tsv", NO_DELIMITER):
        return layout
    if all(len(name) > 1 and name[0] == name[-1] == '"' for name in header):
        return layout
    bare = replace(layout, quoted=False)
    rows_if_quoted = _count_rows(head, layout, len(header))
    if rows_if_quoted is not None and len(header) == 1:
        return layout
    rows_if_bare = _count_rows(head, bare, len(header))
    return bare if are_quotes_text(rows_if_quoted, rows_if_bare) else layout


def _count_rows(head: Head, layout: _Layout, width: int) -> int | None:
    with suppress(Malformed):
        records = islice(_records(head, layout), ROWS_SEARCHED_FOR_STRAY_QUOTES)
        return sum(len(cells) == width for cells in records)
    return None


def _count_titles(sample: list[list[str]]) -> int:
    """How many rows stand above the header: those that stop far short of the table's width."""
    width, _ = _commonest([_filled_width(row) for row in sample])
    for index, row in enumerate(sample[:LINES_SEARCHED_FOR_HEADER]):
        is_comment = row[0].startswith("# ") and _filled_width(row) != width
        has_gaps = sum(bool(cell.strip()) for cell in row) < width
        is_over_header = has_gaps and _names_numbers(sample[index + 1 :], width)
        if _filled_width(row) > width / 2 and not (is_comment or is_over_header):
            return index
    return 0


def _names_numbers(rows: list[list[str]], width: int) -> bool:
    """Whether the first row has a word for every column, and one of those holds only numbers."""
    if len(rows) < 3 or _filled_width(rows[0]) != width or any(map(_NUMBER.fullmatch, rows[0])):
        return False
    return any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows[1:], strict=False))


def _has_header(sample: list[list[str]]) -> bool:
    """A first row is data if it has numbers in just the columns where the other rows do."""
    if len(sample) < 2:
        return True
    first, *others = (row[:MAX_COLUMNS] for row in sample)
    numbered = [index for index, cell in enumerate(first) if _NUMBER.fullmatch(cell)]
    for index, name in enumerate(first):
        cells = [row[index] for row in others if index < len(row) and row[index].strip()]
        if name.strip() and cells and all(map(_NUMBER.fullmatch, cells)) != (index in numbered):
            return True
    # Years, and the 0, 1, 2 of pandas, are names.
    values = [float(first[index].replace(",", ".")) for index in numbered]
    return not values or (len(values) > 1 and all(b - a == 1 for a, b in pairwise(values)))


def _filled_width(row: list[str]) -> int:
    return next((len(row) - index for index, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _commonest(widths: list[int]) -> tuple[int, int]:
    """A width and how often it occurs."""
    return Counter(widths).most_common(1)[0] if widths else (0, 0)
