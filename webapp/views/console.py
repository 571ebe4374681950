"""The admin console. It is about every team, so the team switcher does not narrow it."""

from datetime import date, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.db.models import Q
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from jobs.accounts.actions.teams import team_named
from jobs.accounts.models import Role, Team, User
from jobs.accounts.permissions import require_admin
from jobs.compute.instances import detected_size
from jobs.compute.models import ENGINES, CatalogueImage, Cluster
from jobs.usage import hours, retention, storage, teams
from jobs.usage.models import KINDS
from runyard.errors import SpecError
from webapp.capacity import cluster_use, instance_use
from webapp.forms.engines import option_boxes, setting_boxes
from webapp.lookups import signed_in

USERS_PER_PAGE = 100
TABS = {
    "console": "Users",
    "console-teams": "Teams",
    "console-clusters": "Clusters",
    "console-images": "Images",
    "console-storage": "Storage",
    "console-retention": "Retention",
    "console-usage": "Usage",
}


class RuleForm(forms.Form):
    team = forms.CharField(required=False)
    keep = forms.ChoiceField(choices=[(keep, keep) for keep in ("days", "forever", "default")])
    days = forms.IntegerField(required=False)


class RangeForm(forms.Form):
    since = forms.DateField(required=False, input_formats=["%Y-%m-%d"])
    until = forms.DateField(required=False, input_formats=["%Y-%m-%d"])
    team = forms.CharField(required=False)


@require_safe
def users_tab(request: HttpRequest) -> HttpResponse:
    require_admin(signed_in(request))
    search = request.GET.get("q", "").replace("\0", "").strip()[:200]
    found = User.objects.filter(Q(username__icontains=search) | Q(email__icontains=search))
    found = found.order_by("-is_active", Lower("username")).prefetch_related("memberships__team")
    page = Paginator(found, USERS_PER_PAGE).get_page(request.GET.get("page"))
    return _tab(request, "users", {"page": page, "search": search, "roles": Role.values})


@require_safe
def teams_tab(request: HttpRequest) -> HttpResponse:
    return _tab(request, "teams", {"rows": teams.overview(signed_in(request))})


@require_safe
def clusters_tab(request: HttpRequest) -> HttpResponse:
    require_admin(signed_in(request))
    clusters = []
    for cluster in Cluster.objects.visible_to(signed_in(request)):
        use, instances = cluster_use(cluster), instance_use(cluster.instance_types.all())
        clusters.append(
            {
                "use": use,
                "invited": cluster.nodes.filter(cpus=0, removed_at=None),
                "instances": [
                    (
                        each,
                        bool(detected_size(each.instance)),
                        option_boxes(cluster.executor, each.instance.options),
                    )
                    for each in instances
                ],
                "options": option_boxes(cluster.executor, {}),
                "settings": setting_boxes(cluster.executor, cluster.settings),
                "gpu_kinds": sorted({kind for node in use.nodes for kind in node.gpu_kinds}),
            }
        )
    url = request.build_absolute_uri("/").removesuffix("/")
    context = {
        "clusters": clusters,
        "cluster_names": [entry.name for entry in Cluster.objects.all() if not entry.engine],
        "engines": [
            {"executor": key, "title": title, "boxes": setting_boxes(key, {})}
            for key, title in ENGINES.items()
        ],
        "home": settings.RUNYARD_HOME,
        "join_advice": f"Save it on the node, then run `runyard-server node --url {url} --token-file FILE`",
    }
    return _tab(request, "clusters", context)


@require_safe
def images_tab(request: HttpRequest) -> HttpResponse:
    require_admin(signed_in(request))
    return _tab(request, "images", {"images": CatalogueImage.objects.visible_to(signed_in(request))})


@require_safe
def storage_tab(request: HttpRequest) -> HttpResponse:
    report = storage.report(signed_in(request))
    context = {
        "report": report,
        "kinds": KINDS,
        "team_bytes": sum(row.total for row in report.teams),
        "used_bytes": report.disk_bytes - report.free_bytes,
    }
    return _tab(request, "storage", context)


@require_safe
def retention_tab(request: HttpRequest) -> HttpResponse:
    """With a rule in the query, also what it would delete, and the button that saves it."""
    user = signed_in(request)
    context: dict[str, Any] = {"rows": teams.overview(user), "default_days": retention.rules().default}
    try:
        if "keep" in request.GET:
            asked = _cleaned(RuleForm(request.GET))
            if asked["keep"] == "days" and asked["days"] is None:
                raise SpecError({"days": "Give the number of days."})
            days = asked["days"] if asked["keep"] == "days" else None
            rule = {"team": _team(user, asked), "days": days, "inherit": asked["keep"] == "default"}
            context |= {"rule": rule, "preview": retention.preview(user, **rule)}
    except SpecError as error:
        context["errors"] = error.errors
    return _tab(request, "retention", context)


@require_safe
def usage_tab(request: HttpRequest) -> HttpResponse:
    """The one tab that a team's admins may see too."""
    user = signed_in(request)
    hours.check_access(user)
    context: dict[str, Any] = {
        "teams": Team.objects.managed_by(user),
        "ranges": _ranges(timezone.now().date()),
    }
    try:
        asked = _cleaned(RangeForm(request.GET))
        team = _team(user, asked)
        usage = hours.usage(user, asked["since"], asked["until"], team)
        context |= {"usage": usage, "team": team, "tables": {by: usage.by(by) for by in ("team", "user")}}
    except SpecError as error:
        context["errors"] = error.errors
    return _tab(request, "usage", context)


def _ranges(today: date) -> list[tuple[str, date, date]]:
    end_of_last_month = today.replace(day=1) - timedelta(days=1)
    return [
        ("This month", today.replace(day=1), today),
        ("Last month", end_of_last_month.replace(day=1), end_of_last_month),
        ("This year", today.replace(month=1, day=1), today),
    ]


def _cleaned(form: forms.Form) -> dict[str, Any]:
    if not form.is_valid():
        raise SpecError({field: [str(text) for text in texts] for field, texts in form.errors.items()})
    return form.cleaned_data


def _team(user: User, asked: dict[str, Any]) -> Team | None:
    return team_named(user, asked["team"]) if asked["team"] else None


def _tab(request: HttpRequest, name: str, context: dict[str, Any]) -> HttpResponse:
    status = 400 if "errors" in context else 200
    return render(request, f"console/{name}.html", context | {"tabs": TABS}, status=status)


urlpatterns = [
    path("console/", users_tab, name="console"),
    path("console/teams/", teams_tab, name="console-teams"),
    path("console/clusters/", clusters_tab, name="console-clusters"),
    path("console/images/", images_tab, name="console-images"),
    path("console/storage/", storage_tab, name="console-storage"),
    path("console/retention/", retention_tab, name="console-retention"),
    path("console/usage/", usage_tab, name="console-usage"),
]
