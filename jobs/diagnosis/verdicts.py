"""How an attempt ends that its policy has stopped, and where a diverged one goes back to."""

from contextlib import suppress

from jobs.diagnosis import findings
from jobs.diagnosis.models import Action, Finding, Kind
from jobs.runs.models import Attempt, Job, Reason, State
from jobs.runs.outcome import Outcome
from runyard.units import count_of


def overrule(job: Job, attempt: Attempt, own: Outcome) -> Outcome | None:
    """Call once its processes are gone, in the transaction that ends it."""
    stopping = attempt.findings.filter(action=Action.STOPPED)
    finding = stopping.filter(kind=Kind.DIVERGED).first() or stopping.first()
    # A job that diverged has failed even if it ran to its end before it was stopped.
    if finding is None or (own.state == State.SUCCEEDED and finding.kind != Kind.DIVERGED):
        return None
    reason = findings.reason_for(finding)
    if finding.kind == Kind.DIVERGED and findings.policy_of(job).diverged == "rollback":
        return _roll_back(job, finding, own)
    return Outcome(
        State.KILLED if reason == Reason.IDLE else State.FAILED, reason, finding.summary, own.exit_code
    )


def rollbacks_of(job: Job) -> int:
    return Finding.objects.filter(attempt__job=job, action=Action.ROLLED_BACK).count()


def lr_scale_of(job: Job) -> float:
    return findings.policy_of(job).lr_factor ** rollbacks_of(job)


def _roll_back(job: Job, finding: Finding, own: Outcome) -> Outcome:
    allowed, last = findings.policy_of(job).rollbacks, finding.details["healthy_until"]
    kept = [each for each in job.checkpoints.all() if each.is_in_results]
    healthy = [each for each in kept if each.step <= last]
    if rollbacks_of(job) >= allowed or not healthy:
        why = (
            f"It has had its {count_of(allowed, 'rollback')}."
            if healthy
            else "It has no checkpoint from before that."
        )
        return Outcome(State.FAILED, Reason.DIVERGED, f"{finding.summary} {why}", own.exit_code)
    # Or a program that takes its newest checkpoint would go on from one that has diverged.
    for checkpoint in (each for each in kept if each.step > last):
        with suppress(FileNotFoundError):
            job.results.move(
                checkpoint.path,
                f"diverged/attempt-{finding.attempt.number}-{checkpoint.path.replace('/', '-')}",
            )
    job.checkpoints.filter(step__gt=last).exclude(path__startswith="/").delete()
    finding.action = Action.ROLLED_BACK
    finding.details["checkpoint"] = healthy[-1].step
    finding.save()
    finding.details["lr_scale"] = scale = lr_scale_of(job)
    finding.save(update_fields=["details"])
    outlook = f"It goes back to step {healthy[-1].step}, with {scale:.4g} times its learning rate."
    return Outcome(State.QUEUED, Reason.DIVERGED, f"{finding.summary} {outlook}")
