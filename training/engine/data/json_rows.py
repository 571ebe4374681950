"""Reads JSON Lines and JSON documents. The content tells which it is, since extensions often lie."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from training.engine.console import UserError
from training.engine.data.files import DataFile
from training.engine.data.lines import read_lines
from training.engine.data.records import Row, choose_columns, same_name, to_row


def read_json(file: DataFile, text_column: str | None, quietly: bool) -> Iterator[Row]:
    columns = None
    for origin, record in json_records(file, text_column, quietly):
        if record is None or record == {}:
            continue
        if isinstance(record, str):
            yield to_row({"text": record}, ["text"], origin)
        elif isinstance(record, dict):
            columns = columns or choose_columns(record, text_column, origin)
            yield to_row(record, columns, origin)
        else:
            raise UserError(f'{origin}: should be an object such as {{"text": "..."}}, or a string.')


def json_records(file: DataFile, text_column: str | None, quietly: bool) -> Iterator[tuple[str, Any]]:
    try:
        yield from _records(file, text_column, quietly)
    except RecursionError:
        raise UserError(f"{file}: its JSON is nested too deeply.") from None


def _records(file: DataFile, text_column: str | None, quietly: bool) -> Iterator[tuple[str, Any]]:
    if _has_a_value_per_line(file):
        for number, line in enumerate(read_lines(file, quietly=quietly), 1):
            if line.strip():
                try:
                    yield f"{file}, line {number}", json.loads(line.rstrip("\n"), strict=False)
                except json.JSONDecodeError as error:
                    raise _not_json(file, number, error) from None
        return
    text = "".join(read_lines(file, quietly=quietly))
    records = (record for value in _values(file, text) for record in _unwrap(value, text_column))
    for number, record in enumerate(records, 1):
        yield f"{file}, record {number}", record


def _has_a_value_per_line(file: DataFile) -> bool:
    opening = list(islice(filter(str.strip, read_lines(file, quietly=True)), 2))
    try:
        return len(opening) == 2 and not isinstance(json.loads(opening[0], strict=False), list)
    except json.JSONDecodeError:
        return False


def _values(file: DataFile, text: str) -> Iterator[Any]:
    """One document, or several indented ones in a row, as jq prints them."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while True:
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            return
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise _not_json(file, error.lineno, error) from None
        yield value


def _unwrap(value: Any, text_column: str | None) -> list[Any]:
    """The records of `[...]`, of `{"text": [...]}` and of `{"data": [{...}]}`."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and "input_ids" not in value:
        for name, inner in value.items():
            if same_name(name, text_column or "text"):
                return inner if isinstance(inner, list) else [value]
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
        if len(lists) == 1 and isinstance(lists[0][0], dict):
            return lists[0]
    return [value]


def _not_json(file: DataFile, line: int, error: json.JSONDecodeError) -> UserError:
    near = error.doc[max(0, error.pos - 15) : error.pos + 15]
    return UserError(f"{file}, line {line}: is not valid JSON near {near!r}: {error.msg}.")
