"""What one rank's last lines show. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from jobs.diagnosis.failures.endings import Line

LOST_PEER, TIMEOUT = "lost_peer", "collective_timeout"
# Words count only in an error, never in what a job merely prints. The first that fits tells.
_IN_ERRORS = {
    "gpu_fault": (
        r"uncorrectable (ECC|NVLink) error|fallen off the bus|\bXid\b[^:]*(:[0-9a-fA-F:.)]+)?[: ]+\d+|"
        r"GPU is lost"
    ),
    "gpu_out_of_memory": (
        r"(CUDA|HIP|MPS backend)( error:)? out of memory|CUBLAS_STATUS_ALLOC_FAILED|Cuda failure 2 |"
        r"OOM when allocating|RESOURCE_EXHAUSTED: Out of memory|^Error: Out of memory"
    ),
    "shared_memory": (
        r"(insufficient|out of) shared memory|killed by signal: Bus error|unable to write to file </torch_|"
        r"unable to allocate shared memory|shared memory segment /dev/shm|No space left on device: '/dev/shm"
    ),
    "host_out_of_memory": (
        r"^([\w.]*\.)?_?(Array)?MemoryError\b|can't allocate memory|Cannot allocate memory|std::bad_alloc"
    ),
    "disk_full": r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing",
    "gated_model": (
        r"GatedRepoError|[Cc]annot access gated repo|trying to access a gated repo|is a gated dataset"
    ),
    "missing_module": r"No module named '?(?P<name>[\w.]+)",
    "missing_package": r"No matching distribution found for (?P<name>\S+)",
    "missing_file": (
        r"(FileNotFoundError|can't open file).*?'(?P<name>[^']+)'|FileNotFoundError|"
        r"No such (file or )?directory|"
        r": (?P<program>\S+): (command )?not found$"
    ),
    "wrong_argument": (
        r"(unrecognized arguments|No such option|not used by the HfArgumentParser|Unknown command line flag)"
        r":? (?P<name>.*)|: error: (argument |the following arguments|ambiguous option|one of the arguments)|"
        r"^Error: (Invalid value|Missing (option|argument))|Could not override '"
    ),
    TIMEOUT: (
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ ?ms for|"
        r"failed to pass monitoredBarrier|"
        r"Timed out after \d+ seconds waiting for clients|wait timeout after \d+ ?ms|"
        r"[Ss]ocket has timed out after"
    ),
    LOST_PEER: (
        r"gloo.*Connection (closed|reset) by peer|Connection closed by (remote )?peer|remote process exited|"
        r"ncclRemoteError|DistNetworkError(?!.*(EADDRINUSE|failed to listen))|"
        r"gloo.*(Broken pipe|Read error)|SignalException|ChildFailedError"
    ),
}
_SIGNS = {cause: re.compile(pattern) for cause, pattern in _IN_ERRORS.items()}
_EXCEPTION = re.compile(r"((?:[A-Za-z_][\w<>]*\.)*[A-Z_]\w*)(?::(?: |$)(.*))?$")
# The boxes are those of rich, which Typer programs use.
_TRACEBACK = re.compile(r'(Original |╭─+ )?Traceback \(most recent call last\)|  File "[^"]*", line \d+$')
# Errors that come with no traceback: from shells, argument parsers, recipes, Jupyter and C++.
_BARE = re.compile(
    r"\S+: error: |(Error|ERROR): |\S*(sh|python[\d.]*|cp|dd|tar|mv|mkdir|cat|ls|tee|\.sh): |\[[EF]\d|"
    r"\[C |\s+what\(\): |terminate called |NVRM: Xid|Error executing job|Could not override|FATAL Flags|"
    r".{0,80}\b([Ff]ailed|ERROR|CRITICAL)(:|\]| -| \|) "
)
# What may follow an error, or be wedged into it, and tells nothing.
_NOISE = re.compile(
    r"\s*$|frame #\d+|\[?[WI]\d{3,4} |wandb: |.*Warning: |\s*warnings\.warn|.*\d%\||"
    r"Exception raised from "
)
_PROGRESS = re.compile(r"^\W*(step|epoch|iter|iteration|batch)\b\W{0,3}\d|\bloss\b\W{1,4}\d", re.IGNORECASE)
# What may stand before a traceback: that it follows from the last one, or that it ended nothing.
_CHAINED = ("During handling of the above", "The above exception was", "Original Traceback")
_HARMLESS = ("Exception ignored", "Exception in thread")
# These only report that a child process or a thread has failed.
_WRAPPER = re.compile(r"CalledProcessError|Process(Exited|Raised)Exception|exited unexpectedly")
# These break a process in ways that show only in a later error.
_LINGERING = ("gpu_fault", "shared_memory")
_MAX_CHAIN_LENGTH = 20
# After this many other lines, an error is taken to have been handled.
_MAX_LINES_AFTER = 15
_SHOWN_LINES = 12


@dataclass(frozen=True)
class Fault:
    cause: str
    time: float
    lines: list[Line]
    said: str
    exception: str | None = None
    name: str = ""  # of what is missing or wrong

    @property
    def is_echo(self) -> bool:
        """Whether it only follows from another rank's trouble."""
        return self.cause in (LOST_PEER, TIMEOUT)


