"""Every path in the server's home."""

import fcntl
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from runyard.errors import RunyardError
from runyard.home import ADMIN_TOKEN_FILE, URL_FILE, keys_folder

HOME_FORMAT = 1
# At the top of each ext4 volume, and only root may enter it.
LOST_AND_FOUND = "lost+found"


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.format = root / "format"
        self.database = root / "runyard.sqlite3"
        self.moved_database = root / "runyard.sqlite3.moved"
        self.uses_postgresql = root / "uses-postgresql"
        self.keys = keys_folder(root)
        self.secret_key = self.keys / "secret.key"
        self.encryption_keys = self.keys / "encryption.keys"
        self.admin_token = self.keys / ADMIN_TOKEN_FILE
        self.url = root / URL_FILE
        self.lock = root / "server.lock"
        self.backup_lock = root / "backup.lock"
        self.restoring = root / "restoring"
        self.ballast = root / "ballast"
        # Beside the keys, since nodes mount the home and must not read the database.
        self.database_copies = self.keys / "before-upgrades"
        self.temp = root / "tmp"
        self.caches = root / "caches"
        self.jobs = root / "jobs"
        self.code = root / "code"
        self.mirrors = root / "mirrors"
        self.environment_stores = root / "environments"
        self.partials = root / "partials"
        self.snapshots = root / "snapshots"
        self.transfers = root / "transfers"

    def dataset(self, key: UUID) -> Path:
        return self.root / "datasets" / key.hex

    def model(self, key: UUID) -> Path:
        return self.root / "models" / key.hex

    def workspace(self, key: UUID) -> Path:
        return self.root / "workspaces" / key.hex

    def cache(self, team_id: int) -> Path:
        return self.caches / str(team_id)

    def environments(self, team_id: int) -> Path:
        return self.environment_stores / str(team_id)

    def pulls(self, team_id: int) -> Path:
        return self.root / "pulls" / str(team_id)

    def results(self, job_id: int) -> Path:
        return self.jobs / str(job_id) / "results"

    def spool(self, job_id: int, attempt: int, replica: int) -> Path:
        return self.jobs / str(job_id) / f"attempt-{attempt}" / f"replica-{replica}"

    def server_port(self) -> int | None:
        return urlsplit(self.url.read_text().strip()).port if self.url.exists() else None

    def make_job_folder(self, job_id: int) -> None:
        folder = self.results(job_id).parent
        if folder.exists():
            # An older database was restored, so its ids come round again.
            _set_aside(folder)
        self.results(job_id).mkdir(parents=True)

    def set_aside_earlier_run(self, job_id: int, attempt: int) -> None:
        """A restored home may hold an attempt that its database never saw, whose processes may be alive."""
        if (folder := self.spool(job_id, attempt, 0).parent).exists():
            if attempt == 1:
                self.make_job_folder(job_id)
            else:
                _set_aside(folder)

    def holds_work(self) -> bool:
        return any(any(self.root.glob(f"{kind}/*")) for kind in ("jobs", "datasets", "models", "workspaces"))

    def prepare(self) -> None:
        """Make the home on first use, and refuse one that this version would misread."""
        try:
            if not self.format.exists():
                self.check_unused()
                self.root.mkdir(parents=True, exist_ok=True)
                self.root.chmod(0o700)
                write_private(self.format, str(HOME_FORMAT))
            self.check()
            self._prepare_keys()
            self.temp.mkdir(exist_ok=True)
        except OSError as error:
            raise RunyardError(f"Cannot use {self.root} as the home: {error.strerror}.") from None

    def check_unused(self) -> None:
        """A server empties and prunes folders of its home, so it must not adopt somebody's files."""
        self._check_restored()
        entries = sorted(self.root.iterdir()) if self.root.is_dir() else []
        ours = (".", self.database.name, LOST_AND_FOUND)
        foreign = [
            path.name
            for path in entries
            if not (path.name.startswith(ours) or path == self.keys or is_empty_folder(path))
        ]
        if foreign and not self.format.exists():  # another process may just have begun it
            raise RunyardError(
                f'{self.root} is no Runyard home, and holds "{foreign[0]}". '
                "Name a new or empty folder with --home."
            )

    def check(self) -> None:
        self._check_restored()
        if (found := self.format.read_text().strip()) != str(HOME_FORMAT):
            raise RunyardError(f"{self.root} has format {found}, not {HOME_FORMAT}. Upgrade Runyard.")

    def _check_restored(self) -> None:
        if self.restoring.exists():
            raise RunyardError(f"The restore into {self.root} did not finish. Delete it, and restore again.")

    def _prepare_keys(self) -> None:
        self.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.root / "keys.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # several processes may start at once
            for path in (self.secret_key, self.encryption_keys, self.admin_token):
                if not path.exists() and (former := self.root / path.name).exists():
                    write_private(path, former.read_text().strip())
                    former.unlink()
            if (
                not self.database_copies.exists()
                and (former := self.root / self.database_copies.name).exists()
            ):
                shutil.move(former, self.database_copies)
            if not self.secret_key.exists():
                write_private(self.secret_key, os.urandom(48).hex())


def is_empty_folder(path: Path) -> bool:
    """A newly mounted disk counts as one."""
    return os.access(path, os.R_OK) and path.is_dir() and set(os.listdir(path)) <= {LOST_AND_FOUND}


def _set_aside(folder: Path) -> None:
    folder.rename(folder.with_name(f"{folder.name}.orphaned-{os.urandom(4).hex()}"))


def current() -> Home:
    return Home(settings.RUNYARD_HOME)


def write_private(path: Path, text: str) -> None:
    """Write one line that only this user can read, whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
