from collections import Counter

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.accounts.models import Team
from jobs.runs.models import Parameter
from jobs.telemetry.comparison import MAX_JOBS
from runyard.spec.flags import choices_text
from webapp.lookups import signed_in, visible_sweep


@require_safe
def sweep_page(request: HttpRequest, sweep_id: int) -> HttpResponse:
    user = signed_in(request)
    sweep = visible_sweep(user, sweep_id)
    jobs = list(sweep.jobs.order_by("id"))
    names = [f"env.{name}" if sweep.spec.get("command") else name for name in sweep.spec["sweep"]["values"]]
    given = {
        (job, name): text
        for job, name, text in Parameter.objects.filter(job__sweep=sweep, name__in=names).values_list(
            "job", "name", "text"
        )
    }
    context = {
        "sweep": sweep,
        "jobs": jobs,
        "rows": [(job, [given.get((job.pk, name), "") for name in names]) for job in jobs],
        "states": Counter(job.state for job in jobs).most_common(),
        "values": [(name, choices_text(each)) for name, each in sweep.spec["sweep"]["values"].items()],
        "compared": [job.pk for job in jobs[:MAX_JOBS]],
        "most_compared": MAX_JOBS,
        "can_kill": sweep.is_managed_by(user) and not all(job.has_ended for job in jobs),
        "can_clone": Team.objects.writable_by(user).filter(pk=sweep.team_id).exists(),
    }
    return render(request, "jobs/sweep.html", context)
