"""Who is active and who is an admin change in the console, whose actions always leave one."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.http import HttpRequest

from jobs.accounts import audit
from jobs.accounts.actions import users
from jobs.accounts.models import User
from runyard.errors import SpecError
from webapp.lookups import signed_in


class _UsernameRules(forms.ModelForm):
    def clean_username(self) -> str:
        name, before = self.cleaned_data["username"], self.instance.username
        try:
            if name != before:
                users.check_username(name)
            if name.lower() != before.lower():
                users.check_free(name)
        except SpecError as error:
            raise forms.ValidationError(error.errors["username"]) from None
        return name


class _CreationForm(_UsernameRules, AdminUserCreationForm):
    pass


class _ChangeForm(_UsernameRules, UserChangeForm):
    pass


@admin.register(User)
class GuardedUserAdmin(UserAdmin):
    add_form, form = _CreationForm, _ChangeForm
    readonly_fields = ["is_active", "is_staff", "is_superuser", "last_login", "date_joined"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.is_superuser) and super().has_delete_permission(request, obj)

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        """The one hook that adding, changing and setting a password all call, with their form."""
        if add:
            audit.record(signed_in(request), "user.create", form.instance)
        elif changed := form.changed_data:
            user = getattr(form, "instance", None) or form.user
            renamed = f", was {form.initial['username']}" if "username" in changed else ""
            audit.record(signed_in(request), "user.update", user, detail=", ".join(changed) + renamed)
        return super().construct_change_message(request, form, formsets, add)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for user in queryset:
            audit.record(signed_in(request), "user.delete", user)
        return super().log_deletions(request, queryset)
