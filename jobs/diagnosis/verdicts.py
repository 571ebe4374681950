"""How an attempt ends that its policy has stopped."""

from jobs.diagnosis import checkpoints, findings
from jobs.diagnosis.models import Action, Finding, Kind
from jobs.runs.models import Attempt, Job, Reason, State
from jobs.runs.outcome import Outcome
from runyard.errors import RunyardError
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
        State.KILLED if reason == Reason.WASTEFUL else State.FAILED, reason, finding.summary, own.exit_code
    )


def rollbacks_of(job: Job) -> int:
    return Finding.objects.filter(attempt__job=job, action=Action.ROLLED_BACK).count()


def lr_scale_of(job: Job) -> float:
    return findings.policy_of(job).lr_factor ** rollbacks_of(job)


def _roll_back(job: Job, finding: Finding, own: Outcome) -> Outcome:
    def failure(why: str) -> Outcome:
        return Outcome(State.FAILED, Reason.DIVERGED, f"{finding.summary} {why}", own.exit_code)

    healthy, tainted = checkpoints.sort(finding)
    if not healthy:
        return failure("It has no checkpoint from before that.")
    if rollbacks_of(job) >= (allowed := findings.policy_of(job).rollbacks):
        return failure(f"It has had its {count_of(allowed, 'rollback')}.")
    try:
        checkpoints.set_aside(finding, tainted)
    except (RunyardError, OSError) as error:
        return failure(f"It cannot go back, since its later checkpoints cannot be set aside: {error}")
    healthy[-1].save()
    step, scale = healthy[-1].step, lr_scale_of(job) * findings.policy_of(job).lr_factor
    finding.action = Action.ROLLED_BACK
    finding.details |= {"checkpoint_step": step, "lr_scale": scale}
    finding.save()
    outlook = f"It goes back to step {step}, with {scale:.4g} times its learning rate."
    return Outcome(State.QUEUED, Reason.DIVERGED, f"{finding.summary} {outlook}")
