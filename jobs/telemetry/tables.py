"""The statements that run for every batch and every chart. Through the ORM they take ten times as long."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Model

from jobs.telemetry.columns import Blob
from jobs.telemetry.models import Chunk, Summary
from jobs.telemetry.sketches import Block

_CHUNKS, _SUMMARIES = Chunk._meta.db_table, Summary._meta.db_table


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
    _run(f"DELETE FROM {_CHUNKS} WHERE series_id = %s AND start >= %s", [(series_id, start)])


def insert(model: type[Model], fields: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    places = ", ".join(["%s"] * len(fields))
    _run(f"INSERT INTO {model._meta.db_table} ({', '.join(fields)}) VALUES ({places})", rows)


def update(model: type[Model], fields: Sequence[str], instances: Sequence[Model]) -> None:
    """Of fields that hold plain numbers or text."""
    changes = ", ".join(f'"{field}" = %s' for field in fields)
    rows = [[*(getattr(instance, field) for field in fields), instance.pk] for instance in instances]
    _run(f"UPDATE {model._meta.db_table} SET {changes} WHERE id = %s", rows)


def _rows(query: str, *values: int) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.fetchall()


def _run(statement: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(statement, rows)
