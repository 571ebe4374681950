"""A failed job's diagnosis, as the API gives it."""

import logging
import re
import time
from dataclasses import asdict, replace
from typing import Any

from jobs.diagnosis.failures import blame, endings, fixes, wording
from jobs.diagnosis.failures.blame import Blame
from jobs.diagnosis.failures.endings import Source
from jobs.diagnosis.models import Finding, Kind
from jobs.runs.models import Job, Reason, Replica, State
from jobs.telemetry.models import Feed
from runyard.units import count_of

logger = logging.getLogger(__name__)

# For reading the logs of very many ranks, in the transaction that ends the job.
_SEARCH_SECONDS = 1.2
_BY_REASON: dict[str, str] = {Reason.OUT_OF_MEMORY: "host_out_of_memory", Reason.LOST: "lost_node"}
# See `training.supervisor.meters.xids`. Other numbers are mostly a program's own doing, or were corrected.
_XID = re.compile(r"The GPU \S+ reported Xid (48|64|74|79|95|119|120|140) in attempt \d+\.")
_MAY_BE_THE_GPU = ("exception", "signal", "unknown", "gpu_fault", "collective_timeout", "lost_peer")


def note(job: Job) -> None:
    """Call in the transaction that has ended it."""
    try:
        diagnosis = of(job)
    except Exception:  # the job must end all the same
        logger.exception("Could not diagnose job %s", job.pk)
    else:
        Job.objects.filter(pk=job.pk).update(diagnosis=diagnosis)


def stored(job: Job) -> dict[str, Any] | None:
    """Reads no file. A job that failed before it ran, or could not be diagnosed, has only its message."""
    if job.state != State.FAILED or not job.message:
        return None
    cause = _BY_REASON.get(job.reason, "unknown" if job.reason == Reason.EXIT else job.reason)
    plain: dict[str, Any] = {
        "summary": job.message,
        "phase": job.phase or None,
        "cause": cause,
        "advice": "",
        "lines": [],
    }
    return plain | dict.fromkeys(("replica", "rank", "exception", "signal", "fix")) | (job.diagnosis or {})


def of(job: Job) -> dict[str, Any] | None:
    found = stored(job)
    newest = job.attempts.order_by("number").last()
    if found is None or newest is None or job.diagnosis or job.reason == Reason.SETUP:
        return found
    replicas = list(newest.replicas.select_related("attempt").order_by("index"))
    findings = {finding.kind: finding for finding in newest.findings.filter(cleared_at=None)}
    name = printed = ""
    if job.reason in (Reason.DIVERGED, Reason.STUCK) and job.reason in findings:
        found["advice"] = findings[job.reason].advice
    elif job.reason in (Reason.EXIT, Reason.OUT_OF_MEMORY, Reason.LOST) and (
        first := _first(job, replicas, findings)
    ):
        culprit, printed = first
        found |= _described(job, culprit)
        name = culprit.fault.name if culprit.fault else ""
    else:
        found["advice"] = wording.advice(found["cause"])
    if found["cause"] in _MAY_BE_THE_GPU:
        notices = job.events.filter(state="", message__endswith=f" in attempt {newest.number}.")
        if xid := next(filter(_XID.fullmatch, notices.values_list("message", flat=True)), None):
            found |= {
                "cause": "gpu_fault",
                "summary": f"{xid} {found['summary']}",
                "advice": wording.advice("gpu_fault"),
            }
    fix = fixes.of(job, found["cause"], name, printed)
    return found | {"fix": fix and asdict(fix)}


def _first(job: Job, replicas: list[Replica], findings: dict[str, Finding]) -> tuple[Blame, str] | None:
    """With the end of that rank's output."""
    ends, deadline = endings.new(), time.monotonic() + _SEARCH_SECONDS
    failed = {
        each.index: record
        for each in replicas
        if (record := each.record) and record.cause == job.reason and not record.is_success
    }
    if not failed:
        return None
    for replica in sorted(replicas, key=lambda each: each.index not in failed):
        if not ends or time.monotonic() < deadline:
            endings.read_tail(ends, replica.spool.log, replica.index)
    deaths = sorted((blame.death_in(*each, ends) for each in failed.items()), key=lambda death: death.time)
    has_pipes = bool(job.spec.get("script") or job.spec.get("recipe"))
    each_has = job.resolved["processes"] if has_pipes else 0
    ranks = {rank: rank // each_has for rank in range(each_has * len(replicas))}
    paces = Feed.objects.filter(replica__in=replicas).values_list("replica__index", "pace")
    last_heard = {
        (index, rank): end for index, pace in paces if pace for rank, end in pace["last_heard"].items()
    }
    for source in [
        *(death.source for death in deaths),
        *(Source(place, rank) for rank, place in ranks.items()),
    ]:
        end = last_heard.get((source.replica, str(source.rank)))
        if end and not ends.get(source) and time.monotonic() < deadline:
            endings.read_back(ends, replicas[source.replica].spool.log, source, end)
    if job.reason == Reason.EXIT:
        ranks |= {
            source.rank: source.replica for source, lines in ends.items() if source.rank is not None and lines
        }
        late = findings[Kind.STUCK].details["odd_ranks"] if Kind.STUCK in findings else []
        found = blame.first(deaths, ends, ranks, late)
    else:
        found = Blame(_BY_REASON[job.reason], deaths[0].source, blame.last_lines(ends, deaths[0].source))
        if job.reason == Reason.LOST and failed[found.source.replica].exit_code == 0:  # only its outputs were
            found = replace(found, cause="disk_full" if "No space left" in job.message else "unknown")
    own = [*ends[Source(found.source.replica, None)], *ends[found.source]]
    return found, "\n".join(line.text for line in own)


def _described(job: Job, found: Blame) -> dict[str, Any]:
    source, fault = found.source, found.fault
    described: dict[str, Any] = {
        "cause": found.cause,
        "replica": source.replica,
        "rank": source.rank,
        "exception": fault and fault.exception,
        "signal": found.signal and blame.signal_name(found.signal),
        "lines": [{"replica": line.replica, "id": line.id, "text": line.text} for line in found.lines],
        "advice": wording.advice(found.cause, found.signal),
    }
    # A recipe's own error is the job's message already, and says what to do.
    if job.spec.get("recipe") and job.reason == Reason.EXIT and not blame.names_rank(job.message):
        return described | ({} if fault else {"cause": "recipe", "advice": ""})
    if happened := wording.happened(found):
        echoes = len(found.witnesses) if found.is_culprit and not (fault and fault.is_echo) else 0
        aside = f" {count_of(echoes, 'other rank')} failed only for want of it." if echoes else ""
        described["summary"] = f"{_subject(job, source)} {happened}.{aside}"
    return described


def _subject(job: Job, source: Source) -> str:
    if source.rank is None:
        return f"Replica {source.replica}" if job.replica_count > 1 else "The command"
    return f"Rank {source.rank}" + (f" on replica {source.replica}" if job.replica_count > 1 else "")
