"""Connections. Credentials go in and never come out."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.secrets import connections
from jobs.secrets.models import Connection, Kind
from webapp.api.base import ApiView, NameFilter
from webapp.api.secrets import Credential


class ConnectionChangeSerializer(serializers.Serializer[Any]):
    prefix = serializers.CharField(required=False)
    endpoint = serializers.CharField(required=False, allow_blank=True, help_text="For s3 and huggingface.")
    region = serializers.CharField(required=False, allow_blank=True, help_text="For s3.")
    username = Credential(required=False, help_text="For s3 the access key id.")
    password = Credential(required=False, help_text="The password, token or secret access key.")
    ssh_key = Credential(required=False, help_text="For git over SSH: a private key without a passphrase.")
    host_key = serializers.CharField(
        required=False,
        allow_blank=True,
        help_text="The SSH host's public keys. Empty: the first that it shows.",
    )


class ConnectionSerializer(ConnectionChangeSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    kind = serializers.CharField(help_text=f"One of {', '.join(Kind.values)}.")
    prefix = serializers.CharField()
    team = serializers.CharField(default=None)
    owner = serializers.CharField(read_only=True)
    host_fingerprints = serializers.ListField(child=serializers.CharField(), read_only=True)
    has_credentials = serializers.BooleanField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    updated_at = serializers.DateTimeField(read_only=True)


class ConnectionList(ApiView):
    serializer_class = ConnectionSerializer

    @extend_schema(
        operation_id="list_connections", parameters=[NameFilter], responses=ConnectionSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Connection.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner"))

    @extend_schema(operation_id="create_connection", responses={201: ConnectionSerializer})
    def post(self, request: Request) -> Response:
        connection = connections.create(self.user, **self.body(ConnectionSerializer))
        return Response(ConnectionSerializer(connection).data, 201)


class ConnectionDetail(ApiView):
    @extend_schema(operation_id="get_connection", responses=ConnectionSerializer)
    def get(self, request: Request, connection_id: int) -> Response:
        return Response(ConnectionSerializer(self.connection(connection_id)).data)

    @extend_schema(
        operation_id="update_connection", request=ConnectionChangeSerializer, responses=ConnectionSerializer
    )
    def patch(self, request: Request, connection_id: int) -> Response:
        """A new prefix or endpoint needs the credentials again."""
        connection = self.connection(connection_id)
        changed = connections.update(self.user, connection, **self.body(ConnectionChangeSerializer))
        return Response(ConnectionSerializer(changed).data)

    @extend_schema(operation_id="delete_connection", responses={204: None})
    def delete(self, request: Request, connection_id: int) -> Response:
        connections.delete(self.user, self.connection(connection_id))
        return Response(status=204)

    def connection(self, connection_id: int) -> Connection:
        return get_object_or_404(Connection.objects.visible_to(self.user), pk=connection_id)


urlpatterns = [
    path("connections/", ConnectionList.as_view(), name="connections"),
    path("connections/<int:connection_id>/", ConnectionDetail.as_view(), name="connection"),
]
