from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from jobs.accounts.models import Team, User
from jobs.diagnosis import findings, time_spent
from jobs.diagnosis.failures import explain
from jobs.registry.models import ModelVersion
from jobs.runs import actions, questions, submissions, tensorboard
from jobs.runs.lifecycle import KILL_REASONS
from jobs.runs.models import Job, State
from jobs.scheduler import inspection
from jobs.scheduler.standing import standing_of
from jobs.usage import costs, retention
from runyard.errors import Conflict
from runyard.spec import documents
from runyard.spec.model import DEFAULT_RESULTS
from webapp import places
from webapp.lookups import signed_in, visible_job
from webapp.proxy.origins import open_from, origin_of
from webapp.views import ports
from webapp.views.files import browser

TABS = ("overview", "charts", "telemetry", "logs", "profiles", "results")
MAX_CHECKPOINTS = 100
_PARTS = {"set_up": "Set-up", "repeated": "Repeated work"}


@require_safe
def job_page(request: HttpRequest, job_id: int, tab: str = "overview") -> HttpResponse:
    if tab not in TABS:
        raise Http404
    user = signed_in(request)
    job = visible_job(user, job_id)
    context = {"tabs": TABS, "tab": tab, "spec_yaml": documents.dump(job.spec)} | _log_choices(request, job)
    if tab == "results":
        context |= _results(request, job)
    return render(request, "jobs/page.html", context | _summary(user, job) | ports.on_job_page(request, job))


@require_safe
def summary(request: HttpRequest, job_id: int) -> HttpResponse:
    user = signed_in(request)
    job = visible_job(user, job_id)
    return render(request, "jobs/summary_update.html", _summary(user, job) | ports.on_job_page(request, job))


@require_safe
def files(request: HttpRequest, job_id: int) -> HttpResponse:
    job = visible_job(signed_in(request), job_id)
    return render(request, "jobs/results.html", _results(request, job))


@require_safe
def stacks(request: HttpRequest, job_id: int) -> HttpResponse:
    user = signed_in(request)
    try:
        context: dict[str, Any] = {"picture": inspection.picture(user, visible_job(user, job_id))}
    except Conflict as error:
        context = {"refusal": error}
    return render(request, "jobs/stacks_now.html", context)


@require_safe
def time_bar(request: HttpRequest, job_id: int) -> HttpResponse:
    job = visible_job(signed_in(request), job_id)
    return render(request, "jobs/time_spent.html", {"job": job, "time_spent": _time_spent(job)})


@require_POST
def kill(request: HttpRequest, job_id: int) -> HttpResponse:
    user = signed_in(request)
    actions.kill(user, visible_job(user, job_id))
    return HttpResponse(status=204) if getattr(request, "htmx", None) else redirect("job", job_id)


@require_POST
def open_tensorboard(request: HttpRequest, job_id: int) -> HttpResponse:
    user, dashboard = signed_in(request), f"{request.scheme}://{request.get_host()}"
    try:
        board = tensorboard.open_on(user, visible_job(user, job_id))
    except Conflict as error:
        messages.error(request, str(error))
        return redirect("job", job_id)
    if not open_from(dashboard):
        return redirect("job", board.pk)  # which says how to reach it
    return redirect(f"{origin_of(board.pk, tensorboard.PORT, dashboard)}/")


def _log_choices(request: HttpRequest, job: Job) -> dict[str, Any]:
    replicas = list(job.all_replicas)
    asked = (
        each
        for each in replicas
        if request.GET.get("attempt") in (None, str(each.attempt.number))
        and request.GET.get("replica", "0") == str(each.index)
    )
    logged = next(asked, replicas[0] if replicas else None)
    processes = job.resolved.get("processes") or 1
    first = logged.index * processes if logged else 0
    return {"replicas": replicas, "logged": logged, "ranks": range(first, first + processes)}


def _summary(user: User, job: Job) -> dict[str, Any]:
    events = list(job.events.select_related("user"))
    is_in_hand = not job.has_ended and job.is_managed_by(user)
    return {
        "job": job,
        "replica": job.replica(),
        "events": events,
        "notices": [event.message for event in events if not event.state],
        "replicas": list(job.all_replicas),
        "standing": standing_of(job),
        "diagnosis": explain.of(job),
        "findings": findings.of_job(job),
        "time_spent": _time_spent(job),
        "submission": next(submissions.of_job(job), None),
        "cost": costs.cost_of(job),
        "results_mount": job.spec.get("results", DEFAULT_RESULTS),
        "can_kill": is_in_hand and (job.state != State.STOPPING or job.reason not in KILL_REASONS),
        "can_preempt": is_in_hand and job.is_preemptible and job.state not in (State.STOPPING, State.PAUSED),
        "can_resume": is_in_hand and job.state == State.PAUSED,
        "can_exec": job.state == State.RUNNING and not job.companion_of_id and job.can_be_entered_by(user),
        "can_clone": (can_use := _can_use(user, job)),
        "can_ask": can_use and questions.job_can_answer(job),
        "models_made": ModelVersion.objects.filter(job_id=job.pk).select_related("model"),
    }


def _time_spent(job: Job) -> list[tuple[str, str, float]]:
    spent = vars(time_spent.of(job))
    return [
        (part, _PARTS.get(part, part.capitalize()), seconds)
        for part, seconds in spent.items()
        if seconds >= 0.05
    ]


def _results(request: HttpRequest, job: Job) -> dict[str, Any]:
    return {
        "job": job,
        "files": browser(request, places.of_results(job), reverse("job-tab", args=[job.pk, "results"])),
        "checkpoints": [] if job.results_deleted_at else job.checkpoints.reverse()[:MAX_CHECKPOINTS],
        "can_use": _can_use(signed_in(request), job),
        "can_delete": job.has_ended and job.is_managed_by(signed_in(request)),
        "expires_at": retention.expires_at(job),
    }


def _can_use(user: User, job: Job) -> bool:
    return Team.objects.writable_by(user).filter(pk=job.team_id).exists()
