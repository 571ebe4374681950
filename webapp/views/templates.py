from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from jobs.runs import templates
from jobs.runs.models import Template
from webapp.lookups import signed_in, visible_template
from webapp.team_choice import chosen_team


@require_safe
def template_list(request: HttpRequest) -> HttpResponse:
    managed = Template.objects.managed_by(signed_in(request)).values_list("pk", flat=True)
    return render(request, "templates/list.html", listed_templates(request) | {"managed": set(managed)})


@require_POST
def delete(request: HttpRequest, template_id: int) -> HttpResponse:
    user = signed_in(request)
    template = visible_template(user, template_id)
    templates.delete_template(user, template)
    messages.success(request, f'Deleted the template "{template.name}".')
    return redirect("templates")


def listed_templates(request: HttpRequest) -> dict[str, Any]:
    """Personal and built-in templates serve in any team, so the switcher never hides them."""
    saved = Template.objects.visible_to(signed_in(request)).select_related("owner", "team")
    if team := chosen_team(request):
        saved = saved.filter(Q(team=team) | Q(team=None))
    return {"templates": saved, "built_in": templates.built_in_templates().values()}


def report_saved(request: HttpRequest, template: Template) -> None:
    messages.success(request, f'Saved the template "{template.name}".')
    if obstacles := templates.obstacles(signed_in(request), template):
        messages.warning(request, f"Before it can launch: {' '.join(obstacles)}")
