"""The Create Job form's preflight. It has its own request, so that the previews never wait for it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from jobs.runs import preflight
from runyard.errors import SpecError
from webapp.forms.job import JobForm
from webapp.lookups import signed_in
from webapp.views.job_form import checked_spec


@require_POST
def panel(request: HttpRequest) -> HttpResponse:
    user, typed = signed_in(request), request.POST.copy()
    typed["name"] = "unnamed"  # it is the form's last field, and no check needs it
    try:
        context = {"report": preflight.check(user, checked_spec(user, JobForm(typed)))}
    except SpecError:
        context = {}
    return render(request, "job_form/preflight_update.html", context)


urlpatterns = [path("jobs/new/preflight/", panel, name="job-preflight")]
