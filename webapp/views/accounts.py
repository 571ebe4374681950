"""Signing in, and the user's own account."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_safe

from jobs.accounts.actions import redeem_sign_in_link, tokens, users
from jobs.accounts.guesses import TooManyGuesses
from jobs.accounts.models import ApiToken
from webapp import sign_in
from webapp.lookups import signed_in


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in_by_password(request: HttpRequest) -> HttpResponse:
    target = sign_in.own_page(request.POST.get("next") or request.GET.get("next", ""))
    username = request.POST.get("username", "").strip()
    context = {"next": target or "", "username": username, "sso": provider_name()}
    if request.method == "POST":
        address, browser = sign_in.address_of(request), sign_in.known_browser(request, username)
        try:
            user = users.user_for_password(username, request.POST.get("password", ""), address, browser)
        except TooManyGuesses as error:
            response = render(request, "accounts/sign_in.html", context | {"problem": error}, status=429)
            response["Retry-After"] = str(error.seconds)
            return response
        if user:
            return sign_in.start_session(request, redirect(target or "dashboard"), user, "password")
        context["problem"] = "The username or password is wrong."
    return render(request, "accounts/sign_in.html", context)


@login_not_required
@never_cache
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    onward = redirect(sign_in.own_page(request.GET.get("next", "")) or "dashboard")
    if user := redeem_sign_in_link(secret):
        return sign_in.start_session(request, onward, user, sign_in.BY_LINK)
    if request.user.is_authenticated:
        return onward
    messages.error(request, "That link has been used or has expired.")
    return redirect("sign-in")


@require_safe
def account(request: HttpRequest) -> HttpResponse:
    user, provider = signed_in(request), settings.RUNYARD_OIDC
    context = {
        "tokens": ApiToken.objects.visible_to(user).order_by("-id"),
        "token_lifetime": tokens.DEFAULT_LIFETIME,
        "asks_current_password": user.has_usable_password() and not sign_in.may_reset_password(request),
        "sso": provider_name(),
        "linked": provider and user.identities.filter(issuer=provider.issuer).exists(),
    }
    return render(request, "accounts/account.html", context)


def provider_name() -> str:
    return settings.RUNYARD_OIDC.name if settings.RUNYARD_OIDC else ""


urlpatterns = [
    path("sign-in/", sign_in_by_password, name="sign-in"),
    path("sign-in/<str:secret>/", sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", account, name="account"),
]
