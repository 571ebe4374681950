"""Read squeue's answer, and what Slurm leaves in a job's output once it has forgotten the job."""

import re
from collections import defaultdict
from dataclasses import dataclass

from jobs.executors.engines.engine import Ending, Sight
from jobs.executors.engines.slurm.login import last_lines

# Ended jobs stay listed for MinJobAge. `--json` would list every user's, and needs plugins.
QUERY = (
    "--me",
    "--noheader",
    "--all",
    "--states=all",
    "--Format=JobID:|,Name:|,State:|,PreemptTime:|,Reason:|",
)
_ROW = re.compile(r"^(\d+)\|([^|\n]*)\|([A-Z_]+)\|([^|\n]*)\|([^\n]*)\|$", re.MULTILINE)
_TIME_LIMIT = Ending("time_limit", "Slurm ended the job at its time limit.")
_NODE_FAILED = Ending("lost", "Slurm lost one of the job's nodes.")
_ENDINGS = {
    "CANCELLED": Ending("cancelled", "The job was cancelled in Slurm."),
    "TIMEOUT": _TIME_LIMIT,
    "DEADLINE": _TIME_LIMIT,
    "PREEMPTED": Ending("preempted", "Slurm preempted the job for one of a higher priority."),
    "NODE_FAIL": _NODE_FAILED,
    "BOOT_FAIL": _NODE_FAILED,
    "OUT_OF_MEMORY": Ending("out_of_memory", "Slurm says that the job ran out of memory."),
}
_OVER = (*_ENDINGS, "COMPLETED", "FAILED", "REVOKED")
# The first that is found tells.
_IN_OUTPUT = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "[Ee]xceeded job memory limit": "OUT_OF_MEMORY",
    r"\*\*\* JOB \d+ ON \S+ CANCELLED": "CANCELLED",
    "oom[-_]kill event": "OUT_OF_MEMORY",
}
_NO_REASON = ("None", "")


@dataclass(frozen=True)
class Row:
    id: str
    state: str
    is_preempted: bool
    reason: str

    @property
    def is_over(self) -> bool:
        return self.state in _OVER


# By name, and by id.
Rows = defaultdict[str, list[Row]]


def rows_in(listing: str) -> Rows:
    rows: Rows = defaultdict(list)
    for number, name, state, preempted_at, reason in _ROW.findall(listing):
        for key in (number, *([name] if name.startswith("runyard-") else [])):
            rows[key].append(Row(number, state, preempted_at[:1].isdigit(), reason.strip()))
    return rows


def sight_of(row: Row | None, output: str) -> Sight:
    if row and not row.is_over:
        # With a grace time, the signal comes while the job is still running.
        return Sight(waiting=_waiting(row), ending=_ENDINGS["PREEMPTED"] if row.is_preempted else None)
    said = next((state for pattern, state in _IN_OUTPUT.items() if re.search(pattern, output)), "")
    # srun only says that a task failed.
    output = re.sub(r"(?m)^srun: .*", "", output).strip() or output
    if row is None:
        return Sight(True, _ENDINGS.get(said), last_words=last_lines(output) or "Slurm no longer lists it.")
    state = "PREEMPTED" if row.is_preempted else row.state
    if (state, said) == ("FAILED", "OUT_OF_MEMORY"):
        state = said
    return Sight(True, _ENDINGS.get(state), last_words=last_lines(output) or f"Its reason: {row.reason}.")


def _waiting(row: Row) -> str:
    if row.state in ("RUNNING", "COMPLETING"):
        return ""
    reason = "" if row.reason in _NO_REASON else f": {row.reason}"
    return f"Slurm has job {row.id} as {row.state.lower().replace('_', ' ')}{reason}."
