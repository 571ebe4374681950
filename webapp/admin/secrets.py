from django.contrib import admin

from jobs.secrets.models import Connection, Secret
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Secret)
class SecretAdmin(ReadOnlyAdmin):
    list_display = ["name", "team", "owner", "updated_at"]
    fields = ["name", "team", "owner", "created_at", "updated_at"]
    list_filter = ["team"]


@admin.register(Connection)
class ConnectionAdmin(ReadOnlyAdmin):
    list_display = ["name", "kind", "prefix", "team", "owner"]
    fields = ["name", "kind", "prefix", "team", "owner", "endpoint", "region", "created_at", "updated_at"]
    list_filter = ["team", "kind"]
