"""Copy the database as it is at one moment, while others go on writing, and put a copy back."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection

from jobs import home
from runyard.errors import RunyardError

SUFFIXES = {"sqlite": ".sqlite3", "postgresql": ".pgdump"}


def kind() -> str:
    return "postgresql" if settings.RUNYARD_DATABASE_URL else "sqlite"


def size() -> int:
    """A copy takes no more than this."""
    if kind() == "sqlite":
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    else:
        query = "SELECT pg_database_size(current_database())"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]


def save(path: Path) -> None:
    """Whole or not at all, and only for this user to read."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        if kind() == "postgresql":
            _run("pg_dump", "--format=custom", f"--file={draft}")
        else:
            source = sqlite3.connect(home.current().database, timeout=60)
            with closing(source), closing(sqlite3.connect(draft)) as copy:
                source.backup(copy)
                copy.execute("PRAGMA journal_mode=DELETE")  # one file, which also opens on a read-only disk
        draft.replace(path)
    except (OSError, sqlite3.Error) as error:
        raise RunyardError(f"The database could not be copied to {path}: {error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> None:
    """Into a database that is empty, or not there yet."""
    if kind() == "postgresql":
        _run("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(path))
    else:
        shutil.copyfile(path, home.current().database)


def _run(program: str, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo  # SQLite homes need not load the driver

    if not shutil.which(program):
        raise RunyardError(f"{program} is missing. Install PostgreSQL's client, as new as its server.")
    given = connection.get_connection_params()
    address = {name: value for name, value in given.items() if isinstance(value, str | int)}
    # Other users of the machine can read a command's arguments.
    password = {"PGPASSWORD": str(address.pop("password"))} if "password" in address else {}
    command = [program, "--no-password", f"--dbname={make_conninfo('', **address)}", *arguments]
    done = subprocess.run(command, env=os.environ | password, capture_output=True, text=True)
    if done.returncode:
        raise RunyardError(f"{program} failed: {done.stderr.strip()}")
