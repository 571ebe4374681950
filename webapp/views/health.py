from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from jobs.compute.models import Node


@login_not_required
@require_safe
def health(request: HttpRequest) -> JsonResponse:
    ready = Node.objects.exists()
    return JsonResponse({"ready": ready}, status=200 if ready else 503)
