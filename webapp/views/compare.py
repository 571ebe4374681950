from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from jobs.telemetry import comparison
from runyard.errors import SpecError
from webapp.lookups import compared_jobs, signed_in

MAX_METRICS = 100


@require_safe
def compare(request: HttpRequest) -> HttpResponse:
    given = ",".join(request.GET.getlist("jobs"))
    try:
        jobs = compared_jobs(signed_in(request), given)
    except SpecError as error:
        return render(
            request, "compare/page.html", {"problem": given and error}, status=400 if given else 200
        )
    settings, metrics = comparison.settings(jobs), comparison.metrics(jobs, MAX_METRICS + 1)
    ids = [str(job.pk) for job in jobs]
    context = {
        "jobs": jobs,
        "without": {job.pk: ",".join(each for each in ids if each != str(job.pk)) for job in jobs},
        "differing": [setting for setting in settings if setting.differs],
        "same": sum(not setting.differs for setting in settings),
        "metrics": metrics[:MAX_METRICS],
        "more_metrics": len(metrics) > MAX_METRICS,
        "csv": f"{reverse('api:compare-csv')}?jobs={','.join(ids)}",
    }
    return render(request, "compare/page.html", context)
