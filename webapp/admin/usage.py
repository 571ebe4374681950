from django.contrib import admin

from jobs.usage.models import Measurement, RetentionRule, TeamStorage
from webapp.admin.base import ReadOnlyAdmin


@admin.register(RetentionRule)
class RetentionRuleAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "days"]


@admin.register(Measurement)
class MeasurementAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "started_at", "ended_at"]


@admin.register(TeamStorage)
class TeamStorageAdmin(ReadOnlyAdmin):
    list_display = ["team", "bytes_by_kind"]
