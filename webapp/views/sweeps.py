from collections import Counter

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.accounts.models import Team
from jobs.telemetry.comparison import MOST_JOBS
from runyard.spec.flags import choices_text
from webapp.lookups import signed_in, visible_sweep


@require_safe
def sweep_page(request: HttpRequest, sweep_id: int) -> HttpResponse:
    user = signed_in(request)
    sweep = visible_sweep(user, sweep_id)
    jobs = list(sweep.jobs.select_related("owner", "instance").order_by("id"))
    context = {
        "sweep": sweep,
        "jobs": jobs,
        "states": Counter(job.state for job in jobs).most_common(),
        "values": [(name, choices_text(each)) for name, each in sweep.spec["sweep"]["values"].items()],
        "compared": [job.pk for job in jobs[:MOST_JOBS]],
        "most_compared": MOST_JOBS,
        "can_kill": sweep.is_managed_by(user) and not all(job.has_ended for job in jobs),
        "can_clone": Team.objects.writable_by(user).filter(pk=sweep.team_id).exists(),
    }
    return render(request, "jobs/sweep.html", context)
