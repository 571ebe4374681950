"""Previews JSON Lines and JSON documents. The content tells which it is, since extensions often lie."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from jobs.storage.previews.head import ROW_TOO_LONG, Head
from jobs.storage.previews.table import MAX_CELL_LENGTH, MAX_COLUMNS, Malformed, Preview, displayed, tabulate

# Numbers are kept as the bytes they were written with: a float would turn 1e-4 into 0.0001.
_DECODER = json.JSONDecoder(
    parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode, strict=False
)
_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_MAX_TOKEN_LENGTH = len(r"\ud83d\ude00")


class _CutShort(Exception):
    """The value goes on beyond the head."""


def preview_json(head: Head, named: str, wanted: int) -> Preview:
    try:
        return _preview(head, named, wanted)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise Malformed(
            f"Line {error.lineno} is not valid JSON ({cause}), so the file is shown as text."
        ) from None
    except RecursionError:
        raise Malformed("The JSON is nested too deeply, so the file is shown as text.") from None


def _preview(head: Head, named: str, wanted: int) -> Preview:
    values: list[Any] = []
    start = position = _skip(_SPACE, head, 0)
    with suppress(_CutShort):
        while position < len(head.text) and len(values) < wanted + 2:
            value, position = _value_at(head, position)
            values.append(value)
            position = _skip(_SPACE, head, position)
    if not values:
        return _preview_start_of_document(head, start, wanted)
    if len(values) > 1 or head.is_cut or (named == "jsonl" and isinstance(values[0], dict)):
        return _table("jsonl", values, wanted, head.is_cut)
    return _preview_document(values[0], wanted)


def _preview_document(document: Any, wanted: int) -> Preview:
    if isinstance(document, list):
        return _table("json", document, wanted, total_rows=len(document))
    if not isinstance(document, dict):
        return _table("json", [document], wanted)
    if lists := [name for name, inner in document.items() if _is_records(inner)]:
        name = max(lists, key=lambda name: len(document[name]))
        return _table("json", document[name], wanted, total_rows=len(document[name]), under=name)
    lengths = {len(inner) if isinstance(inner, list) else 0 for inner in document.values()}
    if len(lengths) == 1 and (length := lengths.pop()):
        rows = islice(zip(*document.values(), strict=True), wanted + 1)
        return _table("json", [dict(zip(document, row, strict=True)) for row in rows], wanted, False, length)
    return _pairs(list(islice(document.items(), wanted + 1)), wanted, False, len(document))


def _preview_start_of_document(head: Head, start: int, wanted: int) -> Preview:
    """A document larger than the head: the rows are those of the list that makes it so."""
    if head.text[start] == "[" and (items := _items(head, start, wanted + 1)[0]):
        return _table("json", items, wanted, is_cut=True)
    if head.text[start] == "{":
        parts, position = _items(head, start, 2 * (wanted + MAX_COLUMNS))
        if len(parts) % 2 and head.text.startswith("[", position):
            if items := _items(head, position, wanted + 1)[0]:
                return _table("json", items, wanted, is_cut=True, under=parts[-1])
        elif len(parts) > 1:
            return _pairs(list(zip(parts[::2], parts[1::2], strict=False)), wanted, is_cut=True)
    raise Malformed(ROW_TOO_LONG)


def _items(head: Head, start: int, most: int) -> tuple[list[Any], int]:
    """A list's first whole items, or an object's keys and values in turn, and where the next one starts.

    The decoder has been through this text, so the punctuation is known to be right.
    """
    items: list[Any] = []
    position = _skip(_PUNCTUATION, head, start + 1)
    with suppress(_CutShort):
        while len(items) < most and not head.text.startswith(("]", "}"), position):
            item, position = _value_at(head, position)
            items.append(item)
            position = _skip(_PUNCTUATION, head, position)
    return items, position


def _value_at(head: Head, position: int) -> tuple[Any, int]:
    near_the_end = len(head.text) - _MAX_TOKEN_LENGTH
    try:
        value, end = _DECODER.raw_decode(head.text, position)
    except json.JSONDecodeError as error:
        if head.is_cut and (error.pos >= near_the_end or error.msg.startswith("Unterminated string")):
            raise _CutShort from None
        raise
    if head.is_cut and end >= near_the_end and isinstance(value, bytes):
        raise _CutShort
    return value, end


def _skip(pattern: re.Pattern[str], head: Head, position: int) -> int:
    match = pattern.match(head.text, position)
    return match.end() if match else position


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _table(
    format: str,
    values: list[Any],
    wanted: int,
    is_cut: bool = False,
    total_rows: int | None = None,
    under: str | None = None,
) -> Preview:
    records = [value if isinstance(value, dict) else {"value": value} for value in values[: wanted + 1]]
    columns = list({name: None for record in records[: wanted or 1] for name in record})
    rows = [[_cell(record.get(name, "")) for name in columns[:MAX_COLUMNS]] for record in records]
    note = "" if under is None else f'The rows are those of "{displayed(under, 60)}".'
    return tabulate(format, columns, rows, wanted, is_cut, total_rows, note)


def _pairs(pairs: list[tuple[str, Any]], wanted: int, is_cut: bool, total_rows: int | None = None) -> Preview:
    rows = [[key, _cell(value)] for key, value in pairs]
    return tabulate("json", ["key", "value"], rows, wanted, is_cut, total_rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    text = ""
    for piece in _written(value):
        text += piece
        if len(text) > MAX_CELL_LENGTH:
            break
    return text


def _written(value: Any) -> Iterator[str]:
    if isinstance(value, bytes):
        yield value.decode()
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _written(item)
        yield "]"
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{json.dumps(key, ensure_ascii=False)}: "
            yield from _written(item)
        yield "}"
    else:
        yield json.dumps(value, ensure_ascii=False)
