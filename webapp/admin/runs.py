from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.runs import actions
from jobs.runs.models import (
    Attempt,
    Checkpoint,
    Event,
    Job,
    Label,
    Notice,
    Parameter,
    Replica,
    Sweep,
    Template,
)
from webapp.admin.base import ReadOnlyAdmin
from webapp.lookups import signed_in


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["id", "name", "state", "reason", "team", "owner", "instance", "created_at"]
    list_filter = ["state", "team"]
    search_fields = ["name"]
    actions = ["kill"]

    @admin.action(description="Kill the selected jobs")
    def kill(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        for job in jobs:
            try:
                actions.kill(signed_in(request), job)
            except PermissionDenied as error:
                self.message_user(request, f"Job {job.pk}: {error}", messages.ERROR)
            else:
                self.message_user(request, f"Job {job.pk}: {job.state}.")


@admin.register(Sweep)
class SweepAdmin(ReadOnlyAdmin):
    list_display = ["id", "name", "team", "owner", "concurrency", "created_at"]


@admin.register(Notice)
class NoticeAdmin(ReadOnlyAdmin):
    list_display = ["job", "channel", "tries", "due_at"]


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin):
    list_display = ["job", "number", "master_port", "created_at"]


@admin.register(Replica)
class ReplicaAdmin(ReadOnlyAdmin):
    list_display = ["attempt", "index", "node", "cpus", "released_at"]


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["job", "time", "state", "reason", "user"]
    list_select_related = ["job", "user"]
    ordering = ["-id"]


@admin.register(Checkpoint)
class CheckpointAdmin(ReadOnlyAdmin):
    list_display = ["job", "step", "path", "created_at"]
    ordering = ["-id"]


@admin.register(Template)
class TemplateAdmin(ReadOnlyAdmin):
    list_display = ["name", "scope", "team", "owner", "updated_at"]
    list_filter = ["team"]


@admin.register(Parameter)
class ParameterAdmin(ReadOnlyAdmin):
    list_display = ["job", "name", "text"]


@admin.register(Label)
class LabelAdmin(ReadOnlyAdmin):
    list_display = ["job", "text"]
