from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from jobs.storage.models import Workspace
from webapp import places
from webapp.lookups import jobs_that_mounted, signed_in, visible_workspace
from webapp.team_choice import chosen_team, writable_teams
from webapp.views.files import browser
from webapp.views.versions import MAX_JOBS


@require_safe
def workspace_list(request: HttpRequest) -> HttpResponse:
    user, team = signed_in(request), chosen_team(request)
    rows = Workspace.objects.visible_to(user).listed_for(user)
    return render(request, "workspaces/list.html", {"rows": rows.in_team(team.name) if team else rows})


@require_safe
def workspace_page(request: HttpRequest, workspace_id: int) -> HttpResponse:
    user = signed_in(request)
    workspace = visible_workspace(user, workspace_id)
    shares = list(workspace.shares.select_related("team"))
    reached = [share.team for share in shares]
    if workspace.owner_id == user.pk or user.is_superuser:
        reached.append(workspace.team)
    jobs = jobs_that_mounted(user, workspace.lease_name)
    context = {
        "workspace": workspace,
        "shares": shares,
        "files": browser(request, places.of_workspace(workspace), request.path),
        "jobs": jobs[:MAX_JOBS],
        "job_count": jobs.count(),
        "can_write": workspace.is_writable_by(user),
        "can_manage": workspace.is_managed_by(user),
        "job_team": next((team for team in writable_teams(request) if team in reached), None),
    }
    return render(request, "workspaces/page.html", context)


urlpatterns = [
    path("workspaces/", workspace_list, name="workspaces"),
    path("workspaces/<int:workspace_id>/", workspace_page, name="workspace"),
]
