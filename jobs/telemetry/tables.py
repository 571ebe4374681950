"""The statements that run for every batch and every chart. Through the ORM they take ten times as long.

Many rows go in one statement. `executemany` gives up the interpreter for each row, and on a busy server
waits as often to get it back.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from django.db import connection
from django.db.models import Model

from jobs.telemetry.columns import Blob
from jobs.telemetry.models import Chunk, Summary
from jobs.telemetry.sketches import Block

_CHUNKS, _SUMMARIES = Chunk._meta.db_table, Summary._meta.db_table
_MAX_VALUES = 999  # in a statement, before SQLite 3.32


def chunks(series_id: int, start: int, end: int) -> list[Blob]:
    query = f"SELECT data FROM {_CHUNKS} WHERE series_id = %s AND start >= %s AND start < %s ORDER BY start"
    return [data for (data,) in _rows(query, series_id, start, end)]


def blocks(series_id: int, level: int, start: int, end: int) -> list[Block]:
    query = (
        f"SELECT {', '.join(Block._fields)} FROM {_SUMMARIES} "
        "WHERE series_id = %s AND level = %s AND start >= %s AND start < %s ORDER BY start"
    )
    return [Block(*row) for row in _rows(query, series_id, level, start, end)]


def delete_chunks(series_id: int, start: int) -> None:
    _run(f"DELETE FROM {_CHUNKS} WHERE series_id = %s AND start >= %s", [series_id, start])


def insert(model: type[Model], fields: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    for places, values in _grouped(rows):
        _run(f"INSERT INTO {model._meta.db_table} ({', '.join(fields)}) VALUES {places}", values)


def update(model: type[Model], fields: Sequence[str], instances: Sequence[Model]) -> None:
    """Of fields that hold plain numbers or text."""
    table, names = model._meta.db_table, ", ".join(f'"{field}"' for field in fields)
    rows = list(map(attrgetter("id", *fields), instances))
    for places, values in _grouped(rows):
        statement = (
            _update_from(model, fields, places)
            if connection.vendor == "postgresql"
            else (
                f"WITH given (id, {names}) AS (VALUES {places}) UPDATE {table} "
                f"SET ({names}) = (SELECT {names} FROM given WHERE given.id = {table}.id) "
                "WHERE id IN (SELECT id FROM given)"
            )
        )
        _run(statement, values)


def _update_from(model: type[Model], fields: Sequence[str], places: str) -> str:
    """The casts are for a column of nothing but nulls, which PostgreSQL would take for text."""
    table, names = model._meta.db_table, ", ".join(f'"{field}"' for field in fields)
    kinds = {field.name: field.db_type(connection) for field in model._meta.fields}
    changes = ", ".join(f'"{field}" = given."{field}"::{kinds[field]}' for field in fields)
    given = f"(VALUES {places}) AS given (id, {names})"
    return f"UPDATE {table} SET {changes} FROM {given} WHERE given.id = {table}.id"


def _grouped(rows: Sequence[Sequence[Any]]) -> Iterator[tuple[str, list[Any]]]:
    width = len(rows[0]) if rows else 1
    for start in range(0, len(rows), _MAX_VALUES // width):
        some = rows[start : start + _MAX_VALUES // width]
        yield (
            ", ".join([f"({', '.join(['%s'] * width)})"] * len(some)),
            [value for row in some for value in row],
        )


def _rows(query: str, *values: int) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.fetchall()


def _run(statement: str, values: list[Any]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
