from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from jobs.accounts import audit
from jobs.accounts.models import AuditEntry
from webapp.api.audit import AuditFilter
from webapp.lookups import signed_in
from webapp.team_choice import chosen_team

PAGE_SIZE = 50
# Without a `team`, the page follows the switcher.
ALL_TEAMS = "*"


@require_safe
def audit_log(request: HttpRequest) -> HttpResponse:
    user, query, chosen = signed_in(request), AuditFilter(data=request.GET), chosen_team(request)
    team = request.GET.get("team") or (chosen.name if chosen else ALL_TEAMS)
    entries = AuditEntry.objects.none()
    if query.is_valid():
        entries = audit.search(user, **query.validated_data | {"team": "" if team == ALL_TEAMS else team})
    visible = AuditEntry.objects.visible_to(user)
    actions = set(visible.order_by().values_list("action", flat=True).distinct())
    people = set(visible.exclude(user=None).order_by().values_list("user__username", flat=True).distinct())
    context = {
        "page": Paginator(entries, PAGE_SIZE).get_page(request.GET.get("page")),
        "errors": query.errors,
        "team": team,
        # With whatever the URL names, so that the boxes always tell what is shown.
        "actions": sorted({*actions, request.GET.get("action", "")} - {""}),
        "people": sorted({*people, request.GET.get("user", "")} - {""}),
        "any_entry": bool(actions),
    }
    return render(request, "accounts/audit.html", context, status=400 if query.errors else 200)


urlpatterns = [path("audit/", audit_log, name="audit")]
