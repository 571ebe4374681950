from django.contrib import admin
from django.contrib.auth.admin import UserAdmin

from jobs.accounts.models import ApiToken, Membership, SignInLink, Team, User
from webapp.admin.base import ReadOnlyAdmin


class MembershipInline(admin.TabularInline):
    model = Membership
    extra = 1


@admin.register(User)
class RunyardUserAdmin(UserAdmin):
    inlines = [MembershipInline]


@admin.register(Team)
class TeamAdmin(admin.ModelAdmin):
    list_display = ["name", "created_at"]
    inlines = [MembershipInline]


@admin.register(Membership)
class MembershipAdmin(admin.ModelAdmin):
    list_display = ["user", "team", "role"]
    list_filter = ["team", "role"]


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin):
    deletable = True
    list_display = ["name", "user", "created_at", "expires_at"]


@admin.register(SignInLink)
class SignInLinkAdmin(ReadOnlyAdmin):
    deletable = True
    list_display = ["user", "expires_at"]
