from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from jobs.accounts.models import managed_by
from jobs.secrets import keys, vault
from jobs.secrets.models import Connection, Kind, Secret
from webapp.lookups import signed_in
from webapp.team_choice import chosen_team, in_chosen_team


@require_safe
def secrets(request: HttpRequest) -> HttpResponse:
    user, team = signed_in(request), chosen_team(request)
    rows = Secret.objects.visible_to(user).select_related("team", "owner")
    if team:
        rows = rows.filter(Q(team=None) | Q(team=team))
    context = {
        "rows": rows,
        "managed": set(rows.filter(Q(team=None) | managed_by(user)).values_list("pk", flat=True)),
        "personal_names": {secret.name for secret in rows if secret.team is None},
        "key_problem": _key_problem(),
    }
    return render(request, "secrets/secrets.html", context)


@require_safe
def connections(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    rows = in_chosen_team(request, Connection.objects.visible_to(user)).select_related("team", "owner")
    context = {
        "rows": rows,
        "managed": set(rows.filter(managed_by(user)).values_list("pk", flat=True)),
        "kinds": Kind.choices,
        "key_problem": _key_problem(),
    }
    return render(request, "secrets/connections.html", context)


def _key_problem() -> str:
    try:
        vault.checked_keys()
    except keys.KeyUnavailable as error:
        return str(error)
    return ""


urlpatterns = [
    path("secrets/", secrets, name="secrets"),
    path("connections/", connections, name="connections"),
]
