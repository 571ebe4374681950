from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from runyard.errors import SpecError


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, SpecError):
        return Response(error.by_key(), status=400)
    return exception_handler(error, context)
