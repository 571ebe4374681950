"""Make a new home from a backup. Nothing that exists is overwritten."""

from pathlib import Path

from django.db import connection

from jobs import home
from jobs.executors import mirror
from jobs.runs.models import Replica
from jobs.telemetry.models import Feed
from runyard.errors import RunyardError
from training.supervisor.spool import ExitRecord, Spool
from webapp.backups import tar
from webapp.backups.folder import BackupFolder, Manifest, require_empty
from webapp.server import database_copy, upgrading

_INTERRUPTED = "The server was restored from a backup that was made while the job ran."


def restore(source: Path) -> tuple[Manifest, set[int]]:
    """Also returns the ids of the jobs that were running when the backup was made."""
    here, backup = home.current(), BackupFolder(source)
    require_empty(here.root, "Restore into a new home, named with --home.")
    manifest = backup.verified()
    _check_database(manifest)
    for key in backup.keys.iterdir():
        if (taken := here.keys / key.name).exists() and taken.read_bytes() != key.read_bytes():
            raise RunyardError(f"{taken} would be overwritten. Name an empty folder in RUNYARD_KEYS.")

    here.root.mkdir(parents=True, exist_ok=True)
    here.root.chmod(0o700)
    here.restoring.touch()
    for archive in backup.files.glob("*.tar"):
        tar.unpack(archive, here.root)
    here.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    for key in backup.keys.iterdir():
        home.write_private(here.keys / key.name, key.read_text().strip())
    database_copy.load(backup.database(manifest.database))
    if manifest.database == "postgresql":
        here.uses_postgresql.touch()
    upgrading.migrate(copy_first=False)
    interrupted = [each for each in Replica.objects.live() if not _ended_whole(each, manifest.time)]
    for replica in interrupted:
        _end_as_lost(replica.spool, max(manifest.time, replica.attempt.created_at.timestamp()))
    here.restoring.unlink()
    return manifest, {replica.job.pk for replica in interrupted}


def _check_database(manifest: Manifest) -> None:
    if manifest.database != database_copy.kind():
        raise RunyardError(
            "The backup is of PostgreSQL. Set RUNYARD_DATABASE_URL to an empty database."
            if manifest.database == "postgresql"
            else "The backup is of SQLite. Restore without RUNYARD_DATABASE_URL; `movetopostgres` can follow."
        )
    if manifest.database == "postgresql":
        upgrading.connect()
        if connection.introspection.table_names():
            raise RunyardError("That PostgreSQL database has tables. Give an empty one.")


def _ended_whole(replica: Replica, time: float) -> bool:
    """It had ended unnoticed, as under a stopped server, and none of its events has been let go of."""
    record = replica.spool.read_exit()
    if record is None or record.time > time or not replica.spool.events.exists():
        return False
    stored = Feed.objects.filter(replica=replica).values_list("offset", flat=True).first() or 0
    with replica.spool.events.open("rb") as events:
        events.seek(stored)
        return not any(b"\0" in block for block in iter(lambda: events.read(1 << 20), b""))


def _end_as_lost(spool: Spool, time: float) -> None:
    """With its record in place, nobody looks for its processes, which may be the old home's and alive."""
    for later in (spool.events, spool.exit):
        later.unlink(missing_ok=True)
    mirror.end(spool, ExitRecord("lost", None, time, _INTERRUPTED), fence=True)
