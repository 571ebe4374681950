"""Secrets. Values go in and never come out."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.secrets import actions, rotation
from jobs.secrets.models import Secret
from webapp.api.base import ApiView, NameFilter


@extend_schema_field({"type": "string", "format": "password"})
class Credential(serializers.Field[str, Any, str, Any]):
    """Text exactly as it was sent. DRF's own field trims it and turns numbers into text."""

    def __init__(self, **options: Any) -> None:
        super().__init__(write_only=True, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("Give text.")
        return data


class SecretValueSerializer(serializers.Serializer[Any]):
    value = Credential()


class SecretSerializer(SecretValueSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    team = serializers.CharField(default=None, allow_null=True, help_text="Null for a personal secret.")
    owner = serializers.CharField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    updated_at = serializers.DateTimeField(read_only=True)


class RotationSerializer(serializers.Serializer[Any]):
    key_id = serializers.CharField()
    encrypted = serializers.IntegerField(help_text="The number of values under the new key.")
    unreadable = serializers.IntegerField(help_text="The number of values whose key is lost.")


class SecretList(ApiView):
    serializer_class = SecretSerializer

    @extend_schema(
        operation_id="list_secrets", parameters=[NameFilter], responses=SecretSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Secret.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner"))

    @extend_schema(operation_id="create_secret", responses={201: SecretSerializer})
    def post(self, request: Request) -> Response:
        return Response(SecretSerializer(actions.create(self.user, **self.body(SecretSerializer))).data, 201)


class SecretDetail(ApiView):
    @extend_schema(operation_id="get_secret", responses=SecretSerializer)
    def get(self, request: Request, secret_id: int) -> Response:
        return Response(SecretSerializer(self.secret(secret_id)).data)

    @extend_schema(operation_id="replace_secret", request=SecretValueSerializer, responses=SecretSerializer)
    def patch(self, request: Request, secret_id: int) -> Response:
        """Give it a new value. Jobs that have started keep the old one."""
        secret = self.secret(secret_id)
        actions.replace(self.user, secret, **self.body(SecretValueSerializer))
        return Response(SecretSerializer(secret).data)

    @extend_schema(operation_id="delete_secret", responses={204: None})
    def delete(self, request: Request, secret_id: int) -> Response:
        """A queued job that needs it fails when its turn comes."""
        actions.delete(self.user, self.secret(secret_id))
        return Response(status=204)

    def secret(self, secret_id: int) -> Secret:
        return get_object_or_404(Secret.objects.visible_to(self.user), pk=secret_id)


class KeyRotation(ApiView):
    @extend_schema(operation_id="rotate_key", request=None, responses=RotationSerializer)
    def post(self, request: Request) -> Response:
        """Encrypt all secrets and connections with a new key. For server admins."""
        return Response(RotationSerializer(rotation.rotate(self.user)).data)


urlpatterns = [
    path("secrets/", SecretList.as_view(), name="secrets"),
    path("secrets/rotate-key/", KeyRotation.as_view(), name="rotate-key"),
    path("secrets/<int:secret_id>/", SecretDetail.as_view(), name="secret"),
]
