from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.views.decorators.http import require_GET

from jobs.registry.models import ModelVersion
from jobs.storage.models import DatasetVersion
from jobs.transfers import versions
from jobs.transfers.models import Transfer
from webapp.lookups import signed_in, visible_transfer
from webapp.team_choice import in_chosen_team

PAGE_SIZE = 50


@require_GET
def transfer_list(request: HttpRequest) -> HttpResponse:
    rows = in_chosen_team(request, Transfer.objects.visible_to(signed_in(request)).with_names())
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    busy = any(not transfer.has_ended for transfer in page)
    return render(request, "transfers/list.html", {"page": page, "busy": busy})


@require_GET
def transfer_page(request: HttpRequest, transfer_id: int) -> HttpResponse:
    user = signed_in(request)
    transfer = visible_transfer(user, transfer_id)
    context = {
        "transfer": transfer,
        "may_manage": transfer.is_managed_by(user),
        "version_url": _version_url(transfer),
    }
    return render(request, "transfers/page.html", context)


def _version_url(transfer: Transfer) -> str | None:
    match versions.made(transfer):
        case DatasetVersion(dataset_id=dataset_id, number=number):
            return reverse("dataset-version", args=[dataset_id, number])
        case ModelVersion(model_id=model_id, number=number):
            return reverse("model-version", args=[model_id, number])
    return None


urlpatterns = [
    path("transfers/", transfer_list, name="transfers"),
    path("transfers/<int:transfer_id>/", transfer_page, name="transfer"),
]
