"""The caller's own account: who they are, their password and their tokens."""

from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.http import Http404
from django.urls import path
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts import audit
from jobs.accounts.actions import tokens, users
from jobs.accounts.guesses import TooManyGuesses
from jobs.accounts.models import ApiToken
from webapp import sign_in
from webapp.api.base import ApiView

_LIMITED = OpenApiResponse(description="Too many wrong passwords. `Retry-After` gives the seconds to wait.")


class TokenSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    expires_in = serializers.CharField(
        write_only=True, default=tokens.DEFAULT_LIFETIME, help_text="As in `12h` or `30d`, or `never`."
    )
    created_at = serializers.DateTimeField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True, allow_null=True)
    expired = serializers.BooleanField(read_only=True)
    last_used_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="To the minute.")


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only this once.")


class LoginSerializer(serializers.Serializer[Any]):
    username = serializers.CharField()
    password = serializers.CharField(trim_whitespace=False)
    name = serializers.CharField(default="login", help_text="The new token's.")
    expires_in = serializers.CharField(default=tokens.DEFAULT_LIFETIME)


class PasswordChangeSerializer(serializers.Serializer[Any]):
    current_password = serializers.CharField(
        default=None, trim_whitespace=False, help_text="Not needed by a user who has none."
    )
    new_password = serializers.CharField(trim_whitespace=False)


class EmailSerializer(serializers.Serializer[Any]):
    email = serializers.EmailField(allow_blank=True, max_length=254)


class OwnRoleSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(source="team")
    role = serializers.CharField()


class MeSerializer(serializers.Serializer[Any]):
    username = serializers.CharField(source="user")
    email = serializers.CharField(source="user.email")
    server_admin = serializers.BooleanField(source="user.is_superuser")
    has_password = serializers.BooleanField(source="user.has_usable_password")
    teams = OwnRoleSerializer(many=True, help_text="In the order of joining.")
    token = TokenSerializer(allow_null=True, help_text="The one that this request came with.")


class GuessableView(ApiView):
    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, TooManyGuesses):
            return Response({"detail": str(exc)}, 429, headers={"Retry-After": str(exc.seconds)})
        return super().handle_exception(exc)


class PublicView(GuessableView):
    authentication_classes = []
    permission_classes = []


class Login(PublicView):
    @extend_schema(
        operation_id="login", request=LoginSerializer, responses={201: NewTokenSerializer, 429: _LIMITED}
    )
    def post(self, request: Request) -> Response:
        """Exchange a password for a token."""
        body, address = self.body(LoginSerializer), sign_in.address_of(request)
        user = users.user_for_password(body["username"], body["password"], address)
        if user is None:
            refusal = {"detail": "The username or password is wrong."}
            return Response(refusal, 401, headers={"WWW-Authenticate": "Bearer"})
        issued = tokens.issue(user, body["name"], body["expires_in"])
        audit.record(user, "user.sign_in", user, detail=f"by password over the API, from {address}")
        return _shown_once(*issued)


class Me(ApiView):
    @extend_schema(operation_id="get_me", responses=MeSerializer)
    def get(self, request: Request) -> Response:
        teams = self.user.memberships.select_related("team").order_by("id")
        return Response(MeSerializer({"user": self.user, "teams": teams, "token": request.auth}).data)


class Email(ApiView):
    @extend_schema(operation_id="set_email", request=EmailSerializer, responses=EmailSerializer)
    def patch(self, request: Request) -> Response:
        """Where the notices of your jobs go."""
        users.set_email(self.user, **self.body(EmailSerializer))
        return Response(EmailSerializer(self.user).data)


class Password(GuessableView):
    @extend_schema(
        operation_id="change_password", request=PasswordChangeSerializer, responses={204: None, 429: _LIMITED}
    )
    def post(self, request: Request) -> Response:
        """Ends your other browser sessions. Tokens stay."""
        body, in_browser = self.body(PasswordChangeSerializer), request.auth is None
        if in_browser and sign_in.may_reset_password(request):
            users.reset_password(self.user, body["new_password"])
        else:
            users.change_password(self.user, **body, address=sign_in.address_of(request))
        response = Response(status=204)
        if in_browser:
            sign_in.end_reset(request)
            update_session_auth_hash(request, self.user)
            sign_in.remember_browser(request, response, self.user)
        return response


class TokenList(ApiView):
    serializer_class = TokenSerializer

    @extend_schema(operation_id="list_tokens", responses=TokenSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.page(ApiToken.objects.visible_to(self.user))

    @extend_schema(operation_id="create_token", responses={201: NewTokenSerializer})
    def post(self, request: Request) -> Response:
        return _shown_once(*tokens.issue(self.user, **self.body(TokenSerializer)))


class TokenDetail(ApiView):
    @extend_schema(operation_id="revoke_token", responses={204: None})
    def delete(self, request: Request, token_id: int) -> Response:
        token = ApiToken.objects.visible_to(self.user).filter(pk=token_id).first()
        if token is None:
            raise Http404(f"You have no token {token_id}.")
        tokens.revoke(self.user, token)
        return Response(status=204)


def _shown_once(token: ApiToken, secret: str) -> Response:
    return Response(
        {**TokenSerializer(token).data, "token": secret}, 201, headers={"Cache-Control": "no-store"}
    )


urlpatterns = [
    path("login/", Login.as_view(), name="login"),
    path("me/", Me.as_view(), name="me"),
    path("me/email/", Email.as_view(), name="email"),
    path("me/password/", Password.as_view(), name="password"),
    path("tokens/", TokenList.as_view(), name="tokens"),
    path("tokens/<int:token_id>/", TokenDetail.as_view(), name="token"),
]
