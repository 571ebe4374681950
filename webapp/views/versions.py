"""The pages of datasets and models."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from jobs.accounts.models import Team, User
from jobs.registry.models import Model, ModelVersion
from jobs.runs import questions
from jobs.storage.models import Dataset, DatasetVersion
from webapp import lookups, places
from webapp.lineage import lineage_of
from webapp.lookups import signed_in
from webapp.team_choice import in_chosen_team
from webapp.views.files import browser

MAX_JOBS = 20


@require_safe
def dataset_list(request: HttpRequest) -> HttpResponse:
    rows = in_chosen_team(request, Dataset.objects.visible_to(signed_in(request)))
    context = {
        "rows": rows.select_related("team", "owner").prefetch_related("versions"),
        "roots": settings.RUNYARD_DATASET_ROOTS,
    }
    return render(request, "datasets/list.html", context)


@require_safe
def dataset_page(request: HttpRequest, dataset_id: int, number: int | None = None) -> HttpResponse:
    user = signed_in(request)
    dataset = lookups.visible_dataset(user, dataset_id)
    version = (
        dataset.versions.first()
        if number is None
        else lookups.visible_dataset_version(user, dataset_id, number)
    )
    context = _collection(user, dataset) | {"kind": "dataset"}
    if version:
        context |= _version(request, dataset, version, places.of_dataset(version))
    return render(request, "datasets/page.html", context)


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    rows = in_chosen_team(request, Model.objects.visible_to(signed_in(request)))
    return render(
        request, "models/list.html", {"rows": rows.select_related("team").prefetch_related("versions")}
    )


@require_safe
def model_page(request: HttpRequest, model_id: int, number: int | None = None) -> HttpResponse:
    user = signed_in(request)
    model = lookups.visible_model(user, model_id)
    version = (
        model.versions.first() if number is None else lookups.visible_model_version(user, model_id, number)
    )
    context = _collection(user, model) | {"kind": "model"}
    if version:
        context |= _version(request, model, version, places.of_model(version)) | {
            "lineage": lineage_of(version),
            "can_ask": context["can_add"] and questions.version_may_answer(version),
        }
    return render(request, "models/page.html", context)


def _collection(user: User, collection: Dataset | Model) -> dict[str, Any]:
    return {
        "collection": collection,
        "versions": collection.versions.all(),
        "can_add": Team.objects.writable_by(user).filter(pk=collection.team_id).exists(),
        "can_manage": collection.is_managed_by(user),
    }


def _version(
    request: HttpRequest,
    collection: Dataset | Model,
    version: DatasetVersion | ModelVersion,
    place: places.Place,
) -> dict[str, Any]:
    user = signed_in(request)
    jobs = lookups.jobs_that_mounted(user, version.lease_name)
    return {
        "version": version,
        "files": browser(request, place, request.path),
        "jobs": jobs[:MAX_JOBS],
        "job_count": jobs.count(),
        "can_delete_version": version.is_managed_by(user, collection),
    }


urlpatterns = [
    path("datasets/", dataset_list, name="datasets"),
    path("datasets/<int:dataset_id>/", dataset_page, name="dataset"),
    path("datasets/<int:dataset_id>/versions/<int:number>/", dataset_page, name="dataset-version"),
    path("models/", model_list, name="models"),
    path("models/<int:model_id>/", model_page, name="model"),
    path("models/<int:model_id>/versions/<int:number>/", model_page, name="model-version"),
]
