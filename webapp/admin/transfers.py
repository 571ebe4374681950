from django.contrib import admin

from jobs.transfers.models import Transfer
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Transfer)
class TransferAdmin(ReadOnlyAdmin):
    list_display = ["id", "kind", "state", "source", "target", "team", "owner", "created_at"]
    list_filter = ["state", "kind", "team"]
