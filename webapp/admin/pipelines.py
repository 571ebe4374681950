from django.contrib import admin

from jobs.pipelines.models import Pipeline, Submission
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Pipeline)
class PipelineAdmin(ReadOnlyAdmin):
    list_display = ["id", "name", "state", "team", "owner", "created_at"]
    list_filter = ["state", "team"]


@admin.register(Submission)
class SubmissionAdmin(ReadOnlyAdmin):
    list_display = ["id", "pipeline", "step", "checkpoint", "number", "job"]
