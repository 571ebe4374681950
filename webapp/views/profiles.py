from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.telemetry import profiles
from runyard.errors import Conflict
from webapp import places
from webapp.lookups import signed_in, visible_job


@require_safe
def profile(request: HttpRequest, job_id: int) -> HttpResponse:
    """The Profiles tab: the job's traces, and the summary of the one that `path` names, or of the first."""
    job = visible_job(signed_in(request), job_id)
    traces = profiles.traces_of(job)
    chosen = request.GET.get("path") or next((trace.path for trace in traces), None)
    context: dict[str, Any] = {
        "job": job,
        "traces": traces,
        "chosen": chosen,
        "files_api": places.of_results(job).api,
    }
    if chosen in [trace.path for trace in traces]:
        try:
            context["summary"] = profiles.summary(job, chosen or "")
        except (Conflict, OSError) as error:
            context["problem"] = str(error) if isinstance(error, Conflict) else f"{chosen} could not be read."
    else:
        context["problem"] = f"The results hold no trace {chosen}."
    return render(request, "jobs/profile.html", context)
