from django.contrib import admin

from jobs.registry.models import Model, ModelVersion
from jobs.storage.models import (
    CodeUpload,
    Dataset,
    DatasetVersion,
    Discard,
    Lease,
    Upload,
    Workspace,
    WorkspaceShare,
)
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Dataset, Model, Workspace, Upload, CodeUpload)
class OwnedAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "team", "owner", "created_at"]
    list_filter = ["team"]


@admin.register(DatasetVersion, ModelVersion)
class VersionAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "files", "size", "created_at"]


admin.site.register([Discard, Lease, WorkspaceShare], ReadOnlyAdmin)
