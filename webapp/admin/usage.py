from django.contrib import admin

from jobs.usage.models import Measurement, RetentionRule
from webapp.admin.base import ReadOnlyAdmin


@admin.register(RetentionRule)
class RetentionRuleAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "days"]


@admin.register(Measurement)
class MeasurementAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "started_at", "ended_at"]
