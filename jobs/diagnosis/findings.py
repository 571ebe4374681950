"""Record a finding, tell the job's owner, and carry out the job's policy."""

from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.diagnosis.models import Action, Finding, Kind
from jobs.runs import lifecycle, notices
from jobs.runs.models import Attempt, Event, Job, Reason, State
from runyard.spec import Watch

# Which key of the policy decides, and the reason that a stopped job ends with.
_POLICIES: dict[str, tuple[str, Reason]] = {
    Kind.DIVERGED: ("diverged", Reason.DIVERGED),
    Kind.STUCK: ("stuck", Reason.STUCK),
    Kind.IDLE_GPU: ("wasteful", Reason.WASTEFUL),
    Kind.STARVED_LOADER: ("wasteful", Reason.WASTEFUL),
}


@dataclass(frozen=True)
class Found:
    kind: Kind
    summary: str
    advice: str
    details: dict[str, Any] = field(default_factory=dict)


def policy_of(job: Job) -> Watch:
    return Watch(**job.spec.get("watch") or {})


def reason_for(finding: Finding) -> Reason:
    return _POLICIES[finding.kind][1]


def of_job(job: Job) -> list[Finding]:
    return list(Finding.objects.filter(attempt__job=job).select_related("attempt"))


@transaction.atomic
def record(attempt: Attempt, found: Found) -> None:
    """Once for each attempt and kind. One that comes back is shown again, and not announced."""
    job = lifecycle.locked(attempt.job_id)
    if not attempt.replicas.filter(released_at=None).exists():
        return
    words = {"summary": found.summary, "advice": found.advice, "details": found.details, "cleared_at": None}
    finding, is_new = Finding.objects.update_or_create(attempt=attempt, kind=found.kind, defaults=words)
    if is_new:
        Event.objects.create(job=job, message=found.summary)
        notices.post_finding(job, f"{found.summary} {found.advice}")
    acts = found.kind in _POLICIES and getattr(policy_of(job), _POLICIES[found.kind][0]) != "tell"
    # Even if it is stopping for another reason, it must not go on from a checkpoint that has diverged.
    if acts and (found.kind == Kind.DIVERGED or job.state != State.STOPPING):
        finding.action = Action.STOPPED
        finding.save(update_fields=["action"])
        lifecycle.stop(job, reason_for(finding), found.summary)
    hints.announce(hints.state_changed, job_id=job.pk)


def clear(finding: Finding) -> None:
    if Finding.objects.filter(pk=finding.pk, action=Action.TOLD, cleared_at=None).update(
        cleared_at=timezone.now()
    ):
        Event.objects.create(job_id=finding.attempt.job_id, message="The job makes steps again.")
        hints.announce(hints.state_changed, job_id=finding.attempt.job_id)
