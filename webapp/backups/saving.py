"""Back a home up while the server and its jobs go on. The database is copied first, then what it names."""

import shutil
import time
from pathlib import Path

from django.conf import settings

from jobs import home
from jobs.secrets import keys, vault
from jobs.storage.backup_lock import holding_off_removals
from runyard.errors import DiskFull, RunyardError
from webapp.backups import stored_folders, tar
from webapp.backups.folder import BackupFolder, require_empty
from webapp.server import bootstrap, database_copy, upgrading

_SPOOLS = ("*/attempt-*/replica-*", "*/attempt-*/engine/replica-*")
_RUNNING_JOBS_TEMP = [f"{spool}/{name}" for spool in _SPOOLS for name in ("scratch", ".exit.json")]
# Versions share files with each other, and nothing is removed from them meanwhile.
_UNCHANGING = ("datasets", "models")


def save(target: Path) -> list[str]:
    """Returns a line for each path that is not in it whole."""
    here, backup = home.current(), BackupFolder(target)
    here.check()
    bootstrap.check_database_kind()
    if not here.secret_key.exists():
        raise RunyardError(f"{here.keys} holds no keys. Set RUNYARD_KEYS as the server has it.")
    if target.is_relative_to(here.root) or target.is_relative_to(here.keys.resolve()):
        raise RunyardError(f"{target} lies in what is to be backed up. Name a folder elsewhere.")
    bootstrap.check_database_belongs()
    is_up_to_date = not upgrading.backlog().migrations
    require_empty(target, "Name a new one.")
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    try:
        with holding_off_removals():
            began = time.time()
            _save_database_and_keys(backup)
            gaps = _save_files(backup)
            if is_up_to_date:
                gaps += [f"{folder} is missing, or is a link" for folder in stored_folders.absent()]
                gaps += _missing_key()
        backup.seal(began)
    except BaseException:
        backup.clear()
        raise
    return gaps


def _save_files(backup: BackupFolder) -> list[str]:
    root, gaps = home.current().root, []
    backup.files.mkdir()
    for name in _names_to_pack():
        if not (root / name).exists():
            raise RunyardError(f"{root / name} leads nowhere. Is its disk mounted?")
        gaps += tar.pack(
            root / name,
            backup.files / f"{name}.tar",
            left_out=[home.LOST_AND_FOUND, *(_RUNNING_JOBS_TEMP if name == "jobs" else ())],
            changing=name not in _UNCHANGING,
            reserve=_reserve(backup),
        )
    return gaps


def _reserve(backup: BackupFolder) -> int:
    shares_disk = backup.root.stat().st_dev == home.current().root.stat().st_dev
    return settings.RUNYARD_DISK_RESERVE if shares_disk else 0


def _missing_key() -> list[str]:
    try:
        vault.checked_keys()
    except keys.KeyUnavailable as error:
        return [f"No secret can be read from it. {error}"]
    return []


def _save_database_and_keys(backup: BackupFolder) -> None:
    here, before = home.current(), keys.read()
    if (reserve := _reserve(backup)) and shutil.disk_usage(backup.root).free - database_copy.size() < reserve:
        raise DiskFull(f"The disk of {backup.root} has too little room.")
    database_copy.save(backup.database(database_copy.kind()))
    backup.keys.mkdir(mode=0o700)
    for path in (here.secret_key, here.admin_token):
        if path.exists():
            home.write_private(backup.keys / path.name, path.read_text().strip())
    # A rotation may have come between, and the copy needs the key from before or after it.
    if held := dict.fromkeys([*keys.read(), *before]):
        home.write_private(backup.keys / here.encryption_keys.name, "\n".join(held))


def _names_to_pack() -> list[str]:
    here = home.current()
    saved_apart = (here.secret_key, here.encryption_keys, here.admin_token, here.database_copies)
    made_again = (here.temp, here.partials, here.caches, here.mirrors, here.environment_stores, here.ballast)
    left_out = {path.name for path in (*saved_apart, *made_again, here.url, here.uses_postgresql)}
    return [
        path.name
        for path in sorted(here.root.iterdir())
        if path.name not in {*left_out, home.LOST_AND_FOUND}
        and path.suffix != ".lock"
        and not path.name.startswith((here.database.name, "."))
    ]
