from importlib import import_module
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.accounts import audit
from jobs.accounts.actions import tokens
from jobs.accounts.models import (
    ApiToken,
    AuditEntry,
    Identity,
    Invitation,
    Membership,
    PasswordGuess,
    PortPass,
    SignInLink,
    Team,
)
from webapp.admin.base import ReadOnlyAdmin
from webapp.lookups import signed_in

if settings.RUNYARD_OIDC:
    # allauth's tables are unused, and a provider added there would clash with the one in the settings.
    for label in ("account", "socialaccount"):
        import_module(f"allauth.{label}.admin")
        admin.site.unregister(filter(admin.site.is_registered, apps.get_app_config(label).get_models()))


class RevokingAdmin(ReadOnlyAdmin):
    """Deleting several goes through `delete_model`, so that each is in the audit log."""

    deletable = True

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)


# Teams and roles change on the teams' own pages, whose actions keep an admin in each.
@admin.register(Team)
class TeamAdmin(ReadOnlyAdmin):
    list_display = ["name", "created_at"]


@admin.register(Membership)
class MembershipAdmin(ReadOnlyAdmin):
    list_display = ["user", "team", "role"]
    list_filter = ["team", "role"]


@admin.register(Invitation)
class InvitationAdmin(ReadOnlyAdmin):
    list_display = ["team", "role", "maker", "uses", "max_uses", "expires_at"]


@admin.register(ApiToken)
class ApiTokenAdmin(RevokingAdmin):
    list_display = ["name", "user", "created_at", "expires_at", "last_used_at"]

    def delete_model(self, request: HttpRequest, obj: ApiToken) -> None:
        tokens.revoke(signed_in(request), obj)


@admin.register(Identity)
class IdentityAdmin(RevokingAdmin):
    list_display = ["user", "issuer", "subject", "created_at"]

    def delete_model(self, request: HttpRequest, obj: Identity) -> None:
        audit.record(signed_in(request), "user.unlink_identity", obj.user, detail=obj.issuer)
        obj.delete()


@admin.register(SignInLink)
class SignInLinkAdmin(ReadOnlyAdmin):
    deletable = True
    list_display = ["user", "expires_at"]


@admin.register(PortPass)
class PortPassAdmin(ReadOnlyAdmin):
    deletable = True
    list_display = ["origin", "ticket_expires_at"]
    exclude = ["session"]  # its key would sign the reader in as its user


@admin.register(PasswordGuess)
class PasswordGuessAdmin(ReadOnlyAdmin):
    deletable = True
    list_display = ["time", "counter"]


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin):
    list_display = ["time", "user", "action", "subject", "team"]
