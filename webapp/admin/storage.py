from django.contrib import admin

from jobs.storage.models import Dataset, DatasetVersion, Upload, Workspace
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Dataset, Workspace, Upload)
class OwnedAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "team", "owner", "created_at"]
    list_filter = ["team"]


@admin.register(DatasetVersion)
class DatasetVersionAdmin(ReadOnlyAdmin):
    list_display = ["dataset", "number", "files", "size", "created_at"]
