"""Which instance a job that names an accelerator gets. Pure: no database, no clock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jobs.compute.gpu_names import model_of, stated_gigabytes

# A card reports less than its box says: the 24 GB of an L4 are 22 GiB.
_LEAST_SHARE_OF_STATED_MEMORY = 0.9


@dataclass(frozen=True)
class Candidate:
    cluster: str
    instance: str
    gpus: int
    hourly_price: float | None = None
    free: bool = True  # the job would start at once, with the queue served first
    jobs_queued: int = 0
    gpu_memory_bytes: int = 0
    cpus: int = 1
    obstacle: str = ""  # why it cannot run this job at all


@dataclass(frozen=True)
class Choice:
    chosen: Candidate
    reason: str
    passed_over: list[tuple[Candidate, str]]  # the next best first, each with why


def is_of_type(gpu_kind: str, wanted: str) -> bool:
    """Whether a kind such as `a100.80g` is what someone means by "NVIDIA A100" or "A100-80GB"."""
    model, memory, stated = model_of(gpu_kind), stated_gigabytes(gpu_kind), stated_gigabytes(wanted)
    if stated is not None and not stated * _LEAST_SHARE_OF_STATED_MEMORY <= (memory or 0) <= stated:
        return False
    return bool(model) and model_of(wanted) in (model, re.sub("^[rg]tx|nvl$", "", model))


def choose(candidates: Sequence[Candidate]) -> Choice:
    """The chosen has an obstacle only if all have one. Of equals, the earlier wins."""
    chosen, *others = ranked = sorted(candidates, key=_rank)
    usable = [candidate for candidate in ranked if not candidate.obstacle]
    return Choice(chosen, _reason(chosen, usable), [(other, _why_not(other, chosen)) for other in others])


def _standing(candidate: Candidate) -> dict[str, float]:
    """What decides, weightiest first, under the words for losing on it. Less is better."""
    return {
        "It cannot run this job.": bool(candidate.obstacle),
        "It was not free.": not candidate.free,
        "It has no price.": candidate.hourly_price is None,
        "It costs more.": candidate.hourly_price or 0,
        "It has more GPUs.": candidate.gpus,
        "Its queue was longer.": 0 if candidate.free else candidate.jobs_queued,
        "Its GPUs are larger.": candidate.gpu_memory_bytes,
        "It has more CPUs.": candidate.cpus,
    }


def _rank(candidate: Candidate) -> list[float]:
    return list(_standing(candidate).values())


def _why_not(other: Candidate, chosen: Candidate) -> str:
    best = _standing(chosen)
    lost_on = (words for words, value in _standing(other).items() if value != best[words])
    return other.obstacle or next(lost_on, "It is as good, and listed later.")


def _reason(chosen: Candidate, usable: Sequence[Candidate]) -> str:
    priced = chosen.hourly_price is not None
    if chosen.obstacle:
        return chosen.obstacle
    if len(usable) == 1:
        wait = "" if chosen.free else " It was not free, so the job queued."
        return f"The only instance that fits.{wait}"
    if not chosen.free:
        best = "cheapest" if priced else "smallest"
        return f"No instance that fits was free, so the job queued for the {best}."
    if not usable[1].free:
        return "The only free instance that fits."
    if priced:
        return "The cheapest free instance that fits."
    return "The smallest free instance that fits; no prices are set for those."
