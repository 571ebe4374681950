import logging
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import OperationalError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.response import Response
from rest_framework.views import exception_handler

from runyard.errors import Conflict, DiskFull, SpecError

logger = logging.getLogger(__name__)


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, SpecError):
        return Response(error.by_key(), status=400)
    if isinstance(error, Conflict | DiskFull):
        return Response({"detail": str(error)}, status=409 if isinstance(error, Conflict) else 507)
    if isinstance(error, OperationalError) and settings.RUNYARD_DATABASE_URL:
        logger.warning("PostgreSQL does not answer: %s", str(error).partition("\n")[0])
        return Response(
            {"detail": "The database does not answer. Try again soon."}, 503, headers={"Retry-After": "2"}
        )
    return exception_handler(error, context)


@csrf_exempt
@login_not_required
def no_such_route(request: HttpRequest) -> JsonResponse:
    """Not a redirect to the same path with a slash: clients would follow it with GET and drop their body."""
    advice = "/api/v1/schema/ lists them." if request.path.endswith("/") else "Does it lack its final slash?"
    return JsonResponse({"detail": f"There is no such route. {advice}"}, status=404)
