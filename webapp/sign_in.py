"""What every way into a browser session shares."""

import secrets
import time
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.utils.http import url_has_allowed_host_and_scheme

from jobs.accounts import audit
from jobs.accounts.models import User

BY_LINK = "link"
RESET_SECONDS = 15 * 60
BROWSER_MEMORY = timedelta(days=365)
_RESET_UNTIL = "reset_password_until"


def address_of(request: HttpRequest) -> str:
    """uvicorn has already put a trusted proxy's X-Forwarded-For here."""
    return request.META.get("REMOTE_ADDR", "")[:100]


def own_page(target: str) -> str | None:
    return target if target.startswith("/") and url_has_allowed_host_and_scheme(target, None) else None


def start_session(request: HttpRequest, response: HttpResponse, user: User, how: str) -> HttpResponse:
    login(request, user)
    audit.record(user, "user.sign_in", user, detail=f"by {how}, from {address_of(request)}")
    if how == BY_LINK:
        request.session[_RESET_UNTIL] = time.time() + RESET_SECONDS
    remember_browser(request, response, user)
    return response


def may_reset_password(request: HttpRequest) -> bool:
    """A sign-in link is what an admin gives to someone who has forgotten their password."""
    return time.time() < request.session.get(_RESET_UNTIL, 0)


def end_reset(request: HttpRequest) -> None:
    request.session.pop(_RESET_UNTIL, None)


def remember_browser(request: HttpRequest, response: HttpResponse, user: User) -> None:
    """The cookie lets no one in. It earns this browser its own allowance of wrong passwords."""
    response.set_signed_cookie(
        _cookie_name(user),
        secrets.token_urlsafe(16),
        salt=user.get_session_auth_hash(),  # so that a new password forgets every browser
        max_age=BROWSER_MEMORY,
        path="/" if settings.SESSION_COOKIE_SECURE else "/sign-in/",  # __Host- allows no other
        secure=settings.SESSION_COOKIE_SECURE or bool(request.is_secure()),
        httponly=True,
        samesite="Lax",
    )


def known_browser(request: HttpRequest, username: str) -> str | None:
    user = User.objects.filter(username=username).first()
    if user is None:
        return None
    salt = user.get_session_auth_hash()
    return request.get_signed_cookie(_cookie_name(user), None, salt=salt, max_age=BROWSER_MEMORY)


def _cookie_name(user: User) -> str:
    return f"{settings.RUNYARD_BROWSER_COOKIE_PREFIX}_{user.pk}"
