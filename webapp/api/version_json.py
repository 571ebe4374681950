from typing import Any

from django.urls import reverse
from rest_framework import serializers

from jobs.registry.models import ModelVersion
from jobs.storage.models import DatasetVersion


class VersionSerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField(source="number")
    team = serializers.SerializerMethodField()
    files = serializers.IntegerField()
    size = serializers.IntegerField()
    owner = serializers.CharField()
    origin = serializers.CharField(help_text="Where its files came from; empty for an upload.")
    created_at = serializers.DateTimeField()
    page = serializers.SerializerMethodField(help_text="The path of its page.")

    def get_team(self, version: DatasetVersion | ModelVersion) -> str:
        return (version.model if isinstance(version, ModelVersion) else version.dataset).team.name

    def get_page(self, version: DatasetVersion | ModelVersion) -> str:
        if isinstance(version, ModelVersion):
            return reverse("model-version", args=[version.model_id, version.number])
        return reverse("dataset-version", args=[version.dataset_id, version.number])
