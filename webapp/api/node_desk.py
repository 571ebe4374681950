"""The routes that a node's agent calls with its token. No user's token opens them, nor a node's any other."""

from base64 import b64decode
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.compute.models import Node
from jobs.executors.mirror import GROWING_FILES, Upload
from jobs.runs.outcome import CAUSES
from jobs.scheduler import fleet, node_desk
from jobs.telemetry.happenings import storable
from runyard.errors import Conflict
from training.supervisor.spool import ExitRecord
from webapp.api.authentication import bearer_token
from webapp.api.base import ApiView, FiniteField


class _Gpu(serializers.Serializer[Any]):
    uuid = serializers.CharField()
    name = serializers.CharField()
    kind = serializers.CharField(max_length=90)
    memory_bytes = serializers.IntegerField(min_value=0)


class _Facts(serializers.ModelSerializer[Node]):
    gpus = serializers.ListField(child=_Gpu())
    cpus = serializers.IntegerField(min_value=1, max_value=65536)
    address = serializers.IPAddressField(protocol="IPv4")

    class Meta:
        model = Node
        fields = [
            *("cpus", "memory_bytes", "gpus", "isolation", "isolation_advice", "networking", "containers"),
            *("address", "door_port", "version", "warning"),
        ]


class _Call(serializers.Serializer[Any]):
    installation = serializers.CharField(max_length=64)


class _Join(_Call):
    word = serializers.CharField()
    facts = _Facts()


class _Launch(_Call):
    replica = serializers.IntegerField(min_value=0, max_value=2**62)


class _Piece(serializers.Serializer[Any]):
    def to_internal_value(self, data: Any) -> Any:
        try:
            return max(0, int(data["offset"])), b64decode(data["data"], validate=True)
        except (KeyError, OverflowError, TypeError, ValueError):
            raise serializers.ValidationError("Give an offset and base64 data.") from None


class _AnyText(serializers.Field[str, str, str, Any]):
    """A job's words may hold anything, and refusing them would keep the job from ending."""

    def to_internal_value(self, data: Any) -> str:
        return storable(str(data))


class _Exit(serializers.Serializer[Any]):
    cause = serializers.ChoiceField(CAUSES)
    exit_code = serializers.IntegerField(allow_null=True, min_value=-(2**31), max_value=2**31 - 1)
    time = FiniteField(min_value=0, max_value=2**35)
    message = _AnyText()
    phase = serializers.CharField(allow_blank=True, max_length=20)


class _Upload(serializers.Serializer[Any]):
    replica = serializers.IntegerField()
    log = _Piece(required=False)
    events = _Piece(required=False)
    screen = _AnyText(required=False)
    exit = _Exit(required=False)


class _Vitals(serializers.Serializer[Any]):
    readings = serializers.DictField(child=serializers.DictField(child=FiniteField(allow_null=True)))
    stuck = serializers.BooleanField(default=False)
    busy_ports = serializers.ListField(child=serializers.IntegerField(), required=False)


class _Report(_Call):
    uploads = _Upload(many=True)
    vitals = _Vitals(required=False)


@extend_schema(exclude=True)
class NodeView(ApiView):
    authentication_classes = ()
    permission_classes = ()
    node: Node

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        node = fleet.with_token(bearer_token(request.headers.get("Authorization", "")) or "")
        if node is None:
            raise AuthenticationFailed("The node token is unknown or revoked.")
        self.node = node

    def get_authenticate_header(self, request: Request) -> str:
        return "Bearer"

    def from_the_joined(self, serializer: type[_Call]) -> dict[str, Any]:
        body = self.body(serializer)
        if body["installation"] != self.node.installation:
            raise Conflict(f"Another machine has joined as {self.node}.")
        return body


class Greeting(NodeView):
    def post(self, request: Request) -> Response:
        return Response(node_desk.greet(self.node))


class Join(NodeView):
    def post(self, request: Request) -> Response:
        return Response(node_desk.join(self.node, **self.body(_Join)))


class Report(NodeView):
    def post(self, request: Request) -> Response:
        report = self.from_the_joined(_Report)
        uploads = {
            upload["replica"]: Upload(
                {name: upload[name] for name in GROWING_FILES if name in upload},
                upload.get("screen"),
                ExitRecord(**upload["exit"]) if "exit" in upload else None,
            )
            for upload in report["uploads"]
        }
        return Response({"orders": node_desk.hear(self.node, uploads, report.get("vitals"))})


class Launch(NodeView):
    def post(self, request: Request) -> Response:
        return Response({"handed": node_desk.hand_over(self.node, self.from_the_joined(_Launch)["replica"])})


urlpatterns = [
    path("node/greeting/", Greeting.as_view(), name="node-greeting"),
    path("node/join/", Join.as_view(), name="node-join"),
    path("node/report/", Report.as_view(), name="node-report"),
    path("node/launch/", Launch.as_view(), name="node-launch"),
]
