"""Bring the database to this release, after copying it. One that a newer release has used is refused."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from packaging.version import Version

from jobs import home
from jobs.secrets import keys
from runyard import __version__
from runyard.errors import RunyardError
from webapp.server import database_copy

KEPT_COPIES = 3
# Releases are noted among the applied migrations under this name, so an older copy forgets the later ones.
_RELEASES = "runyard"
# Their migrations come and go with the version of a library, or with single sign-on.
_LIBRARY_APPS = {"admin", "auth", "contenttypes", "sessions", "account", "socialaccount"}


@dataclass(frozen=True)
class Backlog:
    applied: int
    migrations: int
    # The newest that has used the database.
    release: str | None

    @property
    def is_new_release(self) -> bool:
        return self.release != __version__


def backlog() -> Backlog:
    """Only reads. Raises for a database that is ahead of this release."""
    if settings.RUNYARD_DATABASE_URL:
        connect()
    executor = MigrationExecutor(connection)
    applied = set(executor.recorder.applied_migrations())
    releases = {name for app, name in applied if app == _RELEASES}
    newest = max(releases, key=Version) if releases else None
    refuse_newer(newest or __version__, "The database was last used by")
    unknown = applied - set(executor.loader.disk_migrations or ())
    if ours := sorted(f"{app}.{name}" for app, name in unknown if app not in {*_LIBRARY_APPS, _RELEASES}):
        raise RunyardError(f"The database has {ours[0]}, a change from a newer release. Upgrade Runyard.")
    plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    return Backlog(len(applied), len(plan), newest)


def refuse_newer(release: str, what: str) -> None:
    if Version(release) > Version(__version__):
        raise RunyardError(f"{what} Runyard {release}, and this is {__version__}. Upgrade Runyard.")


def migrate(*, copy_first: bool = True) -> None:
    with _one_at_a_time():
        due = backlog()
        if not (due.migrations or due.is_new_release):
            return
        if due.applied and copy_first and settings.RUNYARD_UPGRADE_BACKUP:
            folder = _copy_before_failed_try(due) or _copy_database(due)
            print(f"Upgrading the database. Its former state is in {folder}", flush=True)
        if due.migrations:  # `migrate` is slow even with nothing to do
            call_command("migrate", verbosity=0, interactive=False)
        if due.is_new_release:
            MigrationExecutor(connection).recorder.record_applied(_RELEASES, __version__)
        copies = sorted(
            home.current().database_copies.glob("before-*"), key=lambda each: each.stat().st_mtime
        )
        for copy in copies[:-KEPT_COPIES]:
            shutil.rmtree(copy)


def _folder_for(due: Backlog, applied: int) -> Path:
    return home.current().database_copies / f"before-{__version__}-from-{due.release or 'none'}-at-{applied}"


def _copy_before_failed_try(due: Backlog) -> Path | None:
    """A half-migrated database is worth no copy, since the former release would refuse it."""
    earlier = (_folder_for(due, applied) for applied in range(due.applied if due.is_new_release else 0))
    return next((folder for folder in earlier if any(folder.glob("runyard.*"))), None)


def _copy_database(due: Backlog) -> Path:
    here, folder = home.current(), _folder_for(due, due.applied)
    try:
        here.database_copies.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        database_copy.save(folder / f"runyard{database_copy.SUFFIXES[database_copy.kind()]}")
        if here.encryption_keys.exists():  # a later rotation drops the key that this copy needs
            home.write_private(folder / here.encryption_keys.name, "\n".join(keys.read()))
    except (OSError, RunyardError) as error:
        raise RunyardError(
            f"The database is not upgraded, since it could not be backed up first. {error} "
            "If you have a backup of your own, set RUNYARD_UPGRADE_BACKUP=off."
        ) from None
    return folder


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if not settings.RUNYARD_DATABASE_URL:
        yield
        return
    from webapp.postgres.base import START_LOCK  # SQLite homes need not load the driver

    connect()
    try:
        connection.cursor().execute("SELECT pg_advisory_lock(%s)", [START_LOCK])
        yield
    finally:
        connection.close()


def connect() -> None:
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise RunyardError(f"PostgreSQL cannot be reached: {str(error).partition(chr(10))[0]}") from None
