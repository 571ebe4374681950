from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from jobs.accounts.actions import invitations
from jobs.accounts.models import Invitation, Role, Team
from runyard.errors import Conflict, SpecError
from webapp import sign_in
from webapp.lookups import signed_in, teams_of, visible_team
from webapp.views.accounts import provider_name


@require_safe
def team_list(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/teams.html", {"teams": teams_of(signed_in(request)).order_by("name")})


@require_safe
def team_page(request: HttpRequest, team_name: str) -> HttpResponse:
    user = signed_in(request)
    team = visible_team(user, team_name)
    open_invitations = Invitation.objects.visible_to(user).usable().filter(team=team)
    context = {
        "team": team,
        "memberships": team.memberships.select_related("user").order_by("role", "user__username"),
        "manages": Team.objects.managed_by(user).filter(pk=team.pk).exists(),
        "invitations": open_invitations.select_related("maker").order_by("-id"),
        "invitation_lifetime": invitations.DEFAULT_LIFETIME,
        "roles": Role.values,
    }
    return render(request, "accounts/team.html", context)


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def join(request: HttpRequest, secret: str) -> HttpResponse:
    """A GET changes nothing, since chat programs fetch the links that people paste."""
    invitation, errors = invitations.find(secret), {}
    if invitation is None:
        return render(request, "accounts/join.html", {"unusable": invitations.UNUSABLE}, status=404)
    if request.method == "POST":
        try:
            return _join(request, secret)
        except SpecError as error:
            errors = error.errors
        except Conflict as error:
            errors = {"invitation": [str(error)]}
    context = {
        "invitation": invitation,
        "membership": invitation.team.memberships.filter(user=request.user.pk).first(),
        "errors": errors,
        "username": request.POST.get("username", ""),
        "sso": provider_name(),
    }
    return render(request, "accounts/join.html", context, status=400 if errors else 200)


def _join(request: HttpRequest, secret: str) -> HttpResponse:
    if request.user.is_authenticated:
        membership = invitations.accept(signed_in(request), secret)
    else:
        username, password = request.POST.get("username", "").strip(), request.POST.get("password", "")
        if password != request.POST.get("password_again"):
            raise SpecError({"password_again": "The two passwords differ."})
        membership = invitations.sign_up(secret, username, password)
    response: HttpResponse = redirect("team", membership.team.name)
    if not request.user.is_authenticated:
        sign_in.start_session(request, response, membership.user, "invitation")
    messages.success(request, f"You are in {membership.team}, as {membership.role}.")
    return response


urlpatterns = [
    path("teams/", team_list, name="teams"),
    path("teams/<str:team_name>/", team_page, name="team"),
    path("join/<str:secret>/", join, name="join"),
]
