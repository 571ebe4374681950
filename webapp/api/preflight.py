from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs import preflight
from runyard.spec import JobSpec
from webapp.api.base import ApiView
from webapp.api.parsers import DocumentParser, document_in


class PreflightFindingSerializer(serializers.Serializer[Any]):
    check = serializers.CharField(help_text="A stable name, such as script_missing.")
    field = serializers.CharField(help_text="The spec's field, such as args.2.")
    message = serializers.CharField()


class PreflightSerializer(serializers.Serializer[Any]):
    warnings = PreflightFindingSerializer(many=True)
    unchecked = PreflightFindingSerializer(many=True, help_text="What cannot be known before the job runs.")


class SpecCheck(ApiView):
    parser_classes = [DocumentParser]

    @extend_schema(
        operation_id="check_spec",
        request={"application/json": JobSpec, "application/yaml": JobSpec},
        responses={200: PreflightSerializer, 400: dict[str, list[str]]},
    )
    def post(self, request: Request) -> Response:
        """Say what is likely to go wrong with a job, and queue nothing. A bad spec gets a launch's 400."""
        spec = JobSpec.from_yaml(document_in(request))
        return Response(PreflightSerializer(preflight.check(self.user, spec)).data)


urlpatterns = [path("specs/check/", SpecCheck.as_view(), name="check-spec")]
