"""Most WebDAV clients know only Basic authentication, so an API token may come as its password."""

import base64
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from jobs.accounts.actions import user_for_token
from jobs.accounts.models import User


class TokenAsPassword(BaseAuthentication):
    """Not for browsers: they remember the password, and send it with requests that other sites make."""

    def authenticate(self, request: Request) -> tuple[User, None] | None:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "basic" or _is_browser(request):
            return None
        try:
            token = base64.b64decode(encoded).partition(b":")[2].decode("ascii")
        except ValueError:
            token = ""
        user = user_for_token(token.strip())
        if user is None:
            raise AuthenticationFailed(
                "Give an API token as the password. This one is unknown, expired or revoked."
            )
        return user, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer" if _is_browser(request) else 'Basic realm="Runyard"'


class TokenAsPasswordScheme(OpenApiAuthenticationExtension):
    target_class = TokenAsPassword
    name = "tokenAsPassword"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "basic", "description": "Any user name, and an API token."}


def _is_browser(request: Request) -> bool:
    # Over plain HTTP, a followed link comes with neither of the first two.
    headers = request.headers
    return (
        "Origin" in headers
        or "Sec-Fetch-Site" in headers
        or headers.get("User-Agent", "").startswith("Mozilla/")
    )
