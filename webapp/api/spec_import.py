from dataclasses import asdict

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.importing import import_spec
from webapp.api.base import ApiView


class ForeignJobSerializer(serializers.Serializer[None]):
    text = serializers.CharField(
        trim_whitespace=False,
        help_text="A command of NGC, FlexAI or Perian, NGC's job JSON or MosaicML's run YAML.",
    )
    team = serializers.CharField(required=False, help_text="Counts if the text names none of yours.")


class ImportedSpecSerializer(serializers.Serializer[None]):
    spec = serializers.DictField()
    warnings = serializers.ListField(
        child=serializers.CharField(), help_text="What was left out, is still to fill in or does not exist."
    )


class SpecImport(ApiView):
    serializer_class = ForeignJobSerializer

    @extend_schema(operation_id="import_spec", responses=ImportedSpecSerializer)
    def post(self, request: Request) -> Response:
        """Make a job spec of another platform's command or file. Launches nothing."""
        return Response(asdict(import_spec(self.user, **self.body(ForeignJobSerializer))))


urlpatterns = [path("specs/import/", SpecImport.as_view(), name="spec-import")]
