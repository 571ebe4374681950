"""The team switcher. It narrows lists and preselects forms; it grants and withholds nothing."""

from typing import Any, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.functional import SimpleLazyObject
from django.views.decorators.http import require_POST

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team
from webapp.lookups import signed_in
from webapp.sign_in import own_page

Rows = TypeVar("Rows", bound=QuerySet[Any])


def chosen_team(request: HttpRequest) -> Team | None:
    """None stands for all of the user's teams."""
    team_id = request.session.get("team")
    return Team.objects.visible_to(signed_in(request)).filter(pk=team_id).first() if team_id else None


def in_chosen_team(request: HttpRequest, rows: Rows) -> Rows:
    team = chosen_team(request)
    return rows.filter(team=team) if team else rows


def writable_teams(request: HttpRequest) -> list[Team]:
    """For a form to offer: the chosen one first."""
    chosen = request.session.get("team")
    return sorted(Team.objects.writable_by(signed_in(request)), key=lambda team: team.pk != chosen)


def context(request: HttpRequest) -> dict[str, Any]:
    if not hasattr(request, "user") or not request.user.is_authenticated:
        return {}
    return {
        "visible_teams": Team.objects.visible_to(signed_in(request)),
        "writable_teams": SimpleLazyObject(lambda: writable_teams(request)),
        "chosen_team_id": request.session.get("team"),
    }


@require_POST
def switch(request: HttpRequest) -> HttpResponse:
    name = request.POST.get("team")
    teams = Team.objects.visible_to(signed_in(request))
    request.session["team"] = get_object_or_404(teams, name=name).pk if name else None
    return redirect(own_page(request.POST.get("next", "")) or "dashboard")


def preferred_team(request: HttpRequest) -> Team:
    """Where a new job goes if its spec names no team."""
    user, chosen = signed_in(request), chosen_team(request)
    return chosen if chosen and chosen in Team.objects.writable_by(user) else team_to_work_in(user, None)
