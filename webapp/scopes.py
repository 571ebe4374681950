"""Who is behind a websocket, which Django's middleware does not see."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host

from jobs.accounts.actions import user_for_token
from jobs.accounts.models import User
from webapp.api.authentication import bearer_token


def header(scope: Mapping[str, Any], name: bytes) -> str:
    return dict(scope["headers"]).get(name, b"").decode("latin-1")


def user_of(scope: Mapping[str, Any]) -> User | None:
    """Looked up anew each time, so that signing out or revoking a token takes effect."""
    if not validate_host(split_domain_port(header(scope, b"host"))[0], settings.ALLOWED_HOSTS):
        return None
    if (token := bearer_token(header(scope, b"authorization"))) is not None:
        return user_for_token(token)
    if _is_from_elsewhere(scope):  # any site can make a browser send its cookie
        return None
    return user_of_session(parse_cookie(header(scope, b"cookie")).get(settings.SESSION_COOKIE_NAME))


def user_of_session(key: str | None) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = get_user(request)
    return user if isinstance(user, User) else None


def _is_from_elsewhere(scope: Mapping[str, Any]) -> bool:
    # Behind a TLS proxy, an https page's socket may arrive as ws.
    schemes = ["https"] if scope.get("scheme") == "wss" else ["https", "http"]
    own = [f"{scheme}://{header(scope, b'host')}" for scheme in schemes]
    return header(scope, b"origin") not in ("", *own)
