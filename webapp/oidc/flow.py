"""allauth talks to the provider, and we take over once it has answered.

allauth's tables stay empty. So nothing breaks when single sign-on is switched off again, and its own
sign-up, which knows nothing of issuers or of our audit log, never runs.
"""

# mypy: disable-error-code="import-untyped"

import logging
import secrets
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from jobs.accounts.actions import identities
from jobs.accounts.models import Team
from runyard.errors import Conflict
from webapp import sign_in
from webapp.oidc.config import PROVIDER_ID

logger = logging.getLogger(__name__)

# What allauth lets out when the issuer is down, or answers with something else than its configuration.
_NO_PROVIDER = (OSError, KeyError)


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        raise ImmediateHttpResponse(_finish(request, sociallogin))

    def on_authentication_error(self, request: HttpRequest, provider: Any, **about: Any) -> None:
        cause = about.get("exception") or request.GET.get("error") or "the attempt is unknown or too old"
        raise ImmediateHttpResponse(_failure(request, cause))


def start(request: HttpRequest) -> HttpResponse:
    # allauth sends no nonce by itself, and some providers insist on one.
    once = {"nonce": secrets.token_urlsafe(24)}
    process = "connect" if request.POST.get("process") == "connect" else "login"
    provider = get_adapter().get_provider(request, PROVIDER_ID)
    try:
        return provider.redirect(request, process, request.POST.get("next"), once, auth_params=dict(once))
    except _NO_PROVIDER as error:
        return _failure(request, error)


def callback(request: HttpRequest) -> HttpResponse:
    try:
        return views.callback(request, PROVIDER_ID)
    except _NO_PROVIDER as error:
        return _failure(request, error)


def _failure(request: HttpRequest, cause: object) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", cause)
    return _refuse(request, "Single sign-on did not succeed. Try again; the server's log has the cause.")


def _finish(request: HttpRequest, answer: SocialLogin) -> HttpResponse:
    provider = settings.RUNYARD_OIDC
    assert provider
    data, subject = answer.account.extra_data, answer.account.uid
    id_token = data.get("id_token", {})
    if (id_token.get("sub"), id_token.get("nonce")) != (subject, answer.state["data"]["nonce"]):
        return _failure(request, "the provider sent no ID token for this user and this attempt")
    if answer.state.get("process") == "connect":
        return _link(request, provider.issuer, subject)
    claims = id_token | data.get("userinfo", {})
    wanted_name = claims.get("preferred_username") or claims.get("email") or claims.get("name") or ""
    user = identities.user_for(provider.issuer, subject, str(wanted_name))
    if not user.is_active:
        return _refuse(request, f"The account {user} is deactivated. Ask a server admin.")
    home = "dashboard" if Team.objects.visible_to(user).exists() else "teams"
    response = redirect(sign_in.own_page(answer.state.get("next", "")) or home)
    return sign_in.start_session(request, response, user, "single sign-on")


def _link(request: HttpRequest, issuer: str, subject: str) -> HttpResponse:
    if not request.user.is_authenticated:
        return _refuse(request, "Sign in first, then link your account.")
    try:
        identities.link(request.user, issuer, subject)
    except Conflict as error:
        return _refuse(request, str(error))
    messages.success(request, "Linked. You can now use single sign-on.")
    return redirect("account")


def _refuse(request: HttpRequest, message: str) -> HttpResponse:
    messages.error(request, message)
    return redirect("account" if request.user.is_authenticated else "sign-in")
