"""What a job has cost, at the price that its instance had when it was submitted."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from jobs.runs.models import PLACED_STATES, Job
from jobs.usage.hours import hours_held


@dataclass(frozen=True)
class Cost:
    amount: float
    currency: str
    hourly_price: float
    hours: float
    growing: bool
    as_of: datetime


def cost_of(job: Job) -> Cost | None:
    if job.companion_of_id or not (price := job.resolved.get("price")):
        return None
    now = timezone.now()
    hours = hours_held(job, now)
    amount = round(hours * price["hourly_price"], 4)
    return Cost(amount, price["currency"], price["hourly_price"], hours, job.state in PLACED_STATES, now)
