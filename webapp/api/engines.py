"""Server admins add, test and change clusters of Slurm and Kubernetes."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.permissions import require_admin
from jobs.compute import engines
from jobs.compute.models import ENGINES, Cluster
from jobs.executors.engines.engine import Check
from jobs.runs import submissions
from webapp.api.base import ApiView
from webapp.api.instances import InstanceSerializer
from webapp.capacity import instance_use
from webapp.lookups import visible_job


class SettingsSerializer(serializers.Serializer[Any]):
    executor = serializers.ChoiceField(list(ENGINES))
    settings = serializers.DictField(
        default=dict, help_text="See docs/clusters/slurm.md and docs/clusters/kubernetes.md."
    )


class NewEngineSerializer(SettingsSerializer):
    name = serializers.CharField()


class EngineSerializer(NewEngineSerializer):
    id = serializers.IntegerField()
    drained = serializers.BooleanField(source="gateway.drained")


class EngineChangeSerializer(serializers.Serializer[Any]):
    settings = serializers.DictField(required=False, help_text="Those to change. Null is the default.")
    drained = serializers.BooleanField(required=False, help_text="Then the engine is given no more jobs.")


class CheckSerializer(serializers.Serializer[Check]):
    name = serializers.CharField()
    outcome = serializers.CharField(help_text="ok, warning or failed.")
    detail = serializers.CharField()


class ConnectionTestSerializer(serializers.Serializer[Any]):
    ok = serializers.BooleanField()
    checks = CheckSerializer(many=True)


class InstanceImportSerializer(serializers.Serializer[Any]):
    partition = serializers.CharField(default="", help_text="Of Slurm. Empty: all that are up.")


class SubmissionSerializer(serializers.Serializer[Any]):
    engine = serializers.CharField()
    attempt = serializers.IntegerField()
    handle = serializers.CharField(help_text="Slurm's job id, or the Job's name. Empty until it is taken.")
    text = serializers.CharField(help_text="The batch script, or the manifests without their secrets.")


def _tested(checks: list[Check]) -> Response:
    ok = all(check.outcome != "failed" for check in checks)
    return Response(ConnectionTestSerializer({"ok": ok, "checks": checks}).data)


class EngineView(ApiView):
    def cluster(self, cluster_id: int) -> Cluster:
        require_admin(self.user)
        return get_object_or_404(Cluster, pk=cluster_id, executor__in=ENGINES)


class EngineList(ApiView):
    @extend_schema(
        operation_id="list_engines",
        responses=inline_serializer("Engines", {"results": EngineSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        require_admin(self.user)
        return Response(
            {"results": EngineSerializer(Cluster.objects.filter(executor__in=ENGINES), many=True).data}
        )

    @extend_schema(operation_id="add_engine", request=NewEngineSerializer, responses={201: EngineSerializer})
    def post(self, request: Request) -> Response:
        """It takes jobs once it has instance types."""
        require_admin(self.user)
        return Response(EngineSerializer(engines.add(self.user, **self.body(NewEngineSerializer))).data, 201)


class SettingsTest(ApiView):
    @extend_schema(
        operation_id="test_engine_settings", request=SettingsSerializer, responses=ConnectionTestSerializer
    )
    def post(self, request: Request) -> Response:
        """Saves nothing."""
        require_admin(self.user)
        return _tested(engines.test_settings(self.user, **self.body(SettingsSerializer)))


class EngineDetail(EngineView):
    @extend_schema(operation_id="update_engine", request=EngineChangeSerializer, responses=EngineSerializer)
    def patch(self, request: Request, engine_id: int) -> Response:
        cluster, changes = self.cluster(engine_id), self.body(EngineChangeSerializer)
        engines.configure(self.user, cluster, changes.get("settings", {}))
        if "drained" in changes:
            engines.set_drained(self.user, cluster, changes["drained"])
        return Response(EngineSerializer(cluster).data)

    @extend_schema(operation_id="delete_engine", responses={204: None})
    def delete(self, request: Request, engine_id: int) -> Response:
        """One that has had a job stays on record: 409."""
        engines.delete(self.user, self.cluster(engine_id))
        return Response(status=204)


class EngineTest(EngineView):
    @extend_schema(operation_id="test_engine", request=None, responses=ConnectionTestSerializer)
    def post(self, request: Request, engine_id: int) -> Response:
        return _tested(engines.test(self.user, self.cluster(engine_id)))


class EngineImport(EngineView):
    @extend_schema(
        operation_id="import_instances",
        request=InstanceImportSerializer,
        responses=inline_serializer(
            "Imported", {"count": serializers.IntegerField(), "results": InstanceSerializer(many=True)}
        ),
    )
    def post(self, request: Request, engine_id: int) -> Response:
        """Make instance types of the engine's nodes. Those that exist stay as they are."""
        made = engines.import_instances(
            self.user, self.cluster(engine_id), **self.body(InstanceImportSerializer)
        )
        return Response(
            {"count": len(made), "results": InstanceSerializer(instance_use(made), many=True).data}
        )


class JobSubmissions(ApiView):
    @extend_schema(
        operation_id="list_submissions",
        responses=inline_serializer("Submissions", {"results": SubmissionSerializer(many=True)}),
    )
    def get(self, request: Request, job_id: int) -> Response:
        """What Slurm or Kubernetes was given for each attempt, newest first."""
        found = submissions.of_job(visible_job(self.user, job_id))
        return Response({"results": SubmissionSerializer(list(found), many=True).data})


urlpatterns = [
    path("admin/engines/", EngineList.as_view(), name="engines"),
    path("admin/engines/test/", SettingsTest.as_view(), name="engine-settings-test"),
    path("admin/engines/<int:engine_id>/", EngineDetail.as_view(), name="engine"),
    path("admin/engines/<int:engine_id>/test/", EngineTest.as_view(), name="engine-test"),
    path("admin/engines/<int:engine_id>/import/", EngineImport.as_view(), name="engine-import"),
    path("jobs/<int:job_id>/submissions/", JobSubmissions.as_view(), name="job-submissions"),
]
