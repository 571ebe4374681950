"""What the ends of an attempt's replicas mean for the job. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from jobs.runs.models import Reason, State
from training.supervisor.spool import ExitRecord

# The most telling first: when one replica fails, the others soon fail for want of it.
CAUSES = ("cancelled", "preempted", "time_limit", "idle", "lost", "out_of_memory", "setup", "exit", "stopped")


@dataclass(frozen=True)
class Outcome:
    state: State
    reason: str
    message: str = ""
    exit_code: int | None = None
    phase: str = ""


def of_replicas(records: Mapping[int, ExitRecord], replicas: int, first_decides: bool) -> Outcome:
    """`records` may lack those that still run. With `first_decides`, the others only wait for commands."""
    faulty = [index for index, record in records.items() if not record.is_success]
    if not faulty or (first_decides and 0 in records and records[0].is_success):
        return Outcome(State.SUCCEEDED, Reason.EXIT, exit_code=0)
    faulty.sort(key=lambda index: (CAUSES.index(records[index].cause), records[index].time))
    record = records[faulty[0]]
    message = record.message
    if record.cause in ("stopped", "cancelled"):
        return Outcome(
            State.KILLED,
            Reason.ADMIN,
            message or "The job was stopped from outside Runyard.",
            record.exit_code,
        )
    if record.cause == "idle":
        return Outcome(State.KILLED, Reason.IDLE, message, record.exit_code)
    if record.cause == "exit":
        message = message or f"The job exited with code {record.exit_code}."
    if replicas > 1 and record.cause not in ("time_limit", "preempted"):
        message = f"Replica {faulty[0]}: {message}"
        if others := [str(index) for index in faulty[1:] if records[index].cause != "stopped"]:
            message += f" {'Replicas' if others[1:] else 'Replica'} {', '.join(others)} failed too."
    phase = (record.phase or "start") if record.cause == "setup" else ""
    return Outcome(State.FAILED, Reason(record.cause), message, record.exit_code, phase)
