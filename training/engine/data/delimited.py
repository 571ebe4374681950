"""Reads the text column of a CSV or TSV file. Every cell is text, even `NA` or `007`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from training.engine.console import UserError, say
from training.engine.data.files import DataFile
from training.engine.data.lines import read_lines
from training.engine.data.records import no_such_column, same_name
from training.formats.delimiters import (
    DELIMITERS,
    LINES_SEARCHED_FOR_HEADER,
    NO_DELIMITER,
    are_quotes_text,
    is_spaced,
)

MAX_CELL_LENGTH = 2**26
_PADDING = f'{DELIMITERS}" \n'
_SUM_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    header: list[str]
    header_line: int
    column: int
    delimiter: str
    spaced: bool
    quoted: bool = True


def read_delimited(file: DataFile, text_column: str | None, quietly: bool) -> Iterator[str]:
    csv.field_size_limit(MAX_CELL_LENGTH)
    layout = _find_header(file, text_column)
    if layout is None:
        return
    if layout.header_line > 1 and not quietly:
        say(f"{file}: the header is on line {layout.header_line}; what stands above it is left out.")
    if layout.delimiter == "\t" or (file.format == "tsv" and layout.delimiter == NO_DELIMITER):
        layout = _settle_quoting(file, layout)
    text = ""
    for text in _texts(file, layout, quietly):
        yield text
    if _SUM_LABEL.fullmatch(text) and not quietly:
        say(f"{file}: the last row, {text!r}, is read as text. If it is a spreadsheet's sum, remove it.")


def _find_header(file: DataFile, text_column: str | None) -> _Layout | None:
    """The header is the first line that names the text column; a title may stand above it."""
    opening = islice(read_lines(file, quietly=True), LINES_SEARCHED_FOR_HEADER)
    lines = [(number, line) for number, line in enumerate(opening, 1) if line.strip(_PADDING).strip()]
    del lines[: _lines_of_title([line for _, line in lines], text_column or "text")]
    for number, line in lines:
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = _cells(line, delimiter)
            columns = [index for index, cell in enumerate(cells) if same_name(cell, text_column or "text")]
            if len(columns) > 1:
                raise UserError(f"{file}, line {number}: two columns are named {cells[columns[0]]!r}.")
            if columns:
                above = _cells(dict(lines).get(number - 1, "\n"), delimiter)
                if len(cells) > 1 and sum(bool(cell.strip()) for cell in above) == len(cells):
                    raise UserError(
                        f"{file}, line {number}: has a cell {cells[columns[0]]!r}, but line {number - 1} may "
                        "be the header. Set text_column, or remove what stands above the header."
                    )
                spaced = is_spaced(line, delimiter, len(cells))
                return _Layout(cells, number, columns[0], delimiter if cells[1:] else NO_DELIMITER, spaced)
    if not lines:
        return None
    number, line = lines[0]
    raise no_such_column(_cells(line, max(DELIMITERS, key=line.count)), text_column, f"{file}, line {number}")


def _lines_of_title(lines: list[str], column: str) -> int:
    """A sheet that is named after its text column would pass for a table of that one column."""
    if not lines or not same_name(lines[0].rstrip(_PADDING).lstrip('"'), column):
        return 0
    for index, line in enumerate(lines[1:], 1):
        delimiter = max(DELIMITERS, key=line.count)
        cells = _cells(line, delimiter)
        if len(cells) > 1 and any(same_name(cell, column) for cell in cells):
            # Further down it may be a sentence that lists the word, unless a table follows.
            widths = [len(row) for row in csv.reader(lines[index + 1 :], delimiter=delimiter)]
            if index == 1 or set(widths[:-1] or widths) == {len(cells)}:  # the last may be cut short
                return index
    return 0


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True))


def _settle_quoting(file: DataFile, layout: _Layout) -> _Layout:
    bare = replace(layout, quoted=False)
    rows_if_quoted = _count(file, layout)
    if rows_if_quoted is not None and len(layout.header) == 1:
        return layout
    return bare if are_quotes_text(rows_if_quoted, _count(file, bare)) else layout


def _count(file: DataFile, layout: _Layout) -> int | None:
    try:
        return sum(1 for _ in _texts(file, layout, quietly=True))
    except UserError:
        return None


def _texts(file: DataFile, layout: _Layout, quietly: bool) -> Iterator[str]:
    reader = csv.reader(
        islice(read_lines(file, quietly=quietly), layout.header_line, None),
        delimiter=layout.delimiter,
        skipinitialspace=layout.spaced,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        strict=True,
    )
    width = len(layout.header)
    named_width = max(index for index, name in enumerate(layout.header, 1) if name.strip())
    names, column = _as_names(layout.header), layout.column
    line = layout.header_line + 1
    try:
        for cells in reader:
            # Joined exports repeat their header; in a single column that may as well be the word itself.
            if width > 1 and sorted(row := _as_names(cells)) == sorted(names):
                column = row.index(names[layout.column])
            elif "".join(cells).strip():
                if len(cells) < max(named_width, column + 1) or "".join(cells[width:]).strip():
                    raise UserError(
                        f"{file}, line {line}: the header has {width} cells and this row {len(cells)}. "
                        f"Text with {layout.delimiter!r} or a line break in it needs double quotes."
                    )
                yield cells[column]
            line = layout.header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file}, line {line}: a quoted cell is not closed properly ({error}). "
            'Inside quotes, write a quote as "".'
        ) from None


def _as_names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]
