from django.contrib import admin

from jobs.secrets.models import Connection, Secret
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Secret)
class SecretAdmin(ReadOnlyAdmin):
    list_display = fields = ["name", "team", "owner", "created_at", "updated_at"]
    list_filter = ["team"]


@admin.register(Connection)
class ConnectionAdmin(ReadOnlyAdmin):
    list_display = ["name", "kind", "prefix", "team", "owner"]
    fields = [*list_display, "endpoint", "region", "created_at", "updated_at"]
    list_filter = ["team", "kind"]
