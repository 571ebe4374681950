"""Decide when a job is signalled, and what its end is put down to."""

import math
import signal
import time

from training.supervisor.keeper import Keeper
from training.supervisor.launch import Launch
from training.supervisor.spool import ExitRecord

# After the command exits, a `tee` behind it may need a moment to finish.
_LINGER_SECONDS = 0.25
# init kills the job when told. If it does not, the supervisor does.
_INIT_PATIENCE_SECONDS = 2.0


class Ending:
    def __init__(self, launch: Launch, keeper: Keeper) -> None:
        self._launch = launch
        self._keeper = keeper
        self.started = self.lacks_script = self.ended_leftovers = self._out_of_memory = False
        self._code: int | None = None
        self._setup_error = ""
        self._request: tuple[str, str] | None = None
        self._interrupted = False
        self._time_limit_at = self._terminate_at = self._kill_at = math.inf

    def hear(self, word: str, rest: str) -> None:
        if word == "started" and not self.started:
            self.started = True
            if self._launch.max_runtime is not None:
                self._time_limit_at = time.monotonic() + self._launch.max_runtime - self._launch.used_runtime
        elif word == "setup":
            self._setup_error = rest
        elif word == "no_script":
            self.lacks_script = True
        elif word == "out_of_memory":
            self._out_of_memory = True
        elif word == "terminating":
            self._interrupted = self._code is None
            self.ended_leftovers = self._request is None
        elif word == "exit" and rest.removeprefix("-").isdecimal():
            self._code = int(rest[:4])
            self._terminate_at = min(self._terminate_at, time.monotonic() + _LINGER_SECONDS)

    @property
    def ending(self) -> bool:
        return self._terminate_at != math.inf

    def request(self, cause: str, message: str = "") -> None:
        if self._request is None:
            self._request = (cause, message)
            self._terminate_at = 0.0

    def cut_short(self, cause: str, message: str) -> None:
        """With no grace period, in which it could write or take more memory."""
        self.request(cause, message)
        self._interrupted = self._interrupted or self._code is None
        self._kill_at = min(self._kill_at, time.monotonic())

    def advance(self) -> bool:
        """Send the signals that are due, and say whether every process is gone."""
        now = time.monotonic()
        if now >= self._time_limit_at:
            self.request("time_limit", f"The job passed its time limit of {self._launch.max_runtime:.10g} s.")
        if now >= self._terminate_at and self._kill_at == math.inf:
            self._keeper.terminate()
            self._kill_at = now + self._launch.grace_seconds
        if now >= self._kill_at:
            self._keeper.kill()
        if not self._keeper.connected or now >= self._kill_at + _INIT_PATIENCE_SECONDS:
            return self._keeper.sweep()
        return False

    def record(self, rank_failure: str) -> ExitRecord:
        """`rank_failure` is what our torchrun wrote: the first rank to fail and its code, or why none ran.

        Before that come the errors that a recipe's ranks ended with, each closed by a NUL.
        """
        *errors, rank_failure = rank_failure.split("\0")
        code = self._code if self._code is None or self._code >= 0 else 128 - self._code
        if self._request and (self._interrupted or self._code is None):
            cause, message = self._request
        elif not self.started:
            detail = self._keeper.errors() or "it ended without a word"
            if "unresolvable CDI devices" in detail:
                detail = (
                    "Podman does not know this node's GPUs. Ask an admin to run `nvidia-ctk cdi generate`."
                )
            place = "container" if self._launch.image else "sandbox"
            cause, message = "setup", self._setup_error or f"The {place} could not be set up: {detail}"
        elif rank_failure.startswith("setup "):
            cause, message, code = "setup", rank_failure.removeprefix("setup ").strip(), None
        elif self._out_of_memory and self._code != 0:
            limit = f" of {limit / 2**30:.3g} GiB" if (limit := self._launch.memory_bytes) else ""
            cause, message = (
                "out_of_memory",
                f"The kernel killed a process that passed the job's memory{limit}."
                + (f" {self._describe(self._code, rank_failure)}" if self._code and rank_failure else ""),
            )
        elif self._code is None:
            cause, message = "lost", "The process that watches over the job was killed, which ended the job."
        else:
            cause, message = (
                "exit",
                errors[0] if errors and self._code else self._describe(self._code, rank_failure),
            )
        return ExitRecord(cause, code, time.time(), message, "start" if cause == "setup" else "")

    def _describe(self, code: int, rank_failure: str) -> str:
        if code == 0:
            return ""
        try:
            rank, code = map(int, rank_failure.split())
            subject = f"Rank {rank}"
        except ValueError:
            subject = "torchrun" if self._launch.script or self._launch.module else "The command"
        if code > 0:
            return f"{subject} exited with code {code}."
        names = {known.value: f" ({known.name})" for known in signal.Signals}
        return f"{subject} was ended by signal {-code}{names.get(-code, '')}."
