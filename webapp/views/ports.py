"""The dashboard's part in opening a job's port; see `proxy.entering`."""

import re
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from jobs.accounts.actions import port_passes
from jobs.runs.models import Job
from webapp.lookups import signed_in, visible_job
from webapp.proxy import admission, entering, origins, pages
from webapp.proxy.links import port_links


@login_not_required
@never_cache
@require_safe
def open_port(request: HttpRequest, job_id: int, port: int) -> HttpResponse:
    """Leads to the port, or says why it cannot. `next` is a path there."""
    if not request.user.is_authenticated:
        return _try_elsewhere(request) or redirect_to_login(request.get_full_path())
    user = signed_in(request)
    job = visible_job(user, job_id)
    if refusal := admission.refusal_for(user, job, port):
        page = pages.REFUSALS[refusal]
        context = {"job": job, "heading": page.heading, "explanation": page.explanation(job_id, port)}
        return render(request, "ports/refused.html", context, status=page.status)
    target, dashboard = entering.target_in(request.GET.get("next", "")), _dashboard(request)
    if "host" in request.GET:
        return _send_back_with_ticket(request, job_id, port, target)
    if not origins.open_from(dashboard):
        return render(request, "ports/out_of_reach.html", {"job": job})
    query = urlencode({"dashboard": dashboard, "next": target})
    return redirect(f"{origins.origin_of(job_id, port, dashboard)}{entering.START}?{query}")


def on_job_page(request: HttpRequest, job: Job) -> dict[str, Any]:
    ports = port_links(job, _dashboard(request))
    return {
        "ports": ports,
        "can_open_ports": bool(ports) and job.can_be_entered_by(signed_in(request)),
        "ports_in_reach": origins.open_from(_dashboard(request)),
    }


def _send_back_with_ticket(request: HttpRequest, job_id: int, port: int, target: str) -> HttpResponse:
    origin, browser = origins.named_by(request.GET["host"]), request.GET.get("browser", "")
    if (
        not origin
        or (origin.job_id, origin.port) != (job_id, port)
        or not re.fullmatch("[0-9a-f]{64}", browser)
    ):
        raise BadRequest
    ticket = port_passes.issue_ticket(request.session.session_key or "", str(origin), browser)
    return redirect(f"{origin}{entering.FINISH}?{urlencode({'ticket': ticket, 'next': target})}")


def _try_elsewhere(request: HttpRequest) -> HttpResponse | None:
    query = request.GET.copy()
    host, origin = query.get("else"), origins.named_by(query.get("host", ""))
    if host not in ("127.0.0.1", "[::1]") or origin is None:
        return None
    del query["else"]
    return redirect(f"http://{host}{origin.suffix}{request.path}?{query.urlencode()}")


def _dashboard(request: HttpRequest) -> str:
    return f"{request.scheme}://{request.get_host()}"
