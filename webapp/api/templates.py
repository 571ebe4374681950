from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.models import Template
from webapp.api.base import ApiView, NameFilter


class TemplateSerializer(serializers.ModelSerializer[Template]):
    team = serializers.CharField()
    owner = serializers.CharField()

    class Meta:
        model = Template
        fields = ["id", "name", "team", "owner", "spec", "created_at", "updated_at"]


class TemplateList(ApiView):
    serializer_class = TemplateSerializer

    @extend_schema(
        operation_id="list_templates", parameters=[NameFilter], responses=TemplateSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        templates = Template.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(templates.select_related("team", "owner"))


urlpatterns = [path("templates/", TemplateList.as_view(), name="templates")]
