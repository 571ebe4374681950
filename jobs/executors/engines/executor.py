"""Run supervisors through an engine. All state is in files, so any process can take over."""

import json
import logging
import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from jobs.executors import mirror
from jobs.executors.base import Phase, Status
from jobs.executors.engines import gang as gangs
from jobs.executors.engines import intake
from jobs.executors.engines.engine import Ending, Engine, Full, Refused, Sight, Unreachable
from jobs.executors.engines.gang import Gang
from training.supervisor import handshake
from training.supervisor.launch import DOOR_KEY, Launch
from training.supervisor.output import salvage_screen
from training.supervisor.removal import remove_tree
from training.supervisor.spool import SHUT_DOWN, ExitRecord, Spool, publish

logger = logging.getLogger(__name__)

# A replica that ignores its stop for this long is left to the engine. Copying outputs may take a while.
_STOP_PATIENCE_SECONDS = 600
# One that has started and is said to wait is suspended, and sees no stop, unless the engine only lags.
_LAG_SECONDS = 5
_KILLED = 137
_FULL_POLLS = 6


@dataclass(frozen=True)
class Member:
    """A replica that has been started. Its claim holds its place in the gang."""

    spool: Spool
    gang: Gang
    index: int

    @classmethod
    def of(cls, spool: Spool) -> "Member | None":
        gang = Gang.of(spool) if spool.claim.exists() else None
        return cls(spool, gang, int(spool.claim.read_text())) if gang else None

    @property
    def inner(self) -> Spool:
        return self.gang.spool(self.index)

    @property
    def has_started(self) -> bool:
        return os.path.lexists(self.inner.claim)

    def arrival(self) -> tuple[str, float] | None:
        """The node that it was given, and when."""
        address = intake.address_of(self.inner)
        return (address.node, os.lstat(self.inner.address).st_mtime) if address else None


