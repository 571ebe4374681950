"""A backup is a folder. It is whole once it has its manifest.

backup.json   The `Manifest`.
database.*    A SQLite file, or pg_dump's custom format.
keys/         The files that sign sessions and decrypt secrets, and `admin.token`.
files/        A tar of each other entry of the home, less what can be made again.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from jobs.home import is_empty_folder, write_private
from runyard import __version__
from runyard.errors import RunyardError
from webapp.server import database_copy, upgrading

BACKUP_FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    release: str
    # Just before the database was copied.
    time: float
    database: str
    # By path inside the backup.
    sha256: dict[str, str]
    format: int = BACKUP_FORMAT


class BackupFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.keys = root / "keys"
        self.files = root / "files"
        self._manifest = root / "backup.json"

    def database(self, kind: str) -> Path:
        return self.root / f"database{database_copy.SUFFIXES[kind]}"

    def parts(self) -> list[Path]:
        return [*self.root.glob("database.*"), *self.keys.glob("*"), *self.files.glob("*")]

    def clear(self) -> None:
        for path in self.parts():
            path.unlink()
        for folder in filter(Path.exists, (self.keys, self.files)):
            folder.rmdir()

    def seal(self, time: float) -> None:
        sums = {str(path.relative_to(self.root)): _sha256(path, flush=True) for path in self.parts()}
        manifest = Manifest(__version__, time, database_copy.kind(), sums)
        write_private(self._manifest, json.dumps(asdict(manifest), indent=2))

    def verified(self) -> Manifest:
        try:
            fields = json.loads(self._manifest.read_bytes())
            if fields["format"] != BACKUP_FORMAT:
                raise RunyardError(f"{self.root} has backup format {fields['format']}. Upgrade Runyard.")
            upgrading.refuse_newer(fields["release"], f"{self.root} was made by")
            manifest = Manifest(**fields)
        except (FileNotFoundError, NotADirectoryError):
            raise RunyardError(f"{self.root} has no backup.json, so it is not a finished backup.") from None
        except (ValueError, KeyError, TypeError):
            raise RunyardError(f"{self._manifest} is damaged.") from None
        for name, expected in manifest.sha256.items():
            if not (path := self.root / name).is_file() or _sha256(path) != expected:
                raise RunyardError(f"{path} is missing or damaged. Nothing was restored.")
        return manifest


def _sha256(path: Path, flush: bool = False) -> str:
    with path.open("rb") as file:
        if flush:
            os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_empty(folder: Path, advice: str) -> None:
    if folder.exists() and not is_empty_folder(folder):
        raise RunyardError(f"{folder} is not an empty folder. {advice}")
