"""Which rank broke first. Pure."""

import re
import signal
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from jobs.diagnosis.failures.endings import Endings, Line, Source
from jobs.diagnosis.failures.signs import TIMEOUT, Fault, fault_in
from training.supervisor.spool import ExitRecord

_OUR_TORCHRUN = re.compile(r"\bRank (\d+) (?:exited with code (\d+)|was ended by signal (\d+)|used the most)")
# A torchrun that the job's own command has started.
_GIVING_UP = re.compile(r"closing signal SIG|failed \(exitcode: ")
_ROOT_CAUSE = re.compile(r"\brank +: (\d+).*\n.*exitcode +: (-?\d+)")
_LATE_RANK = re.compile(r"Ranks? (\d+)[\d, ]* failed to pass monitoredBarrier")
# A shell turns these into exit codes. Others above 128 are too often a program's own choice.
_FATAL = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
_LAST_LINES = 12
# A rank that only exits may have noticed another's error this long before.
_NOTICED_SECONDS = 5


@dataclass(frozen=True)
class Death:
    """A rank, or a whole command, that is known to have failed."""

    source: Source
    time: float
    signal: int | None = None


@dataclass(frozen=True)
class Blame:
    cause: str
    source: Source
    lines: list[Line]
    fault: Fault | None = None
    signal: int | None = None
    # The ranks that lost their connection or their patience.
    witnesses: list[Source] = field(default_factory=list)
    # False if no rank stands out, and `source` is only the first witness.
    is_culprit: bool = True


def death_in(replica: int, record: ExitRecord, endings: Endings) -> Death:
    """Takes the report of a job's own torchrun off the endings, since its traceback is never the cause."""
    if named := _OUR_TORCHRUN.search(record.message):
        return Death(Source(replica, int(named[1])), record.time, int(named[3]) if named[3] else None)
    plain = list(endings[Source(replica, None)])
    start = next((index for index, line in enumerate(plain) if _GIVING_UP.search(line.text)), len(plain))
    if report := _ROOT_CAUSE.search(
        "\n".join(line.text for line in plain[start:]).partition("Root Cause")[2]
    ):
        for _ in plain[start:]:
            endings[Source(replica, None)].pop()
        code = int(report[2][:9])
        return Death(Source(replica, int(report[1][:9])), plain[start].time, -code if code < 0 else None)
    number = (record.exit_code or 0) - 128
    return Death(Source(replica, None), record.time, number if number in _FATAL else None)


def first(deaths: list[Death], endings: Endings, ranks: Mapping[int, int], late: Collection[int]) -> Blame:
    """`ranks` has the replica of each that is known to exist. `late` are those that held the others up."""
    faults = {source: fault for source, lines in endings.items() if (fault := fault_in(lines))}
    witnesses = sorted((each for each in faults if faults[each].is_echo), key=lambda each: faults[each].time)
    explained = [_explain(death, faults, endings) for death in deaths]
    own = [(time, blame) for time, blame in explained if not (blame.fault and blame.fault.is_echo)]
    # An error in a rank that did not die of it may have been handled, so it counts only for want of better.
    others = [
        (fault.time, Blame(fault.cause, each, fault.lines, fault))
        for each, fault in faults.items()
        if not fault.is_echo
    ]
    if own:
        time, found = min(own, key=lambda each: each[0])
        if found.cause == "unknown":
            noticed = (each for each in others if time - _NOTICED_SECONDS <= each[0] <= time)
            found = min(noticed, key=lambda each: each[0], default=(time, found))[1]
    elif others:
        found = max(others, key=lambda each: each[0])[1]
    else:
        found = _absentee(witnesses, faults, ranks, late)
    return replace(
        found, witnesses=[each for each in witnesses if each != found.source or not found.is_culprit]
    )


def names_rank(message: str) -> bool:
    return bool(_OUR_TORCHRUN.search(message))


def last_lines(endings: Endings, source: Source) -> list[Line]:
    own = endings.get(source) or sorted(
        (line for each, lines in endings.items() if each.replica == source.replica for line in lines),
        key=lambda line: line.time,
    )
    return list(own)[-_LAST_LINES:]


def signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def _explain(death: Death, faults: Mapping[Source, Fault], endings: Endings) -> tuple[float, Blame]:
    source = death.source
    # Until it has joined the others, a rank of the job's own torchrun prints with no label.
    fault = faults.get(source) or faults.get(Source(source.replica, None))
    if fault is None and source.rank is None:
        ranked = [each for each in faults if each.replica == source.replica]
        source = min(ranked, key=lambda each: (faults[each].is_echo, faults[each].time), default=source)
        fault = faults.get(source)
    # These two follow an error that was printed. Any other signal comes unannounced.
    if death.signal and not (fault and death.signal in (signal.SIGABRT, signal.SIGBUS)):
        return death.time, Blame(
            "signal", death.source, last_lines(endings, death.source), signal=death.signal
        )
    if fault:
        return fault.time, Blame(fault.cause, source, fault.lines, fault, death.signal)
    return death.time, Blame("unknown", source, last_lines(endings, source))


def _absentee(
    witnesses: list[Source], faults: Mapping[Source, Fault], ranks: Mapping[int, int], late: Collection[int]
) -> Blame:
    """All that is known is that some ranks missed another."""
    witness = next((each for each in witnesses if faults[each].cause == TIMEOUT), witnesses[0])
    fault = faults[witness]
    named = [int(found[1][:9]) for each in witnesses if (found := _LATE_RANK.search(faults[each].said))]
    silent = named or [*late] or sorted(set(ranks) - {each.rank for each in witnesses})
    if len(set(silent)) == 1 and silent[0] in ranks:
        return Blame(fault.cause, Source(ranks[silent[0]], silent[0]), fault.lines, fault)
    return Blame(fault.cause, witness, fault.lines, fault, is_culprit=False)
