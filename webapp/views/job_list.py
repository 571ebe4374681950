from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.runs.models import Job, State
from jobs.telemetry import comparison, listing
from webapp.lookups import signed_in
from webapp.team_choice import in_chosen_team

JOBS_PER_PAGE = 50
_FILTERS = {"search": "q", "state": "state", "user": "user", "label": "label"}


@require_safe
def job_list(request: HttpRequest) -> HttpResponse:
    def given(name: str) -> str:
        return request.GET.get(name, "").replace("\0", "").strip()

    filters = {name: given(key) for name, key in _FILTERS.items()}
    found = listing.filtered(in_chosen_team(request, Job.objects.visible_to(signed_in(request))), **filters)
    sort = listing.Sort.guess(given("sort"), given("order") == "desc", found) if given("sort") else None
    page = Paginator(range(found.count()), JOBS_PER_PAGE).get_page(given("page"))
    jobs = listing.page(found, sort, (page.number - 1) * JOBS_PER_PAGE, JOBS_PER_PAGE)
    context = {
        "jobs": jobs,
        "page": page,
        "filters": filters,
        "is_filtered": any(filters.values()),
        "states": State.values,
        "sort": sort,
        "sort_values": sort.values(jobs) if sort else {},
        "most_compared": comparison.MAX_JOBS,
        "suggestions": {
            "users": sorted({job.owner.username for job in jobs}),
            "labels": sorted({label for job in jobs for label in job.spec.get("labels", [])}),
            "sorts": listing.sort_names(jobs),
        },
    }
    return render(request, "jobs/list.html", context)
