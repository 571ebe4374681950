"""Clusters. Anyone may list them; server admins change them."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.permissions import require_admin
from jobs.compute import exposure
from jobs.compute.models import Cluster
from webapp.api.base import ApiView
from webapp.capacity import cluster_use


class NodeSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(source="node.name")
    state = serializers.CharField(source="node.state", help_text="online, drained or offline.")
    cpus = serializers.IntegerField(source="node.cpus")
    cpus_used = serializers.IntegerField()
    memory_bytes = serializers.IntegerField(source="node.memory_bytes")
    memory_bytes_used = serializers.IntegerField(help_text="Promised to jobs, not measured.")
    gpus = serializers.IntegerField()
    gpus_used = serializers.IntegerField()
    gpu_kinds = serializers.ListField(child=serializers.CharField())
    isolation = serializers.CharField(source="node.isolation")
    container_runtime = serializers.CharField(source="node.container_runtime", allow_null=True)
    own_network = serializers.BooleanField(
        source="node.networking.own_network", default=False, help_text="Whether a job with ports gets one."
    )
    outbound = serializers.CharField(
        source="node.networking.outbound",
        default="",
        help_text="What leads out of it; empty if nothing does.",
    )


class EngineUseSerializer(serializers.Serializer[Any]):
    state = serializers.CharField(source="gateway.state", help_text="online, drained or offline.")
    trouble = serializers.CharField(source="gateway.warning", help_text="Why it is offline.")
    waiting_jobs = serializers.IntegerField(help_text="In the engine's own queue.")
    cpus_used = serializers.IntegerField()
    gpus_used = serializers.IntegerField()


class ClusterSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="cluster.pk")
    name = serializers.CharField(source="cluster.name")
    executor = serializers.CharField(source="cluster.executor")
    allows_open_ports = serializers.BooleanField(source="cluster.allows_open_ports")
    queued_jobs = serializers.IntegerField()
    nodes = NodeSerializer(many=True)
    engine = EngineUseSerializer(allow_null=True, help_text="Of Slurm or Kubernetes, in place of nodes.")


class ClusterChangeSerializer(serializers.Serializer[Any]):
    allows_open_ports = serializers.BooleanField(
        required=False, help_text="Let jobs that cannot get a network of their own have ports, open to all."
    )


class ClusterList(ApiView):
    @extend_schema(
        operation_id="list_clusters",
        responses=inline_serializer("Clusters", {"results": ClusterSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        uses = [cluster_use(cluster) for cluster in Cluster.objects.visible_to(self.user)]
        return Response({"results": ClusterSerializer(uses, many=True).data})


class ClusterDetail(ApiView):
    @extend_schema(
        operation_id="update_cluster", request=ClusterChangeSerializer, responses=ClusterSerializer
    )
    def patch(self, request: Request, cluster_id: int) -> Response:
        require_admin(self.user)
        cluster = get_object_or_404(Cluster.objects.visible_to(self.user), pk=cluster_id)
        if (allowed := self.body(ClusterChangeSerializer).get("allows_open_ports")) is not None:
            exposure.allow_open_ports(self.user, cluster, allowed)
        return Response(ClusterSerializer(cluster_use(cluster)).data)


urlpatterns = [
    path("clusters/", ClusterList.as_view(), name="clusters"),
    path("clusters/<int:cluster_id>/", ClusterDetail.as_view(), name="cluster"),
]
