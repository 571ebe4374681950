from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.compute.models import ENGINES, Cluster
from jobs.telemetry import nodes
from webapp.capacity import cluster_use
from webapp.lookups import signed_in


@require_safe
def cluster(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    engines = [cluster_use(each) for each in Cluster.objects.visible_to(user).filter(executor__in=ENGINES)]
    return render(request, "cluster/page.html", {"statuses": nodes.statuses(user), "engines": engines})
