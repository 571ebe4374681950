from django.contrib import admin

from jobs.diagnosis.models import Finding
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Finding)
class FindingAdmin(ReadOnlyAdmin):
    list_display = ["attempt", "kind", "action", "created_at"]
