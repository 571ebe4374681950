"""Users, as a server admin manages them."""

from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions import user_admin
from jobs.accounts.models import Role, User
from jobs.accounts.permissions import require_admin
from webapp.api.base import ApiView


class UserTeamSerializer(serializers.Serializer[Any]):
    team = serializers.CharField()
    role = serializers.CharField()


class ManagedUserSerializer(serializers.ModelSerializer[User]):
    active = serializers.BooleanField(source="is_active")
    admin = serializers.BooleanField(source="is_superuser", help_text="Of the whole server.")
    teams = UserTeamSerializer(source="memberships", many=True)
    last_sign_in = serializers.DateTimeField(source="last_login", allow_null=True)
    created_at = serializers.DateTimeField(source="date_joined")

    class Meta:
        model = User
        fields = ["id", "username", "email", "active", "admin", "teams", "last_sign_in", "created_at"]


class UserWithLinkSerializer(ManagedUserSerializer):
    sign_in_link = serializers.SerializerMethodField(help_text="Good once, for a day. It is not shown again.")

    class Meta(ManagedUserSerializer.Meta):
        fields = [*ManagedUserSerializer.Meta.fields, "sign_in_link"]

    def get_sign_in_link(self, user: User) -> str:
        return self.context["link"]


class NewUserSerializer(serializers.Serializer[Any]):
    username = serializers.CharField()
    email = serializers.CharField(default="", allow_blank=True)
    team = serializers.CharField(default=None, help_text="One to join at once.")
    role = serializers.CharField(
        default=Role.MEMBER.value, help_text="In that team: admin, member or viewer."
    )
    admin = serializers.BooleanField(default=False)


class UserChangeSerializer(serializers.Serializer[Any]):
    active = serializers.BooleanField(required=False)
    admin = serializers.BooleanField(required=False)


class UserView(ApiView):
    serializer_class = ManagedUserSerializer

    def everyone(self) -> QuerySet[User]:
        require_admin(self.user)
        return User.objects.prefetch_related("memberships__team")

    def with_link(self, user: User, secret: str) -> Response:
        link = self.request.build_absolute_uri(reverse("sign-in-link", args=[secret]))
        return Response(UserWithLinkSerializer(user, context={"link": link}).data, 201)


class UserList(UserView):
    @extend_schema(operation_id="list_users", responses=ManagedUserSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.page(self.everyone())

    @extend_schema(
        operation_id="create_user", request=NewUserSerializer, responses={201: UserWithLinkSerializer}
    )
    def post(self, request: Request) -> Response:
        require_admin(self.user)
        return self.with_link(*user_admin.create(self.user, **self.body(NewUserSerializer)))


class UserDetail(UserView):
    @extend_schema(operation_id="update_user", request=UserChangeSerializer)
    def patch(self, request: Request, user_id: int) -> Response:
        """Deactivating revokes every token and session. The last active admin stays one: 409."""
        target = get_object_or_404(self.everyone(), pk=user_id)
        user_admin.update(self.user, target, **self.body(UserChangeSerializer))
        return Response(ManagedUserSerializer(target).data)


class UserSignInLink(UserView):
    @extend_schema(operation_id="create_sign_in_link", request=None, responses={201: UserWithLinkSerializer})
    def post(self, request: Request, user_id: int) -> Response:
        """It replaces the user's earlier link."""
        target = get_object_or_404(self.everyone(), pk=user_id)
        return self.with_link(target, user_admin.new_sign_in_link(self.user, target))


urlpatterns = [
    path("admin/users/", UserList.as_view(), name="admin-users"),
    path("admin/users/<int:user_id>/", UserDetail.as_view(), name="admin-user"),
    path("admin/users/<int:user_id>/sign-in-link/", UserSignInLink.as_view(), name="admin-user-link"),
]
