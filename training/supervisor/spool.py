"""The spool: one folder per replica, written by its supervisor and read by the server.

`log.jsonl` and `events.jsonl` only grow, one JSON object to a line, so a byte offset is a cursor.
The server makes a hole of the events that it stored long ago.
The other files appear whole, by rename. The launch file's format number covers the whole folder.

log.jsonl     {"time", "rank", "text"}: settled lines, each ending in a newline. `rank` is null for
              output that no torchrun rank wrote. Colour (SGR) sequences are the only escapes left.
              Lines from before the job's start also have "phase".
screen.json   {"offset", "lines": [{"time", "rank", "text"}]}: single lines that may still be redrawn,
              as they stood when the log was `offset` bytes long.
events.jsonl  {"type": "phase", "time", "name"}
              {"type": "resolved", "time", "values": {key: {name: value}}}: pins learnt in set-up
              {"type": "started", "time"}
              {"type": "ports", "time", "answering": [port]}
              {"type": "columns", "time", "series": [[source, run, name, data]]}: `data` is the base64
              of N int64 steps, N float64 times and N float64 values, little-endian
              {"type": "points", "time", "source", "step", "values": {name: number}}: one step's
              {"type": "text", "time", "name", "step", "text"}
              {"type": "params", "time", "values": {name: text}}
              {"type": "progress", "time", "step", "total", "seconds_left"}
              {"type": "sample", "time", "devices": {device: {name: number or null}}}
              {"type": "pace", "time", ...}: see `pace.Pace.report`
              {"type": "checkpoint", "time", "step", "path"}
              {"type": "link", "time", "name", "url"}
              {"type": "notice", "time", "text"}
exit.json     An ExitRecord, published once the job's processes are gone and its output is written.

The rest is between the executor and the supervisor:

claim           Made once, by whoever first starts or stops the replica, and locked while it lives.
                It holds the random mark that every process of the job carries in its environment.
door            A Unix socket that leads into the running job; see `door`.
address.json    On Slurm and Kubernetes: the `hosted.addresses.Address` at which the replica is reached.
stop            Asks the replica to end.
fence           The server has given the replica up, which must end at once.
supervisor.pid  For people, never for liveness. Its presence says that the supervisor came up.
supervisor.log  The supervisor's own errors.
scratch/        The job's home, temp folder and metrics file.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path

SHUT_DOWN = "The supervisor was told to end, as when a machine shuts down."


@dataclass(frozen=True)
class ExitRecord:
    # "exit", "stopped", "setup", "time_limit", "out_of_memory", "idle" or "lost".
    # Slurm and Kubernetes add "preempted" and "cancelled".
    cause: str
    # 128 + N after signal N; None if the command never ran or its fate is unknown.
    exit_code: int | None
    time: float
    message: str = ""
    # What failed, with the cause "setup": "image", "code", "requirements" or "start".
    phase: str = ""
    # Of its log and metrics. Here, since a disk that refused those would refuse a notice too.
    dropped_bytes: int = 0

    @property
    def is_success(self) -> bool:
        return (self.cause, self.exit_code) == ("exit", 0)


class Spool:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.launch = self.folder / "launch.json"
        self.log = self.folder / "log.jsonl"
        self.screen = self.folder / "screen.json"
        self.events = self.folder / "events.jsonl"
        self.exit = self.folder / "exit.json"
        self.claim = self.folder / "claim"
        self.door = self.folder / "door"
        self.address = self.folder / "address.json"
        self.stop = self.folder / "stop"
        self.fence = self.folder / "fence"
        self.supervisor_pid = self.folder / "supervisor.pid"
        self.supervisor_log = self.folder / "supervisor.log"
        self.scratch = self.folder / "scratch"
        self._exit_draft = self.folder / ".exit.json"

    def read_exit(self) -> ExitRecord | None:
        try:
            stored = dict(json.loads(self.exit.read_bytes()))
        except FileNotFoundError:
            return None
        # A later release may add keys, and a job that it started must not pass for lost after a downgrade.
        return ExitRecord(
            **{each.name: stored[each.name] for each in fields(ExitRecord) if each.name in stored}
        )

    def reserve_exit(self) -> None:
        """Take the exit record's disk space now, so that a job that fills the disk still gets one."""
        self._exit_draft.write_bytes(b" " * 16384)

    def publish_exit(self, record: ExitRecord) -> None:
        """Only the holder of the claim's lock may call this."""
        with open(os.open(self._exit_draft, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as draft:
            draft.write(json.dumps(asdict(record)).encode())
            draft.truncate()
            os.fsync(draft.fileno())
        self._exit_draft.replace(self.exit)


def publish(path: Path, text: str, mode: int = 0o644) -> None:
    """Write a file so that readers see all of it or none."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(text.encode())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
