"""Instance types. Anyone may list them; server admins change them."""

from typing import Any

from django.conf import settings
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_field, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.permissions import require_admin
from jobs.compute import instances
from jobs.compute.models import InstanceType
from runyard.units import parse_bytes
from webapp.api.base import ApiView
from webapp.capacity import InstanceUse, instance_use


@extend_schema_field({"type": ["integer", "string"], "description": "Bytes, or a size such as 8GiB."})
class SizeField(serializers.CharField):
    def run_validation(self, *args: Any, **kwargs: Any) -> Any:
        text = super().run_validation(*args, **kwargs)
        try:
            return parse_bytes(text)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class InstanceSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="instance.pk")
    name = serializers.CharField(source="instance.name")
    cluster = serializers.CharField(source="instance.cluster")
    cpus = serializers.IntegerField(source="instance.cpus")
    memory_bytes = serializers.IntegerField(source="instance.memory_bytes")
    gpus = serializers.IntegerField(source="instance.gpus")
    gpu_kind = serializers.CharField(source="instance.gpu_kind")
    gpu_memory_bytes = serializers.IntegerField(source="instance.gpu_memory_bytes")
    hourly_price = serializers.FloatField(source="instance.hourly_price", allow_null=True)
    currency = serializers.SerializerMethodField()
    offered = serializers.BooleanField(source="instance.offered")
    generated = serializers.BooleanField(source="instance.generated", help_text="It follows the hardware.")
    options = serializers.DictField(source="instance.options", help_text="For Slurm or Kubernetes.")
    free = serializers.IntegerField(
        allow_null=True, help_text="How many more could start now. Null on an engine."
    )
    total = serializers.IntegerField(
        allow_null=True, help_text="How many the idle cluster holds; 0 if no node fits one."
    )

    def get_currency(self, use: InstanceUse) -> str:
        return settings.RUNYARD_CURRENCY


@extend_schema_field({"type": ["number", "string"], "description": "Null clears it."})
class PriceField(serializers.CharField):
    pass


class PriceSerializer(serializers.Serializer[Any]):
    hourly_price = PriceField(allow_null=True, allow_blank=True)


class _SizeSerializer(serializers.Serializer[Any]):
    cpus = serializers.IntegerField(min_value=1, required=False)
    memory_bytes = SizeField(max_length=30, required=False)
    gpus = serializers.IntegerField(min_value=0, required=False)
    gpu_kind = serializers.CharField(required=False, help_text="Needed if the cluster has several.")
    options = serializers.DictField(required=False, help_text="For Slurm or Kubernetes. Null removes one.")


class NewInstanceSerializer(_SizeSerializer):
    name = serializers.CharField()
    cpus = serializers.IntegerField(min_value=1)
    cluster = serializers.CharField(required=False)


class InstanceChangeSerializer(_SizeSerializer):
    offered = serializers.BooleanField(required=False)
    reset = serializers.BooleanField(required=False, help_text="Follow the hardware again.")


class InstanceFilter(serializers.Serializer[Any]):
    name = serializers.CharField(required=False)
    cluster = serializers.CharField(required=False, source="cluster__name")


def _answer(instance: InstanceType, status: int = 200) -> Response:
    return Response(InstanceSerializer(instance_use([instance])[0]).data, status)


class InstanceList(ApiView):
    @extend_schema(
        operation_id="list_instances",
        parameters=[InstanceFilter],
        responses=inline_serializer("Instances", {"results": InstanceSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        """Smallest first, with those that are withdrawn."""
        found = InstanceType.objects.visible_to(self.user).filter(**self.query(InstanceFilter))
        uses = instance_use(found.select_related("cluster"))
        return Response({"results": InstanceSerializer(uses, many=True).data})

    @extend_schema(
        operation_id="create_instance", request=NewInstanceSerializer, responses={201: InstanceSerializer}
    )
    def post(self, request: Request) -> Response:
        require_admin(self.user)
        return _answer(instances.create(self.user, **self.body(NewInstanceSerializer)), 201)


class InstanceDetail(ApiView):
    @extend_schema(
        operation_id="update_instance", request=InstanceChangeSerializer, responses=InstanceSerializer
    )
    def patch(self, request: Request, instance_id: int) -> Response:
        """The size cannot change while jobs are queued for it: 409."""
        instance = get_object_or_404(InstanceType.objects.visible_to(self.user), pk=instance_id)
        instances.update(self.user, instance, **self.body(InstanceChangeSerializer))
        return _answer(instance)

    @extend_schema(operation_id="delete_instance", responses={204: None})
    def delete(self, request: Request, instance_id: int) -> Response:
        """One that a job has used, or that the hardware would bring back, can only be withdrawn: 409."""
        instances.delete(
            self.user, get_object_or_404(InstanceType.objects.visible_to(self.user), pk=instance_id)
        )
        return Response(status=204)


class InstancePrice(ApiView):
    @extend_schema(operation_id="set_instance_price", request=PriceSerializer, responses=InstanceSerializer)
    def patch(self, request: Request, instance_id: int) -> Response:
        """Jobs keep the price at which they were submitted."""
        require_admin(self.user)
        instance = get_object_or_404(InstanceType.objects.visible_to(self.user), pk=instance_id)
        instances.set_price(self.user, instance, **self.body(PriceSerializer))
        return _answer(instance)


urlpatterns = [
    path("instances/", InstanceList.as_view(), name="instances"),
    path("instances/<int:instance_id>/", InstanceDetail.as_view(), name="instance"),
    path("instances/<int:instance_id>/price/", InstancePrice.as_view(), name="instance-price"),
]