class EngineExecutor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # Why the engine did not answer the last time that it was asked.
        self.trouble = ""
        # The latest news of each replica.
        self.sights: dict[str, Sight] = {}
        # By an instance type's options: until when the engine is not asked to take such a job, and why.
        self._full: dict[str, tuple[float, str]] = {}

    def render(self, spool: Spool, launch: Launch) -> list[str]:
        return self.engine.render(Gang.planned(spool, launch, self.engine.tag), launch)

    def start(self, spool: Spool, launch: Launch) -> None:
        kind = json.dumps(launch.hosting and launch.hosting.options)
        until, reason = self._full.get(kind, (0, ""))
        if time.monotonic() < until:
            self.sights[str(spool.folder)] = Sight(waiting=reason)
            return
        try:
            with gangs.locked(spool):
                gang = Gang.of(spool) or Gang.planned(spool, launch, self.engine.tag).found()
                if not (spool.exit.exists() or spool.stop.exists() or gang.is_submitted):
                    self._enlist(spool, gang, launch)
        except Unreachable as error:
            self.trouble = str(error)
        except Full as error:
            self.sights[str(spool.folder)] = Sight(waiting=str(error))
            self._full[kind] = time.monotonic() + _FULL_POLLS * self.engine.poll_seconds, str(error)
        except (Refused, OSError, ValueError) as error:
            self._close(spool, ExitRecord("setup", None, time.time(), str(error), "start"))

    def poll(self, spools: Sequence[Spool]) -> list[Status]:
        members = [member for spool in spools if not spool.exit.exists() and (member := Member.of(spool))]
        members = [member for member in members if member.gang.tries]
        # Read first, so that the engine's answer is the later of the two.
        records = [intake.exit_of(member.inner) for member in members]
        seen: dict[str, list[Sight]] = {}
        with suppress(Unreachable):
            if members or self.trouble:
                seen = self._look(list({member.gang: None for member in members}))
        for member, record in zip(members, records, strict=True):
            try:
                self._follow(
                    member, record, seen[member.gang.name][member.index] if member.gang.name in seen else None
                )
            except Unreachable as error:
                self.trouble = str(error)
            except Exception:  # one damaged spool must not hide the others
                logger.exception("Could not follow %s", member.spool.folder)
        return [self._status(spool) for spool in spools]

    def gather(self, spool: Spool) -> bool:
        """Take in what the replica has written, with no query. True if its end awaits the engine's word."""
        if spool.exit.exists() or not (member := Member.of(spool)):
            return False
        record = intake.exit_of(member.inner)
        self._follow(member, record, None)
        return bool(record) and not spool.exit.exists()

    def stop(self, spool: Spool) -> None:
        if not spool.stop.exists() and not self._end_unsubmitted(
            spool, ExitRecord("stopped", None, time.time())
        ):
            member = Member.of(spool)
            assert member
            publish(spool.stop, "")
            try:
                publish(member.inner.stop, "")
            except OSError:  # the job may have locked its folder, so the engine is to end it
                os.utime(spool.stop, (0, 0))

    def refuse(self, spool: Spool, message: str) -> None:
        self._end_unsubmitted(spool, ExitRecord("setup", None, time.time(), message))

    def door(self, spool: Spool) -> socket.socket:
        member = Member.of(spool)
        if not member or spool.exit.exists() or not (address := intake.address_of(member.inner)):
            raise ConnectionError("The replica is not running.")
        line = handshake.greet(self.engine.dial(member.gang, member.index, address), member.gang.door_key)
        try:
            handshake.read_exactly(line, 1)  # it hangs up instead if the supervisor has no door yet
        except OSError:
            line.close()
            raise
        return line

    def cleanup(self, spool: Spool) -> None:
        """To be repeated if it leaves `trouble`."""
        if not spool.exit.exists() or not (member := Member.of(spool)):
            return
        self.sights.pop(str(spool.folder), None)
        gang, inner = member.gang, member.inner
        if gang.tries and all((gang.folder / f"ended-{index}").exists() for index in range(gang.size)):
            try:
                self.engine.remove(gang)
            except Unreachable as error:
                self.trouble = str(error)
        # What stays keeps a late copy from starting, one that is out of reach from writing, and a slow
        # replica from waiting for this one.
        with suppress(OSError):
            for path in set(inner.folder.iterdir()) - {inner.claim, inner.stop, inner.fence, inner.address}:
                remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def _enlist(self, spool: Spool, gang: Gang, launch: Launch) -> None:
        inner = gang.spool(launch.replica)
        for folder in (spool.folder, inner.folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        secrets = replace(launch.secrets, set_up={**launch.secrets.set_up, DOOR_KEY: gang.door_key})
        launch = replace(launch, secrets=secrets)
        documents = self.engine.render(gang, launch)
        publish(inner.launch, self.engine.adapt(gang, launch).to_json(), mode=0o600)
        publish(spool.claim, str(launch.replica))
        is_whole = all(gang.spool(index).launch.exists() for index in range(gang.size))
        if is_whole and not any(gang.folder.glob("ended-*")):
            gang.note_try(documents)
            gang.note_handle(self.engine.submit(gang, launch))
            self.sights.pop(str(spool.folder), None)

    def _look(self, asked: list[Gang]) -> dict[str, list[Sight]]:
        try:
            seen = self.engine.look(asked)
        except Unreachable as error:
            self.trouble = str(error)
            raise
        self.trouble = ""
        return seen

    def _follow(self, member: Member, record: ExitRecord | None, sight: Sight | None) -> None:
        spool = member.spool
        if sight and not (member.gang.is_submitted or spool.stop.exists()):
            return  # the engine may never have got it, and `start` finds out
        if sight:
            # A pod tells why it goes only for as long as it is there.
            earlier = self.sights.get(str(spool.folder), Sight())
            sight = self.sights[str(spool.folder)] = replace(sight, ending=earlier.ending or sight.ending)
            record = record or (intake.exit_of(member.inner) if sight.gone else None)
            if not (record or sight.gone) and _is_overdue(member, sight):
                self.engine.cancel(member.gang)
        verdict = _verdict(member, record, sight, self.engine.title)
        if intake.copy(member.inner, spool, is_final=bool(verdict)) and verdict:
            # With no record of its own, it may still run on a node that has been cut off.
            self._close(spool, verdict, fence=not record and verdict.cause in ("lost", "preempted"))

    def _end_unsubmitted(self, spool: Spool, record: ExitRecord) -> bool:
        with gangs.locked(spool):
            member = Member.of(spool)
            if not (member and member.gang.tries):
                self._close(spool, record)
        return spool.exit.exists()

    def _close(self, spool: Spool, record: ExitRecord, fence: bool = False) -> None:
        if member := Member.of(spool):
            for path in (member.inner.stop, *([member.inner.fence] if fence else [])):
                with suppress(OSError):  # the job may have put a folder there
                    publish(path, "")
            publish(member.gang.folder / f"ended-{member.index}", "")
            with suppress(OSError):
                spool.log.touch()
                salvage_screen(spool)
        mirror.end(spool, record, fence=fence)

    def _status(self, spool: Spool) -> Status:
        if record := spool.read_exit():
            return Status(Phase.ENDED, record)
        member, sight = Member.of(spool), self.sights.get(str(spool.folder), Sight())
        if not member or not (member.gang.is_submitted or spool.stop.exists()):
            return Status(Phase.ABSENT, waiting=sight.waiting)
        return Status(Phase.UNKNOWN if self.trouble else Phase.ALIVE, waiting=sight.waiting)


def _is_overdue(member: Member, sight: Sight) -> bool:
    """Whether it is to stop, and no supervisor will see to that."""
    if not member.spool.stop.exists():
        return False
    if not member.has_started:
        return True
    patience = _LAG_SECONDS if sight.waiting else _STOP_PATIENCE_SECONDS
    return time.time() - member.spool.stop.stat().st_mtime > patience


def _verdict(member: Member, record: ExitRecord | None, sight: Sight | None, title: str) -> ExitRecord | None:
    """How the replica ended. None while that is not known."""
    if record and not _may_be_the_engines_doing(record, member.gang):
        return record
    if not sight or not (sight.gone or (record and sight.ending)):
        return None
    ending = sight.ending
    if member.spool.stop.exists() and (not ending or ending.cause == "cancelled"):
        ending = Ending("stopped", "")
    if not ending and not record:
        cause, what = (
            ("lost", "ended the job") if member.has_started else ("setup", "could not start the job")
        )
        ending = Ending(cause, f"{title} {what}, and its supervisor left no word. {sight.last_words}".strip())
    known = record or ExitRecord("lost", None, time.time())
    return replace(known, cause=ending.cause, message=ending.message, phase=ending.phase) if ending else known


def _may_be_the_engines_doing(record: ExitRecord, gang: Gang) -> bool:
    """Of several replicas an engine says nothing until all have ended, so none of those can wait for it."""
    if record.cause == "lost":
        return record.message == SHUT_DOWN or gang.size == 1
    return (record.cause, record.exit_code, gang.size) == ("exit", _KILLED, 1)
