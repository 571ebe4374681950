from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_GET

from jobs.transfers.models import Transfer
from webapp.api.transfers import visible_transfer
from webapp.lookups import signed_in
from webapp.team_choice import in_chosen_team

PAGE_SIZE = 50


@require_GET
def transfer_list(request: HttpRequest) -> HttpResponse:
    rows = in_chosen_team(request, Transfer.objects.visible_to(signed_in(request)).with_names())
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "transfers/list.html", {"page": page})


@require_GET
def transfer_page(request: HttpRequest, transfer_id: int) -> HttpResponse:
    user = signed_in(request)
    transfer = visible_transfer(user, transfer_id)
    context = {"transfer": transfer, "may_manage": transfer.is_managed_by(user)}
    return render(request, "transfers/page.html", context)


urlpatterns = [
    path("transfers/", transfer_list, name="transfers"),
    path("transfers/<int:transfer_id>/", transfer_page, name="transfer"),
]
