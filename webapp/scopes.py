"""Who is behind a websocket, which Django's middleware does not see."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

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
    host, origin = header(scope, b"host"), header(scope, b"origin")
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        return None
    if (token := bearer_token(header(scope, b"authorization"))) is not None:
        return user_for_token(token)
    if origin and urlsplit(origin).netloc != host:  # any site can make a browser send its cookie
        return None
    return user_of_session(parse_cookie(header(scope, b"cookie")).get(settings.SESSION_COOKIE_NAME))


def user_of_session(key: str | None) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = get_user(request)
    return user if isinstance(user, User) else None
