"""Send one notice. A failure is a RunyardError whose message holds no secret."""

import html
import json
import smtplib
from contextlib import closing

from django.core.mail import send_mail

from jobs.notices.wording import Wording
from jobs.runs.models import Job
from jobs.runs.notices import is_url
from jobs.secrets import vault
from jobs.secrets.models import Secret
from jobs.transfers.remote import guard
from jobs.transfers.remote.web import Web
from runyard.errors import RunyardError


class Hopeless(RunyardError):
    """Trying again would not help."""


def email(job: Job, wording: Wording) -> None:
    body = "\n\n".join(filter(None, [wording.subject, wording.detail, wording.url]))
    if not job.owner.email:
        raise Hopeless(f"{job.owner} has no email address.")
    try:
        send_mail(f"[Runyard] {' '.join(wording.subject.split())}", body, None, [job.owner.email])
    except smtplib.SMTPException as error:
        raise RunyardError(f"The mail server refused it: {error}") from None
    except (OSError, ValueError) as error:
        raise RunyardError(f"The mail server cannot be reached: {guard.cause(error)}.") from None


def webhook(job: Job, wording: Wording) -> None:
    secret = Secret.objects.filter(pk=job.resolved["notify"]["webhook"]).first()
    if secret is None:
        raise Hopeless("The secret with its URL was deleted.")
    url = vault.reveal(secret).strip()
    if not is_url(url):
        raise Hopeless(f"The secret {secret.name} does not hold an http or https URL.")
    # Slack reads these three as markup, with which a job's name could call a whole channel.
    text = html.escape("\n".join(filter(None, [wording.subject, wording.detail])), quote=False)
    facts = {"id": job.pk, "name": job.name, "state": job.state, "reason": job.reason, "sweep": job.sweep_id}
    body = {
        "text": f"{text}\n{wording.url}",
        "mrkdwn": False,
        "event": wording.event,
        "job": facts | {"exit_code": job.exit_code},
    }
    with closing(Web(url)) as web:
        status = web.post(url, json.dumps(body).encode(), "application/json")
    if status >= 300:
        kind = RunyardError if status >= 500 or status in (408, 429) else Hopeless
        raise kind(f"The receiver answered with status {status}.")
