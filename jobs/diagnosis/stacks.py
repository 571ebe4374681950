"""Group the ranks' stacks, and find the odd one. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Text = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]


class Process(BaseModel):
    """As `training.supervisor.stacks` describes it. In a pod, the job could have written that."""

    rank: Annotated[int, Field(ge=0, lt=10**6)] | None
    frames: Annotated[list[tuple[Text, Text, int]], Field(min_length=1, max_length=100)]
    activity: Literal["waiting", "aside", "loading", "working"]
    moves: bool
    busy: bool


@dataclass(frozen=True)
class Group:
    name: str
    ranks: list[int]
    replicas: list[int]
    frames: list[dict[str, Any]]  # innermost first
    waiting: bool
    odd: bool


@dataclass(frozen=True)
class Picture:
    summary: str
    groups: list[Group]
    odd_ranks: list[int]
    # Why some replicas are not in it.
    gaps: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def picture(by_replica: Mapping[int, Sequence[Process]], gaps: Sequence[str] = ()) -> Picture:
    alike: dict[object, list[tuple[int, Process]]] = defaultdict(list)
    for replica, own in by_replica.items():
        for process in own:
            alike[tuple(process.frames)].append((replica, process))
    sets = sorted(alike.values(), key=len)
    odd = _odd(sets)
    groups = sorted(
        (_group(each, each in odd, len(by_replica) > 1) for each in sets), key=lambda group: not group.odd
    )
    odd_ranks = sorted(rank for each in groups if each.odd for rank in each.ranks)
    return Picture(gaps[0] if gaps and not groups else _summary(groups), groups, odd_ranks, [*gaps])


def _odd(sets: list[list[tuple[int, Process]]]) -> list[list[tuple[int, Process]]]:
    """Those that the others wait for, or else those that stray from a majority."""
    elsewhere = [each for each in sets if each[0][1].activity != "waiting"]
    if 0 < len(elsewhere) < len(sets):
        return elsewhere
    return sets[:-1] if sets and 2 * len(sets[-1]) > sum(map(len, sets)) else []


def _group(members: list[tuple[int, Process]], odd: bool, has_replicas: bool) -> Group:
    first = members[0][1]
    ranks = sorted({process.rank for _, process in members if process.rank is not None})
    replicas = sorted({replica for replica, _ in members})
    name = f"{'Ranks' if ranks[1:] else 'Rank'} {_runs(ranks)}"
    if not ranks:
        name = f"{len(members)} processes" if members[1:] else "A process"
        name += f" on {'replicas' if replicas[1:] else 'replica'} {_runs(replicas)}" if has_replicas else ""
    frames = [{"function": function, "file": file, "line": line} for function, file, line in first.frames]
    return Group(name, ranks, replicas, frames, first.activity == "waiting", odd)


def _summary(groups: list[Group]) -> str:
    if not groups:
        return "No Python process is at work in the job."
    sentences = [f"{group.name} {_verb(group)} in {_place(group)}." for group in groups[:3]]
    return " ".join(sentences + (["Others are elsewhere."] if groups[3:] else []))


def _verb(group: Group) -> str:
    is_one = group.name.startswith(("Rank ", "A "))
    return ("waits" if is_one else "wait") if group.waiting else "is" if is_one else "are"


def _place(group: Group) -> str:
    """The innermost function, and the line of the job's own code that led there."""
    own = next((each for each in group.frames if "/lib/python" not in each["file"]), group.frames[0])
    return f"{group.frames[0]['function']}, at {own['file'].rpartition('/')[2]}:{own['line']}"


def _runs(numbers: list[int]) -> str:
    """As in 0-2, 5."""
    starts = [each for each in numbers if each - 1 not in numbers]
    ends = [each for each in numbers if each + 1 not in numbers]
    return ", ".join(
        f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)
    )
