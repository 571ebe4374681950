from types import ModuleType

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from webapp.oidc.config import PROVIDER_ID


@login_not_required
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    return _flow().start(request)


@login_not_required
@never_cache
@require_GET
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _flow().callback(request)


def _flow() -> ModuleType:
    if not settings.RUNYARD_OIDC:
        raise Http404
    from webapp.oidc import flow

    return flow


urlpatterns = [
    path("sso/", start, name="sso"),
    # allauth finds the callback by this name and argument.
    path("sso/callback/", callback, {"provider_id": PROVIDER_ID}, name="openid_connect_callback"),
]
