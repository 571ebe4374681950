"""Sweeps. One is made by submitting a spec that has the key `sweep`."""

from collections import Counter

from django.urls import path, reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs import actions
from jobs.runs.models import Sweep
from webapp.api.base import ApiView
from webapp.lookups import visible_sweep


class SweepGroupSerializer(serializers.ModelSerializer[Sweep]):
    team = serializers.CharField()
    owner = serializers.CharField()
    jobs = serializers.SerializerMethodField()
    states = serializers.SerializerMethodField()
    url = serializers.SerializerMethodField()

    class Meta:
        model = Sweep
        fields = ["id", "name", "team", "owner", "created_at", "concurrency", "spec", "jobs", "states", "url"]

    def get_jobs(self, sweep: Sweep) -> list[int]:
        return list(sweep.jobs.order_by("id").values_list("pk", flat=True))

    def get_states(self, sweep: Sweep) -> dict[str, int]:
        return Counter(sweep.jobs.values_list("state", flat=True))

    def get_url(self, sweep: Sweep) -> str:
        return self.context["request"].build_absolute_uri(reverse("sweep", args=[sweep.pk]))


class SweepView(ApiView):
    serializer_class = SweepGroupSerializer


class SweepList(SweepView):
    @extend_schema(operation_id="list_sweeps", responses=SweepGroupSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.page(Sweep.objects.visible_to(self.user).select_related("team", "owner"))


class SweepDetail(SweepView):
    @extend_schema(operation_id="get_sweep")
    def get(self, request: Request, sweep_id: int) -> Response:
        return Response(self.get_serializer(visible_sweep(self.user, sweep_id)).data)


class SweepKill(SweepView):
    @extend_schema(operation_id="kill_sweep", request=None)
    def post(self, request: Request, sweep_id: int) -> Response:
        """Kill those of its jobs that have not ended. Harmless to repeat."""
        actions.kill_sweep(self.user, sweep := visible_sweep(self.user, sweep_id))
        return Response(self.get_serializer(sweep).data)


urlpatterns = [
    path("sweeps/", SweepList.as_view(), name="sweeps"),
    path("sweeps/<int:sweep_id>/", SweepDetail.as_view(), name="sweep"),
    path("sweeps/<int:sweep_id>/kill/", SweepKill.as_view(), name="sweep-kill"),
]
