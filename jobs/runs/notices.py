"""Decide who is to hear of a job's end. `jobs.notices` does the sending."""

from django.conf import settings

from jobs import hints
from jobs.accounts.models import Team, User
from jobs.runs.models import FINAL_STATES, Job, Notice, State
from jobs.secrets import vault
from jobs.secrets.models import Secret
from runyard.errors import RunyardError, SpecError, suggest
from runyard.spec import Notify


def pin(user: User, team: Team, notify: Notify) -> dict[str, int]:
    """Refuses what could never be sent."""
    errors = {}
    if notify.email and not settings.RUNYARD_SENDS_EMAIL:
        errors["notify.email"] = "This server sends no email. An admin can set RUNYARD_EMAIL_URL."
    elif notify.email and not user.email:
        errors["notify.email"] = "Your account has no email address. Add it on your account page."
    usable = dict(Secret.objects.usable_in(user, team).values_list("name", "pk"))
    if notify.webhook and notify.webhook not in usable:
        advice = suggest(notify.webhook, usable) or "Save the URL with `runyard secret create NAME`."
        errors["notify.webhook"] = f"Neither you nor the team {team} has a secret of this name. {advice}"
    elif notify.webhook and not _holds_url(usable[notify.webhook]):
        errors["notify.webhook"] = "This secret does not hold an http or https URL."
    if errors:
        raise SpecError(errors)
    return {"webhook": usable[notify.webhook]} if notify.webhook else {}


def _holds_url(secret_id: int) -> bool:
    try:
        return is_url(vault.reveal(Secret.objects.get(pk=secret_id)))
    except RunyardError:  # its key is lost
        return False


def is_url(text: str) -> bool:
    return text.strip().lower().startswith(("http://", "https://"))


def post(job: Job) -> None:
    """Call in the transaction that ends the job. A sweep tells of each failure, and once of its own end."""
    if not (wanted := job.spec.get("notify")):
        return
    ends_sweep = bool(job.sweep and not job.sweep.jobs.exclude(state__in=FINAL_STATES).exists())
    has_finished = wanted.get("when", "finish") == "finish" and (ends_sweep or not job.sweep)
    if job.state == State.FAILED or has_finished:
        _make(job, ends_sweep=ends_sweep)


def post_finding(job: Job, words: str) -> None:
    """Whoever wants to hear of a failure wants to hear of this."""
    if job.spec.get("notify"):
        _make(job, finding=words)


def _make(job: Job, **fields: object) -> None:
    for channel in Notice.Channel:
        if job.spec["notify"].get(channel):
            Notice.objects.create(job=job, channel=channel, **fields)
    hints.send_task(hints.NOTIFY)
