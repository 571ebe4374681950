"""Every node and GPU as it is now: as JSON, and with the jobs' latest values for Prometheus."""

from typing import Any

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.telemetry import nodes
from webapp.api.base import ApiView


class Nodes(ApiView):
    @extend_schema(operation_id="get_node_telemetry", responses=dict[str, Any])
    def get(self, request: Request) -> Response:
        """`{results}`. A holder's `job` and `owner` are null where it is another team's."""
        return Response({"results": [_node_json(status) for status in nodes.statuses(self.user)]})


class Prometheus(ApiView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        from webapp import prometheus  # most servers are never scraped

        return HttpResponse(prometheus.exposition(self.user), content_type=prometheus.CONTENT_TYPE)


def _node_json(status: nodes.NodeStatus) -> dict[str, Any]:
    node = status.node
    return {
        "name": node.name,
        "cluster": node.cluster.name,
        "cpus": node.cpus,
        "memory_total_bytes": node.memory_bytes,
        "readings": status.readings,
        "holders": [_holder_json(holder) for holder in status.holders],
        "gpus": [vars(gpu) | {"holder": gpu.holder and _holder_json(gpu.holder)} for gpu in status.gpus],
    }


def _holder_json(holder: nodes.Holder) -> dict[str, Any]:
    job = holder.job
    return {
        "job": job and job.pk,
        "owner": job and job.owner.username,
        "cpus": holder.cpus,
        "gpus": holder.gpus,
    }


urlpatterns = [path("telemetry/", Nodes.as_view(), name="node-telemetry")]
