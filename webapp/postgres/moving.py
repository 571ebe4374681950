"""Copy a home's SQLite database into PostgreSQL."""

import os
import subprocess
import sys
from itertools import islice
from typing import Any

from django.apps import apps
from django.db import DataError, connection, connections, transaction
from django.db.models import Model
from django.utils import timezone

from jobs import home
from jobs.accounts.models import User
from jobs.compute.models import Node
from runyard.errors import RunyardError

_SOURCE = "sqlite"
_BATCH_ROWS = 500


def move() -> int:
    """Returns the number of rows. PostgreSQL gets all of them or none, and the SQLite file is kept."""
    here = home.current()
    _upgrade_sqlite()
    given = {"ENGINE": "django.db.backends.sqlite3", "NAME": here.database}
    connections.settings[_SOURCE] = connections.configure_settings({"default": given})["default"]
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    _check_nothing_is_left_out(models)
    with transaction.atomic(), connection.cursor() as cursor:
        if User.objects.exists():
            raise RunyardError("That PostgreSQL database is in use by a Runyard server. Give an empty one.")
        cursor.execute(f"TRUNCATE {', '.join(_quoted(model._meta.db_table) for model in models)} CASCADE")
        rows = sum(_copy(model, cursor) for model in models)
        # From now on it is offline unless `up` runs on it.
        Node.objects.filter(built_in=True).update(heard_at=timezone.now())
    with connections[_SOURCE].cursor() as source:
        source.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connections[_SOURCE].close()
    here.uses_postgresql.touch()
    here.database.rename(here.moved_database)
    return rows


def _upgrade_sqlite() -> None:
    """In a process of its own, since migrations that change data use the default database."""
    variables = {name: value for name, value in os.environ.items() if name != "RUNYARD_DATABASE_URL"}
    upgrade = "import django; django.setup(); from webapp.server.upgrading import migrate; migrate()"
    command = [sys.executable, "-c", upgrade]
    if subprocess.run(command, env=variables).returncode:
        raise RunyardError("The SQLite database could not be brought up to date. Nothing was moved.")


def _check_nothing_is_left_out(models: list[type[Model]]) -> None:
    known = {"django_migrations", *(model._meta.db_table for model in models)}
    with connections[_SOURCE].cursor() as source:
        for table in set(connections[_SOURCE].introspection.table_names()) - known:
            if source.execute(f"SELECT 1 FROM {_quoted(table)} LIMIT 1").fetchone():
                raise RunyardError(
                    f"{table} would be left behind. Set the server's RUNYARD_OIDC_* variables here too."
                )


def _copy(model: type[Model], cursor: Any) -> int:
    """Past the ORM, which would stamp `auto_now` fields anew."""
    table, fields = model._meta.db_table, list(model._meta.local_concrete_fields)
    if table not in connections[_SOURCE].introspection.table_names():
        return 0
    columns = ", ".join(_quoted(field.column or "") for field in fields)
    statement = f"INSERT INTO {_quoted(table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    rows = (
        model._base_manager.using(_SOURCE)
        .order_by("pk")
        .values_list(*(f.attname for f in fields))
        .iterator(_BATCH_ROWS)
    )
    count = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        values = [
            [field.get_db_prep_save(value, connection) for field, value in zip(fields, row, strict=True)]
            for row in batch
        ]
        try:
            cursor.executemany(statement, values)
        except DataError as error:
            raise RunyardError(
                f"PostgreSQL refuses a row of {table}, so nothing was moved: {error}"
            ) from None
        count += len(batch)
    # Ids name folders and links, so those of deleted rows must not come round again.
    with connections[_SOURCE].cursor() as source:
        if last := source.execute(
            "SELECT seq FROM sqlite_sequence WHERE name = %s AND seq > 0", [table]
        ).fetchone():
            cursor.execute(
                "SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, model._meta.pk.column, last[0]]
            )
    return count


def _quoted(name: str) -> str:
    return connection.ops.quote_name(name)
