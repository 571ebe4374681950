from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from jobs.accounts.models import Team
from jobs.storage.actions.datasets import register_folder
from jobs.storage.actions.workspaces import create
from jobs.storage.models import Dataset, Workspace
from runyard.errors import SpecError
from webapp.lookups import signed_in


@require_http_methods(["GET", "POST"])
def datasets(request: HttpRequest) -> HttpResponse:
    """A POST copies a folder of the server; uploads from the browser go through the API."""
    user, errors = signed_in(request), {}
    if request.method == "POST":
        name, path, team = (request.POST.get(field, "").strip() for field in ("dataset", "path", "team"))
        try:
            messages.success(request, f"Stored {register_folder(user, name, path, team)}.")
            return redirect("datasets")
        except SpecError as error:
            errors = error.errors
    rows = Dataset.objects.visible_to(user).select_related("team", "owner").prefetch_related("versions")
    return _page(request, "storage/datasets.html", rows, errors)


@require_http_methods(["GET", "POST"])
def workspaces(request: HttpRequest) -> HttpResponse:
    user, errors = signed_in(request), {}
    if request.method == "POST":
        name, team = (request.POST.get(field, "").strip() for field in ("name", "team"))
        try:
            messages.success(request, f"Created the workspace {create(user, name, team)}.")
            return redirect("workspaces")
        except SpecError as error:
            errors = error.errors
    rows = Workspace.objects.visible_to(user).select_related("team", "owner")
    return _page(request, "storage/workspaces.html", rows, errors)


def _page(request: HttpRequest, template: str, rows: Any, errors: dict[str, list[str]]) -> HttpResponse:
    teams = Team.objects.writable_by(signed_in(request))
    context = {"rows": rows, "teams": teams, "errors": errors, "typed": request.POST}
    return render(request, template, context, status=400 if errors else 200)
