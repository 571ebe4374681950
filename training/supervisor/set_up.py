"""What is done for a job before it starts, in phases whose output goes to its log."""

import os
import select
import signal
import subprocess
import termios
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from training.supervisor import prepare
from training.supervisor.ending import Ending
from training.supervisor.launch import Launch, SetupError
from training.supervisor.masking import Masker
from training.supervisor.output import Output
from training.supervisor.processes import MARK_VARIABLE
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.spool import ExitRecord
from training.supervisor.terminal import HEIGHT

_TICK_SECONDS = 0.05
_TERMINAL_COLUMNS = 120
_TAIL_BYTES = 65536
# Generous, since a runtime may pull a large layer without a word.
SILENCE_SECONDS = 3600


class Interrupted(BaseException):
    def __init__(self, cause: str, message: str) -> None:
        self.cause, self.message = cause, message


SET_UP_FAULTS = (Interrupted, SetupError, OSError, ValueError, TypeError, KeyError)


def record_of(fault: BaseException, masker: Masker) -> ExitRecord:
    if isinstance(fault, Interrupted):
        return ExitRecord(fault.cause, None, time.time(), fault.message)
    if isinstance(fault, SetupError):
        return ExitRecord("setup", None, time.time(), masker.text(str(fault))[:2000], fault.phase)
    message = masker.text(f"The job could not be set up: {fault}")
    return ExitRecord("setup", None, time.time(), message, "start")


@dataclass(frozen=True)
class Finished:
    code: int
    # The end of what it printed.
    output: str


class SetUp:
    def __init__(
        self,
        launch: Launch,
        scratch: Scratch,
        output: Output,
        events: Events,
        end_wanted: Callable[[], tuple[str, str] | None],
    ) -> None:
        self.launch, self.scratch, self.events = launch, scratch, events
        self._output = output
        self._end_wanted = end_wanted
        self._tail = b""
        self._began = self._heard_at = time.monotonic()
        self._phase = ""

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Everything below needs one. A failure inside is put down to it."""
        self._phase = name
        self.events.add("phase", name=name)
        self.events.flush()
        self._output.begin_phase(name)
        try:
            yield
        except (SetupError, OSError) as cause:
            error = SetupError(str(cause))
            error.phase = name
            raise error from None
        finally:
            self._output.end_phase()
            self.events.flush()

    def say(self, line: str) -> None:
        self._output.write_phase(f"{line}\n".encode(errors="replace"))
        self._output.flush()

    def pause(self, seconds: float = _TICK_SECONDS) -> None:
        """For a step that waits, or works in this process. Raises Interrupted if the job is to end."""
        self._output.flush()
        if wanted := self._reason_to_end():
            raise Interrupted(*wanted)
        time.sleep(seconds)

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        shown: bool = True,
        terminal: bool = False,
    ) -> Finished:
        """Run a program of the node's, outside the sandbox. Some draw progress only on a `terminal`."""
        self._tail, self._heard_at = b"", time.monotonic()
        reader, writer = _terminal() if terminal else os.pipe()
        with (
            open(reader, "rb", 0),
            open(writer, "wb", 0) as far_end,
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=far_end,
                stderr=subprocess.STDOUT,
                # The mark lets the server end it if this supervisor is killed.
                env={**env, MARK_VARIABLE: self.scratch.mark},
                pass_fds=pass_fds,
                start_new_session=True,
            ) as child,
        ):
            far_end.close()
            try:
                while self._read(reader, shown) is not False:
                    self._check_progress(0)
                while child.poll() is None:
                    self._check_progress(0.001)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
        return Finished(child.returncode, self._tail.decode(errors="replace"))

    def run_inside(self, launch: Launch, shown: bool = True) -> Finished:
        """Run a launch's command as the job's own would be run, in its sandbox or image."""
        self._tail, self._heard_at = b"", time.monotonic()
        # Nothing listens yet, so it stays on the node's network like a job without ports.
        keeper = prepare.start(replace(launch, own_network=False), self.scratch, self.events)
        ending = Ending(replace(launch, max_runtime=None), keeper)
        while not ending.advance():
            self._read(keeper.output, shown, keeper.control.fileno())
            self._output.flush()
            for report in keeper.reports():
                ending.hear(*report)
            if wanted := self._reason_to_end():
                ending.request(*wanted)
            elif silence := self._silence():
                ending.request("setup", silence)
        while self._read(keeper.output, shown, patience=0):
            pass
        for report in keeper.reports():
            ending.hear(*report)
        record = ending.record("")
        keeper.close()
        self.pause(0)
        if record.cause != "exit" or record.exit_code is None:
            raise SetupError(record.message)
        return Finished(record.exit_code, self._tail.decode(errors="replace"))

    def _reason_to_end(self) -> tuple[str, str] | None:
        """Set-up has a clock of its own, so that a slow pull or build takes nothing from the job's time."""
        limit = self.launch.max_runtime
        if not (wanted := self._end_wanted()) and limit and time.monotonic() - self._began > limit:
            return "time_limit", f"The job passed its time limit of {limit:.10g} s in set-up ({self._phase})."
        return wanted

    def _silence(self) -> str:
        if time.monotonic() - self._heard_at > SILENCE_SECONDS:
            return f"It printed nothing for {SILENCE_SECONDS / 60:.0f} minutes, so it was taken to hang."
        return ""

    def _check_progress(self, seconds: float) -> None:
        self.pause(seconds)
        if silence := self._silence():
            raise SetupError(silence)

    def _read(self, pipe: int, shown: bool, *others: int, patience: float = _TICK_SECONDS) -> bool | None:
        """True after data, False at the pipe's end, and None if nothing came in time."""
        if pipe not in select.select([pipe, *others], [], [], patience)[0]:
            return None
        try:
            data = os.read(pipe, 65536)
        except OSError:  # how a terminal ends
            data = b""
        if data:
            self._heard_at = time.monotonic()
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        if shown:
            self._output.write_phase(data)
        return bool(data)


def _terminal() -> tuple[int, int]:
    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (HEIGHT, _TERMINAL_COLUMNS))
    return reader, writer
