from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from jobs.accounts.models import User


@login_not_required
@require_safe
def health(request: HttpRequest) -> JsonResponse:
    """Needs no node, since nodes join through whatever this check guards."""
    try:
        ready = User.objects.exists()
    except DatabaseError:
        ready = False
    return JsonResponse({"ready": ready}, status=200 if ready else 503)
