"""Filters that every template has."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import format_html

from jobs.runs.models import Job, Reason
from runyard.units import format_bytes

register = template.Library()
register.filter("bytes", format_bytes)

_REASONS: dict[str, str] = {
    Reason.USER: "by its owner",
    Reason.ADMIN: "by an admin",
    Reason.SETUP: "in set-up",
    Reason.TIME_LIMIT: "time limit",
    Reason.LOST: "lost",
}


@register.filter
def moment(time: datetime | None) -> str:
    """The page's script turns this into a relative time, with the exact one on hover."""
    if time is None:
        return "–"
    return format_html('<time datetime="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M} UTC")


@register.filter
def runtime(job: Job) -> str:
    if job.started_at is None:
        return "–"
    until = job.ended_at.isoformat() if job.ended_at else ""
    return format_html('<span data-since="{}" data-until="{}"></span>', job.started_at.isoformat(), until)


@register.filter
def reason_text(reason: str) -> str:
    return _REASONS.get(reason, "")


@register.filter
def what_runs(spec: Mapping[str, Any]) -> str:
    return spec.get("recipe") or spec.get("script") or spec.get("command") or ""


@register.filter
def offers_value(choices: Iterable[Mapping[str, str]], value: str) -> bool:
    return any(choice["value"] == value for choice in choices)


@register.inclusion_tag("shared/nav_link.html", takes_context=True)
def nav_link(context: template.RequestContext, url: str, label: str, icon: str) -> dict[str, Any]:
    """A link is current for every page below it, except Create Job, which has its own."""
    here = context.request.path
    current = here == url or (url != "/" and here.startswith(url) and here != reverse("job-create"))
    return {"url": url, "label": label, "icon": icon, "current": current}
