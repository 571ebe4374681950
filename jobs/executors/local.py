"""Run supervisors on this machine. All state is in the spool, so any process can take over."""

import fcntl
import logging
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jobs.executors.base import Phase, Status
from training.supervisor import door, processes
from training.supervisor.images import container
from training.supervisor.interpreter import supervisor_command
from training.supervisor.launch import SECRETS_DESCRIPTOR, Launch
from training.supervisor.output import salvage_screen
from training.supervisor.records import drop_torn_record
from training.supervisor.removal import remove_tree
from training.supervisor.scratch import ANNEX, remove_temp_link
from training.supervisor.spool import ExitRecord, Spool, publish

logger = logging.getLogger(__name__)

# The shell exits at once, so the supervisor is never the server's child. A background command would
# lose its standard input, which is the locked claim, unless it is handed over explicitly.
_DETACH = 'exec 3<&0; "$@" <&3 3<&- &'
# `subprocess` cannot choose a descriptor's number, so the pipe comes in as standard output and is moved.
_MOVE_SECRETS = f"exec {SECRETS_DESCRIPTOR}<&1 >&2; "


class LocalExecutor:
    # Ends that the disk refused to record. Without them such a replica would never end.
    _unrecorded: dict[Path, ExitRecord] = {}

    def render(self, spool: Spool, launch: Launch) -> list[str]:
        return supervisor_command(spool.folder.absolute())

    def start(self, spool: Spool, launch: Launch) -> None:
        try:
            with self._claim(spool) as claim:
                if claim is None:
                    return
                try:
                    self._spawn(spool, launch, claim)
                except (OSError, ValueError, TypeError, subprocess.SubprocessError) as error:
                    self._record(spool, _not_started(error))
        except OSError as error:
            if not os.path.exists(spool.claim):
                self._unrecorded.setdefault(spool.folder, _not_started(error))

    def poll(self, spools: Sequence[Spool]) -> list[Status]:
        return [self._status(spool) for spool in spools]

    def door(self, spool: Spool) -> socket.socket:
        return door.connect(spool)

    def refuse(self, spool: Spool, message: str) -> None:
        self._end_unstarted(spool, ExitRecord("setup", None, time.time(), message))

    def stop(self, spool: Spool) -> None:
        if not self._end_unstarted(spool, ExitRecord("stopped", None, time.time())):
            try:
                spool.stop.touch()
            except OSError:
                # A full disk may have no inode to spare, and a second name needs none.
                with suppress(FileExistsError):
                    os.link(spool.claim, spool.stop)

    def cleanup(self, spool: Spool) -> None:
        if self._status(spool).phase is Phase.ENDED:
            container.remove_left_over(spool.scratch / ANNEX)
            container.remove_left_over(spool.scratch)
            remove_tree(spool.scratch)

    def _end_unstarted(self, spool: Spool, record: ExitRecord) -> bool:
        """False if a supervisor has the replica."""
        try:
            with self._claim(spool) as claim:
                if claim is not None:
                    self._record(spool, record)
                    return True
        except OSError:
            if not os.path.exists(spool.claim):
                self._unrecorded.setdefault(spool.folder, record)
        return spool.folder in self._unrecorded

    @contextmanager
    def _claim(self, spool: Spool) -> Iterator[BinaryIO | None]:
        """The locked claim, for the first caller ever. It is locked before it gets its name."""
        if spool.folder in self._unrecorded or spool.claim.exists():
            yield None
            return
        spool.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark = os.urandom(8).hex()
        draft = spool.folder / f".claim.{mark}"
        with open(draft, "xb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(mark.encode())
                os.link(draft, spool.claim)
                won = True
            except FileExistsError:
                won = False
            finally:
                draft.unlink()
            yield file if won else None

    def _spawn(self, spool: Spool, launch: Launch, claim: BinaryIO) -> None:
        publish(spool.launch, launch.to_json(), mode=0o600)
        with open(spool.supervisor_log, "ab") as errors, ExitStack() as stack:
            script, output = _DETACH, errors.fileno()
            if launch.secrets:
                script, output = (
                    _MOVE_SECRETS + _DETACH,
                    stack.enter_context(_piped(launch.secrets.to_bytes())),
                )
            subprocess.run(
                ["/bin/sh", "-c", script, "runyard", *self.render(spool, launch)],
                stdin=claim,
                stdout=output,
                stderr=errors,
                cwd="/",
                # The server's settings hold its keys and database password.
                env={name: value for name, value in os.environ.items() if not name.startswith("RUNYARD_")},
                start_new_session=True,
                check=True,
            )

    def _status(self, spool: Spool) -> Status:
        if record := self._unrecorded.get(spool.folder):
            return Status(Phase.ENDED, record)
        try:
            if record := _read_exit(spool):
                return Status(Phase.ENDED, record)
            with open(spool.claim, "r+b", buffering=0) as claim:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The supervisor may have finished since the first look.
                record = _read_exit(spool) or self._end_abandoned(spool, _mark_of(claim))
        except FileNotFoundError:
            return Status(Phase.ABSENT)
        except BlockingIOError:
            return Status(Phase.ALIVE)
        except Exception as error:  # one damaged spool must not hide the others
            logger.warning("Cannot tell the state of %s: %r", spool.folder, error)
            return Status(Phase.UNKNOWN)
        return Status(Phase.ENDED, record) if record else Status(Phase.ALIVE)

    def _end_abandoned(self, spool: Spool, mark: str) -> ExitRecord | None:
        """Nobody holds the lock and nobody said why. None while some process of the job is left."""
        if mark and (marked := processes.marked(mark)):
            children = [child for pid in marked for child in processes.descendants(pid)]
            if processes.send({*marked, *children}, signal.SIGKILL):
                return None
        remove_temp_link(mark)
        last_words = ""
        with suppress(OSError):
            last_words = spool.supervisor_log.read_text(errors="replace").strip().rpartition("\n")[2][:500]
        with suppress(OSError):
            drop_torn_record(spool.events)
            salvage_screen(spool)

        if spool.supervisor_pid.exists():
            message = "The job's supervisor was killed or the machine restarted."
            message = f"The job's supervisor failed: {last_words}" if last_words else message
            return self._record(spool, ExitRecord("lost", None, time.time(), message))
        return self._record(spool, _not_started(last_words or "it was interrupted"))

    def _record(self, spool: Spool, record: ExitRecord) -> ExitRecord:
        try:
            spool.publish_exit(record)
        except OSError:
            self._unrecorded[spool.folder] = record
        return record


@contextmanager
def _piped(data: bytes) -> Iterator[int]:
    """A pipe's reading end, for a child to inherit. What fits is written first, in case we are killed."""
    reader, writer = os.pipe()
    with suppress(BrokenPipeError), open(writer, "wb") as pipe:  # a supervisor that ended says why itself
        try:
            os.set_blocking(writer, False)
            written = os.write(writer, data)
            yield reader
        finally:
            os.close(reader)
        os.set_blocking(writer, True)
        pipe.write(data[written:])


def _mark_of(claim: BinaryIO) -> str:
    mark = claim.read()
    return mark.decode() if mark.isalnum() else ""  # a power cut can leave zeros


def _read_exit(spool: Spool) -> ExitRecord | None:
    try:
        return spool.read_exit()
    except (ValueError, TypeError):
        return None  # damaged, as by a power cut


def _not_started(cause: object) -> ExitRecord:
    return ExitRecord("setup", None, time.time(), f"The supervisor could not be started: {cause}")
