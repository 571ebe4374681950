"""Filters that every template has."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe
from django.utils.timesince import timeuntil

from jobs.registry.models import ModelVersion
from jobs.runs.models import PLACED_STATES, Job, Reason
from jobs.storage.models import DatasetVersion
from jobs.telemetry.columns import json_number
from runyard.units import format_amount, format_bytes, format_cost, format_duration, format_price

register = template.Library()
register.filter("bytes", format_bytes)
register.filter("amount", format_amount)
register.filter("price", format_price)
register.filter("cost", format_cost)
register.filter("span", format_duration)

_REASONS: dict[str, str] = {
    Reason.USER: "by its owner",
    Reason.ADMIN: "by an admin",
    Reason.SETUP: "in set-up",
    Reason.TIME_LIMIT: "time limit",
    Reason.OUT_OF_MEMORY: "out of memory",
    Reason.PREEMPTED: "preempted",
    Reason.IDLE: "idle",
    Reason.LOST: "lost",
    Reason.DIVERGED: "diverged",
    Reason.STUCK: "stuck",
    Reason.WASTEFUL: "wasteful",
}
_PHASES = {
    "image": "Getting the image",
    "code": "Getting the code",
    "requirements": "Installing the requirements",
    "start": "Starting the job",
}
# A message puts what a user wrote in double quotes, and backticks there are the user's own.
_QUOTED_OR_CODE = re.compile(r"&quot;.*?&quot;|(?<!`)`([^`\n]+)`(?!`)")


@register.filter
def with_code(message: object) -> str:
    """Messages are written for the terminal too, with commands between backticks."""
    return mark_safe(
        _QUOTED_OR_CODE.sub(lambda part: f"<code>{part[1]}</code>" if part[1] else part[0], escape(message))
    )


@register.filter
def moment(time: datetime | None) -> str:
    """The page's script turns this into a relative time, with the exact one on hover."""
    if time is None:
        return "–"
    return format_html('<time datetime="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M} UTC")


@register.filter
def lasting_until(since: datetime, until: datetime | None) -> str:
    """The page's script fills this in, and keeps it counting while there is no end."""
    return format_html(
        '<span data-since="{}" data-until="{}"></span>', since.isoformat(), until.isoformat() if until else ""
    )


@register.filter
def runtime(job: Job) -> str:
    if job.started_at is None:
        return "–"
    since, until = job.started_at, job.ended_at
    if job.used_runtime:  # what lay between its attempts does not count
        current = job.replica() if job.state in PLACED_STATES else None
        began = current.started_at if current else None
        since, until = (began or since) - timedelta(seconds=job.used_runtime), None if began else since
    return lasting_until(since, until)


@register.filter
def from_now(moment: datetime) -> str:
    now = timezone.now()
    return "within a minute" if moment - now < timedelta(minutes=1) else f"in about {timeuntil(moment, now)}"


@register.simple_tag
def currency() -> str:
    return settings.RUNYARD_CURRENCY


@register.filter
def any_priced(offers: Iterable[Any]) -> bool:
    return any(offer.instance.hourly_price is not None for offer in offers)


@register.filter
def reason_text(reason: str) -> str:
    return _REASONS.get(reason, "")


@register.filter
def phase_text(phase: str) -> str:
    return _PHASES.get(phase, phase)


@register.filter
def what_runs(spec: Mapping[str, Any]) -> str:
    return spec.get("recipe") or spec.get("script") or spec.get("command") or spec.get("image") or ""


@register.inclusion_tag("shared/nav_link.html", takes_context=True)
def nav_link(context: template.RequestContext, url: str, label: str, icon: str) -> dict[str, Any]:
    """A link is current for every page below it, except Create Job, which has its own. Sweeps are jobs."""
    here = context.request.path.replace("/sweeps/", "/jobs/")
    current = here == url or (url != "/" and here.startswith(url) and here != reverse("job-create"))
    return {"url": url, "label": label, "icon": icon, "current": current}


@register.filter
def as_name(text: str) -> str:
    """A job's name, made fit to name a dataset or a model."""
    return re.sub("[^A-Za-z0-9._-]+", "-", text).strip("._-")[:100]


@register.filter
def figure(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return "–" if value is None else value
    return f"{value:.6g}" if math.isfinite(value) else str(json_number(value))


@register.filter
def reading(value: float | None, unit: str) -> str:
    if value is None:
        return format_html('<span class="muted">{}</span>', "unavailable")
    return format_bytes(int(value)) if unit == "B" else f"{value:.0f}{unit}"


@register.filter
def microseconds(value: float) -> str:
    size, unit = (1e6, "s") if value >= 1e6 else (1e3, "ms") if value >= 1e3 else (1, "µs")
    return f"{value / size:,.1f} {unit}"


@register.filter
def share(value: float) -> str:
    return f"{value:.1%}"


@register.filter
def line_style(index: int) -> str:
    """The classes that match the chart's line at this place."""
    return f"series-{index % 8} {('solid', 'dashed', 'dotted')[index // 8 % 3]}"


@register.filter
def at(mapping: Mapping[Any, Any], key: Any) -> Any:
    return mapping.get(key)


@register.filter
def items(mapping: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """For a mapping whose keys are users' text: one named "items" would hide the method."""
    return mapping.items()


@register.simple_tag
def version_link(kind: str, pinned: Mapping[str, Any]) -> str:
    """A dataset or model version that a job pinned, which may have been deleted since."""
    versions = DatasetVersion.objects if kind == "dataset" else ModelVersion.objects
    label = f"{pinned['name' if kind == 'dataset' else 'model']}:{pinned['version']}"
    if ids := versions.filter(pk=pinned["id"]).values_list(kind, "number").first():
        return format_html('<a href="{}">{}</a>', reverse(f"{kind}-version", args=ids), label)
    return format_html('{} <span class="muted">(deleted)</span>', label)
