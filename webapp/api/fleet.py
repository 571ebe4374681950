"""Server admins add, drain and remove nodes."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.permissions import require_admin
from jobs.compute.models import Node
from jobs.scheduler import fleet
from webapp.api.base import ApiView


class FleetNodeSerializer(serializers.ModelSerializer[Node]):
    cluster = serializers.CharField()
    state = serializers.CharField(help_text="invited, online, drained or offline.")

    class Meta:
        model = Node
        fields = [
            *("id", "name", "cluster", "state", "drained", "built_in", "address", "version", "heard_at"),
            *("warning", "cpus", "memory_bytes", "gpus"),
        ]


class NodeWithTokenSerializer(FleetNodeSerializer):
    token = serializers.SerializerMethodField(help_text="Shown only now.")

    class Meta(FleetNodeSerializer.Meta):
        fields = [*FleetNodeSerializer.Meta.fields, "token"]

    def get_token(self, node: Node) -> str:
        return self.context["token"]


class NewNodeSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    cluster = serializers.CharField(default="", source="cluster_name", help_text="Made if it is new.")


class NodeChangeSerializer(serializers.Serializer[Any]):
    drained = serializers.BooleanField()


class FleetView(ApiView):
    def node(self, node_id: int) -> Node:
        require_admin(self.user)
        return get_object_or_404(Node.objects.visible_to(self.user), pk=node_id)


class NodeList(FleetView):
    @extend_schema(
        operation_id="list_nodes",
        responses=inline_serializer("Fleet", {"results": FleetNodeSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        require_admin(self.user)
        nodes = Node.objects.visible_to(self.user).select_related("cluster")
        return Response({"results": FleetNodeSerializer(nodes, many=True).data})

    @extend_schema(
        operation_id="add_node", request=NewNodeSerializer, responses={201: NodeWithTokenSerializer}
    )
    def post(self, request: Request) -> Response:
        require_admin(self.user)
        node, token = fleet.add(self.user, **self.body(NewNodeSerializer))
        return Response(NodeWithTokenSerializer(node, context={"token": token}).data, 201)


class NodeDetail(FleetView):
    @extend_schema(operation_id="update_node", request=NodeChangeSerializer, responses=FleetNodeSerializer)
    def patch(self, request: Request, node_id: int) -> Response:
        fleet.set_drained(self.user, node := self.node(node_id), **self.body(NodeChangeSerializer))
        return Response(FleetNodeSerializer(node).data)

    @extend_schema(operation_id="remove_node", responses={204: None})
    def delete(self, request: Request, node_id: int) -> Response:
        """Revokes its token. Its jobs count as lost."""
        fleet.remove(self.user, self.node(node_id))
        return Response(status=204)


class NodeToken(FleetView):
    @extend_schema(operation_id="replace_node_token", request=None, responses=NodeWithTokenSerializer)
    def post(self, request: Request, node_id: int) -> Response:
        """Revokes the old token. The node's jobs go on."""
        token = fleet.replace_token(self.user, node := self.node(node_id))
        return Response(NodeWithTokenSerializer(node, context={"token": token}).data)


urlpatterns = [
    path("admin/nodes/", NodeList.as_view(), name="admin-nodes"),
    path("admin/nodes/<int:node_id>/", NodeDetail.as_view(), name="admin-node"),
    path("admin/nodes/<int:node_id>/token/", NodeToken.as_view(), name="admin-node-token"),
]
