"""A job as the API and the websocket show it."""

from typing import Any

from django.urls import reverse
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from jobs.diagnosis import findings, time_spent
from jobs.diagnosis.failures import explain
from jobs.runs.models import Checkpoint, Event, Job, Replica
from jobs.scheduler.standing import Standing, standing_of
from jobs.telemetry.news import progress_of
from jobs.usage.costs import Cost, cost_of
from webapp.api.diagnosis import DiagnosisSerializer, FindingSerializer, TimeSpentSerializer
from webapp.proxy.links import PortLink, port_links

_INTERNAL = ("id", "lease", "snapshot")


class NullIfBlank(serializers.CharField):
    def to_representation(self, value: str) -> Any:
        return value or None


class EventSerializer(serializers.Serializer[Event]):
    time = serializers.DateTimeField()
    state = NullIfBlank(allow_null=True, help_text="Null for a notice.")
    reason = NullIfBlank(allow_null=True)
    message = serializers.CharField()
    user = serializers.CharField(allow_null=True)


class CheckpointSerializer(serializers.ModelSerializer[Checkpoint]):
    downloadable = serializers.BooleanField(source="is_in_results")

    class Meta:
        model = Checkpoint
        fields = ["step", "path", "attempt", "created_at", "downloadable"]


class CostSerializer(serializers.Serializer[Cost]):
    amount = serializers.FloatField(help_text="So far.")
    currency = serializers.CharField()
    hourly_price = serializers.FloatField(help_text="That of its instance when it was submitted.")
    hours = serializers.FloatField()


class StandingSerializer(serializers.Serializer[Standing]):
    place = serializers.IntegerField(allow_null=True, help_text="From 1. Null while it cannot take a turn.")
    waiting = serializers.IntegerField(help_text="How many jobs have a place.")
    blocker = serializers.CharField(allow_null=True, help_text="Null if it is about to start.")
    estimated_start = serializers.DateTimeField(allow_null=True)
    smaller_instance = serializers.CharField(allow_null=True, help_text="On which it would start now.")


class ReplicaSerializer(serializers.Serializer[Replica]):
    attempt = serializers.IntegerField(source="attempt.number")
    index = serializers.IntegerField()
    node = serializers.CharField(source="node_name")
    started_at = serializers.DateTimeField(allow_null=True)
    released_at = serializers.DateTimeField(allow_null=True)
    cause = serializers.CharField(source="record.cause", allow_null=True, help_text="Null until it ends.")
    exit_code = serializers.IntegerField(source="record.exit_code", allow_null=True)


class JobSerializer(serializers.ModelSerializer[Job]):
    """Needs `origin` in its context: the scheme and host under which the client reached the server."""

    team = serializers.CharField()
    owner = serializers.CharField()
    cluster = serializers.CharField()
    instance = serializers.CharField()  # type: ignore[assignment]
    reason = NullIfBlank(allow_null=True)
    phase = NullIfBlank(allow_null=True, help_text="The part of set-up that is under way, or that failed.")
    resolved = serializers.SerializerMethodField()
    ports = serializers.SerializerMethodField()
    links = serializers.SerializerMethodField()
    diagnosis = serializers.SerializerMethodField()
    url = serializers.SerializerMethodField()

    class Meta:
        model = Job
        fields = [
            *("id", "name", "state", "reason", "phase", "exit_code", "diagnosis", "stale_since"),
            *("team", "owner", "cluster", "instance", "created_at", "started_at", "ended_at"),
            *("spec", "resolved", "ports", "links", "companion_of", "sweep", "url", "results_deleted_at"),
        ]

    def get_resolved(self, job: Job) -> dict[str, Any]:
        return job.resolved | {
            kind: [
                {key: value for key, value in mount.items() if key not in _INTERNAL}
                for mount in job.resolved.get(kind, [])
            ]
            for kind in ("datasets", "workspaces", "inputs")
        }

    def get_ports(self, job: Job) -> list[PortLink]:
        return port_links(job, self.context["origin"])

    def get_links(self, job: Job) -> list[dict[str, str]]:
        return [{"name": name, "url": url} for name, url in job.links.items()]

    @extend_schema_field(DiagnosisSerializer(allow_null=True))
    def get_diagnosis(self, job: Job) -> dict[str, Any] | None:
        return explain.stored(job)

    def get_url(self, job: Job) -> str:
        return self.context["origin"] + reverse("job", args=[job.pk])


class JobDetailSerializer(JobSerializer):
    waiting_for = serializers.SerializerMethodField()
    queue = serializers.SerializerMethodField()
    attempts = serializers.IntegerField(source="attempts.count")
    replicas = ReplicaSerializer(
        source="all_replicas", many=True, help_text="Of every attempt, newest first."
    )
    cost = serializers.SerializerMethodField()
    progress = serializers.SerializerMethodField()
    findings = serializers.SerializerMethodField()
    time_spent = serializers.SerializerMethodField()
    history = EventSerializer(source="events", many=True)

    class Meta(JobSerializer.Meta):
        fields = [
            *JobSerializer.Meta.fields,
            "waiting_for",
            "queue",
            "attempts",
            "replicas",
            "used_runtime",
            "cost",
            "progress",
            "findings",
            "time_spent",
            "history",
        ]

    def to_representation(self, job: Job) -> dict[str, Any]:
        self._standing = standing_of(job)
        return super().to_representation(job)

    @extend_schema_field(StandingSerializer(allow_null=True))
    def get_queue(self, job: Job) -> dict[str, Any] | None:
        return StandingSerializer(self._standing).data if self._standing else None

    @extend_schema_field(CostSerializer(allow_null=True))
    def get_cost(self, job: Job) -> dict[str, Any] | None:
        cost = cost_of(job)
        return CostSerializer(cost).data if cost else None

    @extend_schema_field(DiagnosisSerializer(allow_null=True))
    def get_diagnosis(self, job: Job) -> dict[str, Any] | None:
        return explain.of(job)

    @extend_schema_field(FindingSerializer(many=True))
    def get_findings(self, job: Job) -> Any:
        return FindingSerializer(findings.of_job(job), many=True).data  # type: ignore[arg-type]

    @extend_schema_field(TimeSpentSerializer)
    def get_time_spent(self, job: Job) -> dict[str, float]:
        return {part: round(seconds, 3) for part, seconds in vars(time_spent.of(job)).items()}

    def get_progress(self, job: Job) -> dict[str, float | None] | None:
        """`{step, total, seconds_left, time}`, as last reported."""
        return progress_of([job.pk]).get(job.pk)

    def get_waiting_for(self, job: Job) -> str | None:
        return self._standing.summary if self._standing else job.waiting_for or None
