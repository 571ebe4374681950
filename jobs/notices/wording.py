"""What a notice says."""

from collections import Counter
from dataclasses import dataclass

from django.conf import settings

from jobs import home
from jobs.runs.models import Notice, State

_ENDS = {State.SUCCEEDED.value: "succeeded", State.FAILED.value: "failed", State.KILLED.value: "was killed"}


@dataclass(frozen=True)
class Wording:
    subject: str
    detail: str
    url: str
    event: str = "ended"


def of(notice: Notice) -> Wording:
    job, url_file = notice.job, home.current().url
    server = settings.RUNYARD_PUBLIC_URL or (url_file.read_text().strip() if url_file.exists() else "")
    if notice.finding:
        subject = f"Job {job.pk} needs a look: {job.name}"
        return Wording(subject, notice.finding, f"{server}/jobs/{job.pk}/", "finding")
    cause = (job.diagnosis or {}).get("summary", job.message)
    subject = f"Job {job.pk} {_ENDS[job.state]}: {job.name}"
    if not (notice.ends_sweep and job.sweep):
        return Wording(subject, cause, f"{server}/jobs/{job.pk}/")
    states = Counter(job.sweep.jobs.values_list("state", flat=True))
    detail = ", ".join(f"{count} {state}" for state, count in states.most_common()) + "."
    if job.state == State.FAILED:
        detail += f"\n{subject}. {cause}"
    return Wording(
        f"Sweep {job.sweep.pk} has ended: {job.sweep.name}", detail, f"{server}/sweeps/{job.sweep.pk}/"
    )
