from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.http import Http404, HttpResponse
from django.urls import path
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs import templates
from jobs.runs.models import Scope, Template
from jobs.runs.templates import BuiltIn
from runyard.errors import SpecError
from runyard.spec import JobSpec, template_files
from webapp.api.base import ApiView, NameFilter
from webapp.api.parsers import DocumentParser, document_in
from webapp.lookups import visible_template

SAVED_SCOPES = [Scope.PERSONAL.value, Scope.TEAM.value]
YAML_FILE = {(200, "application/yaml"): OpenApiTypes.STR}


@extend_schema_field({"$ref": "#/components/schemas/JobSpec"})
class SpecField(serializers.JSONField):
    pass


class TemplateSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(allow_null=True, help_text="Null for a built-in template.")
    name = serializers.CharField()
    scope = serializers.CharField(help_text="personal, team or built-in.")
    team = serializers.CharField(allow_null=True)
    owner = serializers.CharField(allow_null=True)
    spec = SpecField()
    created_at = serializers.DateTimeField(allow_null=True)
    updated_at = serializers.DateTimeField(allow_null=True)


class SavedTemplateSerializer(TemplateSerializer):
    warnings = serializers.SerializerMethodField(help_text="What keeps it from being launched as it is.")

    def get_warnings(self, template: Template) -> list[str]:
        return templates.obstacles(self.context["user"], template)


class TemplateFilter(NameFilter):
    scope = serializers.ChoiceField(Scope.values, required=False)


class TemplatePlace(serializers.Serializer[Any]):
    name = serializers.CharField(required=False, help_text="Default: the file's, else the job's.")
    team = serializers.CharField(required=False)
    scope = serializers.CharField(required=False, help_text="personal or team.")
    replace = serializers.BooleanField(default=False, help_text="Overwrite a template of that name.")


class NewTemplate(TemplatePlace):
    spec = SpecField()


class TemplateChange(serializers.Serializer[Any]):
    name = serializers.CharField(required=False)
    team = serializers.CharField(required=False)
    scope = serializers.CharField(required=False, help_text="personal or team.")
    spec = SpecField(required=False)


class TemplateView(ApiView):
    serializer_class = TemplateSerializer

    def saved(self, template: Template, status: int = 200) -> Response:
        return Response(SavedTemplateSerializer(template, context={"user": self.user}).data, status)


class TemplateList(TemplateView):
    @extend_schema(
        operation_id="list_templates", parameters=[TemplateFilter], responses=TemplateSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """The built-in templates follow the last page's rows. Filtering by team gives only the team's."""
        filters = self.query(TemplateFilter)
        scope = filters.pop("scope", None)
        rows = Template.objects.visible_to(self.user).filter(**filters).select_related("team", "owner")
        if scope:
            rows = rows.filter(team__isnull=scope == Scope.PERSONAL) if scope in SAVED_SCOPES else rows.none()
        page = self.page(rows)
        if not page.data["next"] and scope not in SAVED_SCOPES and "team__name" not in filters:
            built_in = templates.built_in_templates()
            wanted = [each for name, each in built_in.items() if filters.get("name", name) == name]
            page.data["results"] += TemplateSerializer(wanted, many=True).data
        return page

    @extend_schema(
        operation_id="save_template", request=NewTemplate, responses={201: SavedTemplateSerializer}
    )
    def post(self, request: Request) -> Response:
        body = self.body(NewTemplate)
        with _blaming_our_fields():
            spec = _spec(body["spec"], body.get("team"))
            name, scope = body.get("name", spec.name), body.get("scope", Scope.TEAM)
            template = templates.save_template(self.user, name, spec, scope=scope, replace=body["replace"])
        return self.saved(template, 201)


class TemplateImport(TemplateView):
    parser_classes = [DocumentParser]

    @extend_schema(
        operation_id="import_template",
        parameters=[TemplatePlace],
        request={"application/yaml": JobSpec},
        responses={201: SavedTemplateSerializer},
    )
    def post(self, request: Request) -> Response:
        """The body is an exported template, or any job spec. What it names need not exist yet."""
        place = self.query(TemplatePlace)
        with _blaming_our_fields():
            template = templates.import_template(self.user, document_in(request), **place)
        return self.saved(template, 201)


class TemplateDetail(TemplateView):
    @extend_schema(operation_id="get_template")
    def get(self, request: Request, template_id: int) -> Response:
        return Response(TemplateSerializer(visible_template(self.user, template_id)).data)

    @extend_schema(operation_id="update_template", request=TemplateChange, responses=SavedTemplateSerializer)
    def patch(self, request: Request, template_id: int) -> Response:
        """A new spec replaces the old one whole."""
        template = visible_template(self.user, template_id)
        templates.check_managed(self.user, template)
        body = self.body(TemplateChange)
        with _blaming_our_fields():
            spec = _spec(body.get("spec", template.spec), body.get("team"))
            name, scope = body.get("name", template.name), body.get("scope", template.scope)
            templates.change_template(self.user, template, name, spec, scope=scope)
        return self.saved(template)

    @extend_schema(operation_id="delete_template")
    def delete(self, request: Request, template_id: int) -> Response:
        templates.delete_template(self.user, visible_template(self.user, template_id))
        return Response(status=204)


class TemplateExport(TemplateView):
    @extend_schema(operation_id="export_template", responses=YAML_FILE)
    def get(self, request: Request, template_id: int) -> HttpResponse:
        return _as_file(visible_template(self.user, template_id))


class BuiltInExport(TemplateView):
    @extend_schema(operation_id="export_built_in_template", responses=YAML_FILE)
    def get(self, request: Request, name: str) -> HttpResponse:
        template = templates.built_in_templates().get(name)
        if template is None:
            raise Http404(f'There is no built-in template "{name}".')
        return _as_file(template)


def _spec(data: Any, team: str | None) -> JobSpec:
    return JobSpec.from_dict(data | {"team": team} if team and isinstance(data, dict) else data)


@contextmanager
def _blaming_our_fields() -> Iterator[None]:
    """Here `name` is the template's, so the job's is `spec.name`."""
    ours = {"template_name": "name", "template_scope": "scope", "team": "team", "spec": "spec"}
    try:
        yield
    except SpecError as error:
        raise SpecError(
            {ours.get(key, f"spec.{key}"): texts for key, texts in error.errors.items()}
        ) from None


def _as_file(template: Template | BuiltIn) -> HttpResponse:
    disposition = content_disposition_header(True, f"{slugify(template.name) or 'template'}.yaml")
    return HttpResponse(
        template_files.write(template.name, template.spec),
        content_type="application/yaml; charset=utf-8",
        headers={"Content-Disposition": disposition},
    )


urlpatterns = [
    path("templates/", TemplateList.as_view(), name="templates"),
    path("templates/import/", TemplateImport.as_view(), name="template-import"),
    path("templates/built-in/<str:name>/export/", BuiltInExport.as_view(), name="built-in-template-export"),
    path("templates/<int:template_id>/", TemplateDetail.as_view(), name="template"),
    path("templates/<int:template_id>/export/", TemplateExport.as_view(), name="template-export"),
]
