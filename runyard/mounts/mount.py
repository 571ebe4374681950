"""Starts a mount, and ends it without losing what was written to it."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO, Self

from runyard.errors import RunyardError
from runyard.mounts import fuse, rclone
from runyard.units import count_of

START_SECONDS = 60
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class _Record:
    pid: int
    workspace: str
    cache: str


class Mount:
    """A folder that a workspace is mounted in. rclone holds the lock in its state folder while it runs."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser().absolute()
        self._state = home / "runyard/mounts" / hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
        self._record = self._state / "mount.json"
        self.log = self._state / "rclone.log"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._record.exists():
            self.unmount()

    def start(self, remote: rclone.Remote) -> None:
        """Returns once the folder can be used. Files that an earlier mount left unsent are sent."""
        if os.name != "posix":
            raise RunyardError("This command cannot mount on Windows. Use a WebDAV client.")
        config, cache = self._state / "rclone.conf", self._state / remote.key
        command = rclone.mount_command(remote, self.folder, config, cache)
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._state / "lock").open("ab") as lock:
            if not _take(lock, alone=True):
                raise RunyardError(f"A workspace is mounted at {self.folder}. Unmount it first.")
            self._check_folder()
            fuse.require()
            self.folder.mkdir(parents=True, exist_ok=True)
            config.write_text(remote.config())
            with self.log.open("wb") as log:
                # In its own session, so that neither Ctrl-C nor a closed terminal ends it with files unsent.
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env=remote.environment(),
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        record = _Record(process.pid, remote.name, remote.key)
        try:
            self._record.write_text(json.dumps(asdict(record)))
            self._wait_until_usable(process)
        except BaseException:
            process.kill()
            process.wait()
            self._end(record, force=True)
            raise
        threading.Thread(target=process.wait, daemon=True).start()

    def unmount(self, *, force: bool = False, on_wait: Callable[[list[str]], None] = lambda _: None) -> None:
        """Raises, and stays mounted, if the folder is in use or the server does not take a file.

        With `force` it ends at once, and unsent files are kept for the next mount in this folder.
        """
        if (record := self._read_record()) is None:
            raise RunyardError(f"No workspace is mounted at {self.folder}.")
        if not force:
            self._wait_until_sent(record, on_wait)
        self._finish(record, force)

    def wait(self) -> None:
        """Until the folder is unmounted. Raises if rclone has died, or has left files unsent."""
        while self._is_running():
            time.sleep(4 * POLL_SECONDS)
        has_died = fuse.is_mounted(self.folder)
        if record := self._read_record():
            self._finish(record, force=False)
        if has_died:
            raise RunyardError(f"rclone has stopped, so {self.folder} is no longer mounted. See {self.log}.")

    def _finish(self, record: _Record, force: bool) -> None:
        if unsent := self._end(record, force):
            raise RunyardError(
                f"Unmounted, but the server lacks {count_of(len(unsent), 'file')}, such as {unsent[0]}. "
                f"To send what is missing, mount {record.workspace} at {self.folder} again. "
                f"Until then it is kept in {rclone.cached_files(self._state / record.cache)}."
            )

    def _check_folder(self) -> None:
        if self._record.exists() and fuse.is_mounted(self.folder):
            fuse.detach(self.folder, even_if_busy=True)  # its rclone has died
        if fuse.is_mounted(self.folder):
            raise RunyardError(f"Something else is mounted at {self.folder}. Choose another folder.")
        if self.folder.exists() and not self.folder.is_dir():
            raise RunyardError(f"{self.folder} is a file. Choose an empty or new folder.")
        if self.folder.exists() and any(self.folder.iterdir()):
            raise RunyardError(
                f"{self.folder} is not empty, and a mount would hide its files. Choose another folder."
            )

    def _wait_until_usable(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not fuse.is_mounted(self.folder):
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._failure()
            time.sleep(POLL_SECONDS)
        try:
            os.listdir(self.folder)
        except OSError:
            raise self._failure() from None

    def _failure(self) -> RunyardError:
        lines = rclone.logged(self.log) or [f"it said nothing in {START_SECONDS} seconds"]
        if refusals := [line for line in lines if "fusermount" in line or "FUSE" in line]:
            return fuse.unusable(refusals[0])
        return RunyardError(f"rclone could not mount {self.folder}: {lines[-1]}")

    def _wait_until_sent(self, record: _Record, on_wait: Callable[[list[str]], None]) -> None:
        log_start = self.log.stat().st_size
        cache = self._state / record.cache
        while self._is_running() and (unsent := rclone.unsent_files(cache)):
            fuse.refuse_if_used(self.folder)  # a file is not sent while it is open
            if cause := rclone.failed_upload(rclone.logged(self.log, log_start)):
                raise RunyardError(
                    f"{self.folder} stays mounted, since a file has not reached the server. "
                    f"{cause.rstrip('.')}. Try again, or use --force to keep it here until the next mount."
                )
            on_wait(unsent)
            time.sleep(4 * POLL_SECONDS)

    def _end(self, record: _Record, force: bool) -> list[str]:
        """Returns the files that are left unsent."""
        if fuse.is_mounted(self.folder):
            fuse.detach(self.folder, even_if_busy=force or not self._is_running())
        if self._is_running():  # it would stay for as long as a container holds a copy of the mount
            with suppress(ProcessLookupError):
                os.kill(record.pid, signal.SIGTERM)
        while self._is_running():
            time.sleep(POLL_SECONDS)
        cache = self._state / record.cache
        if not (unsent := rclone.unsent_files(cache)):
            shutil.rmtree(cache, ignore_errors=True)
        self._record.unlink(missing_ok=True)
        return unsent

    def _read_record(self) -> _Record | None:
        try:
            return _Record(**json.loads(self._record.read_text()))
        except FileNotFoundError:
            return None

    def _is_running(self) -> bool:
        with (self._state / "lock").open("ab") as lock:
            return not _take(lock, alone=False)


def _take(lock: BinaryIO, alone: bool) -> bool:
    import fcntl  # Windows has none, and gets a clear refusal before this

    try:
        fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
