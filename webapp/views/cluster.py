from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.telemetry import nodes
from webapp.lookups import signed_in


@require_safe
def cluster(request: HttpRequest) -> HttpResponse:
    return render(request, "cluster/page.html", {"statuses": nodes.statuses(signed_in(request))})