@dataclass
class _Error:
    lines: list[Line]
    exception: str | None = None
    said: int = 0  # where its words begin among the lines

    def fault(self, began: float) -> Fault | None:
        words = self.lines[self.said :]
        shown = self.lines[max(0, self.said - _SHOWN_LINES // 2) :][:_SHOWN_LINES]
        for cause, sign in _SIGNS.items():
            for line in words:
                if found := sign.search(line.text):
                    proof = shown if line in shown else [*shown[:-1], line]
                    name = next(filter(None, found.groupdict().values()), "")
                    return Fault(cause, began, proof, line.text.strip(), self.exception, name)
        return Fault("exception", began, shown, words[0].text, self.exception) if self.exception else None

    @cached_property
    def cause(self) -> str | None:
        """Ask once its words are complete."""
        fault = self.fault(0)
        return fault.cause if fault else None

    @property
    def is_sequel(self) -> bool:
        """By its first words."""
        said = self.lines[self.said].text
        return any(sign.search(said) for sign in (_WRAPPER, _SIGNS[LOST_PEER], _SIGNS[TIMEOUT]))


def fault_in(lines: Sequence[Line]) -> Fault | None:
    """The error that a rank ended with. Of a chain, a known one counts before the last."""
    errors = _final_errors(
        [line for line in lines if not _NOISE.match(line.text) or "Error: " in line.text[:80]]
    )
    faults = [fault for error in errors if (fault := error.fault(errors[0].lines[0].time))]
    return max(
        reversed(faults), key=lambda fault: (not fault.is_echo, fault.cause != "exception"), default=None
    )


def _final_errors(lines: list[Line]) -> list[_Error]:
    errors: list[_Error] = []
    frames: list[Line] = []
    others, heading = 0, ""
    for line in lines:
        text = line.text
        heading = text if text.startswith(_CHAINED + _HARMLESS) else heading
        if _TRACEBACK.match(text) or (frames and text[:1] in " \t│╰"):
            frames.append(line)
        elif frames and (raised := _EXCEPTION.match(text)):
            errors = _after(errors, _Error([*frames, line], raised[1], len(frames)), heading)
            frames, others, heading = [], 0, ""
        elif _BARE.match(text):
            errors.append(_Error([line]))
            others = 0
        elif text == heading:
            continue
        elif _PROGRESS.search(text) or (others := others + 1) > _MAX_LINES_AFTER:
            errors, frames = [], []  # it went on
        elif errors:
            errors[-1].lines.append(line)
    return errors[:1] + errors[1:][-_MAX_CHAIN_LENGTH:]


def _after(earlier: list[_Error], error: _Error, heading: str) -> list[_Error]:
    """A traceback that has no link to the errors before it shows that they were handled."""
    if earlier and heading.startswith(_HARMLESS):
        return earlier
    if heading.startswith(_CHAINED) or error.is_sequel:
        return [*earlier, error]
    return [*(each for each in earlier if each.cause in _LINGERING), error]
