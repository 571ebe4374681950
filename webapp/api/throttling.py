"""Keep one user's runaway script from starving everybody else. Each web process counts for itself.

DRF's own throttles keep the time of every request, and would read and write thousands of them for each.
"""

import threading
import time
from typing import Any

from django.conf import settings
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from jobs.accounts.models import User

_MINUTE = 60.0
# By user: when their allowance will be whole again.
_refilled_at: dict[int, float] = {}
_counting = threading.Lock()


class PerUser(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        limit = settings.RUNYARD_REQUESTS_PER_MINUTE
        # A PUT's file is on its way already, and the disk bounds those.
        if not limit or request.method == "PUT" or not isinstance(request.user, User):
            return True
        now = time.monotonic()
        with _counting:
            owed = max(0, _refilled_at.get(request.user.pk, 0) - now)
            if (wait := owed - (_MINUTE - _MINUTE / limit)) > 0:
                raise Throttled(wait, f"A user may make {limit:,} requests a minute.")
            _refilled_at[request.user.pk] = now + owed + _MINUTE / limit
        return True
