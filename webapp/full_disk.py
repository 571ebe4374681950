"""How a full disk shows: on every page, in a refusal, and in the server's log."""

import logging
import sys
import time
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from jobs.storage import space

_REFUSAL = f"The server's disk is full, so this was not stored. {space.ADVICE}"
_QUIET_SECONDS = 60


def context(request: HttpRequest) -> dict[str, Any]:
    return {"disk_shortage": space.shortage}


class FullDiskMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not space.is_lack_of_room(error):
            return None
        space.trim_ballast()
        if request.path.startswith("/api/"):
            return JsonResponse({"detail": _REFUSAL}, status=507)
        return HttpResponse(render_to_string("507.html", {"refusal": _REFUSAL}), status=507)


class OneLineAMinute(logging.Filter):
    """Each of the scheduler's passes would add a traceback, perhaps to a log on that very disk."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not space.is_lack_of_room(sys.exception()):
            return True
        if time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        record.msg, record.args, record.exc_info = "The disk is full. What cannot be stored waits.", (), None
        return True
