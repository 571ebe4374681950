from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.compute.models import Cluster
from jobs.runs import capacity
from jobs.runs.models import FINAL_STATES, PLACED_STATES, Job, JobQuerySet, State
from jobs.scheduler import standing
from webapp.capacity import cluster_use
from webapp.lookups import signed_in
from webapp.team_choice import in_chosen_team

ROWS = 20


@require_safe
def dashboard(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    jobs = in_chosen_team(request, Job.objects.visible_to(user)).with_names()
    waits_in_engine = Q(state=State.STARTING) & ~Q(waiting_for="")
    running = jobs.filter(state__in=PLACED_STATES).exclude(waits_in_engine)
    queued = jobs.filter(Q(state=State.QUEUED) | waits_in_engine)
    # Read in the order of a job's life, so that one that moves on meanwhile is not missed. It is shown once.
    found = {
        "queued": _next_in_line(queued),
        "running": list(running[:ROWS]),
        "paused": list(jobs.filter(state=State.PAUSED)[:ROWS]),
        "ended": list(jobs.filter(state__in=FINAL_STATES).order_by("-ended_at")[:8]),
    }
    last_in = {job.pk: table for table, rows in found.items() for job in rows}
    context = {
        **{table: [job for job in rows if last_in[job.pk] == table] for table, rows in found.items()},
        "running_count": running.count(),
        "queued_count": queued.count(),
        "clusters": [_capacity(cluster) for cluster in Cluster.objects.visible_to(user)],
    }
    return render(request, "dashboard/page.html", context)


def _next_in_line(queued: JobQuerySet) -> list[Job]:
    clusters = Cluster.objects.filter(pk__in=queued.values("cluster"))
    places = {job: place for cluster in clusters for place, job in enumerate(standing.order_of(cluster))}
    first = sorted(queued.values_list("pk", flat=True), key=lambda job: (places.get(job, 0), job))[:ROWS]
    return sorted(queued.filter(pk__in=first), key=lambda job: first.index(job.pk))


def _capacity(cluster: Cluster) -> dict[str, Any]:
    rooms = capacity.free_rooms(cluster)
    cpus, gpus = sum(node.cpus for node in rooms), sum(len(node.gpus) for node in rooms)
    return {
        "name": cluster.name,
        "engine": cluster_use(cluster).engine if cluster.engine else None,
        "cpus": cpus,
        "cpus_used": cpus - sum(room.cpus for room in rooms.values()),
        "gpus": gpus,
        "gpus_used": gpus - sum(len(room.gpus) for room in rooms.values()),
        "offers": capacity.offers(cluster),
    }
