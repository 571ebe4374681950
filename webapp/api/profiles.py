"""The PyTorch traces in a job's results."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.telemetry import profiles
from webapp import places
from webapp.api.base import ApiView
from webapp.lookups import visible_job


class ProfileQuery(serializers.Serializer[Any]):
    path = serializers.CharField(default=None, trim_whitespace=False, help_text="Of a trace in the results.")


class Profiles(ApiView):
    @extend_schema(operation_id="get_profiles", parameters=[ProfileQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{results: [{path, size}]}`, or with `path` that trace's summary. 409 if it cannot be read."""
        job, wanted = visible_job(self.user, job_id), self.query(ProfileQuery)["path"]
        if wanted is None:
            return Response(
                {"results": [{"path": each.path, "size": each.size} for each in profiles.traces_of(job)]}
            )
        with places.of_results(job).reading(wanted):
            return Response(profiles.summary(job, wanted))


urlpatterns = [path("jobs/<int:job_id>/profiles/", Profiles.as_view(), name="profiles")]
