"""The list of pipelines, and the page of one."""

from collections import Counter
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from jobs.accounts.models import Team
from jobs.pipelines.glue import scores
from jobs.pipelines.models import Pipeline
from jobs.pipelines.survey import Cell, survey
from webapp.lookups import signed_in, visible_pipeline
from webapp.team_choice import in_chosen_team
from webapp.views import pipeline_editor

PIPELINES_PER_PAGE = 50


@require_safe
def pipeline_list(request: HttpRequest) -> HttpResponse:
    found = in_chosen_team(request, Pipeline.objects.visible_to(signed_in(request)).for_lists())
    counted = found.annotate(job_count=Count("submissions__job")).order_by("-id")
    page = Paginator(counted, PIPELINES_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "pipelines/list.html", {"page": page})


@require_safe
def pipeline_page(request: HttpRequest, pipeline_id: int) -> HttpResponse:
    user = signed_in(request)
    pipeline = visible_pipeline(user, pipeline_id)
    cells = survey(pipeline).cells
    groups: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: -1 if cell.checkpoint is None else cell.checkpoint):
        groups.setdefault(cell.group, []).append(cell)
    context: dict[str, Any] = {
        "pipeline": pipeline,
        "groups": groups.items(),
        "states": Counter(cell.state for cell in cells).most_common(),
        "can_manage": pipeline.is_managed_by(user),
        "can_clone": Team.objects.writable_by(user).filter(pk=pipeline.team_id).exists(),
        "rows": (rows := scores.table(pipeline, cells)),
    }
    if pipeline.glue and rows is not None:
        expected = pipeline.glue["checkpoints"] if pipeline.state == Pipeline.State.RUNNING else None
        context |= {
            "columns": scores.COLUMNS,
            "is_partial": any(score.partial for row in rows for score in row.scores.values()),
            "to_come": max(0, (expected or 0) - len(rows)),
            "chart": _chart(sorted(rows, key=lambda row: row.step or 0)),
        }
    return render(request, "pipelines/page.html", context)


def _chart(rows: list[scores.Row]) -> dict[str, Any]:
    lines = [
        {
            "title": title,
            "is_mean": title in scores.MEANS,
            "values": [row.scores[title].value for row in rows],
            "partial": [row.scores[title].partial for row in rows],
        }
        for title in scores.COLUMNS
    ]
    return {"steps": [row.step for row in rows], "names": [row.checkpoint for row in rows], "lines": lines}


urlpatterns = [
    path("pipelines/", pipeline_list, name="pipelines"),
    path("pipelines/new/", pipeline_editor.create, name="pipeline-create"),
    path("pipelines/glue/", pipeline_editor.create, {"is_glue": True}, name="glue"),
    path("pipelines/preview/", pipeline_editor.preview, name="pipeline-preview"),
    path("pipelines/<int:pipeline_id>/", pipeline_page, name="pipeline"),
]
