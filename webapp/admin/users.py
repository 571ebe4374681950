"""Who is active and who is an admin change in the console, whose actions always leave one."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.http import HttpRequest

from jobs.accounts.models import User


@admin.register(User)
class GuardedUserAdmin(UserAdmin):
    readonly_fields = ["is_active", "is_staff", "is_superuser", "last_login", "date_joined"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.is_superuser) and super().has_delete_permission(request, obj)
