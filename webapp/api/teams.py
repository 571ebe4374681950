"""Teams, their members and invitations."""

from typing import Any

from django.http import Http404
from django.urls import path, reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions import invitations, teams
from jobs.accounts.models import Invitation, Membership, Role
from runyard.errors import suggest
from webapp.api.accounts import PublicView
from webapp.api.base import ApiView
from webapp.lookups import teams_of, visible_team

_ROLES = "`admin`, `member` or `viewer`."


class TeamSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    admin = serializers.CharField(
        write_only=True, default=None, help_text="The username of its first admin. By default, yours."
    )
    role = serializers.CharField(
        read_only=True, allow_null=True, help_text="Yours. Null for a server admin who is not in it."
    )
    members = serializers.IntegerField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)


class MemberSerializer(serializers.Serializer[Any]):
    team = serializers.CharField(read_only=True)
    username = serializers.CharField(source="user")
    role = serializers.CharField(default=Role.MEMBER.value, help_text=_ROLES)
    active = serializers.BooleanField(source="user.is_active", read_only=True)


class RoleChangeSerializer(serializers.Serializer[Any]):
    role = serializers.CharField(help_text=_ROLES)


class InvitationSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(read_only=True)
    team = serializers.CharField(read_only=True)
    maker = serializers.CharField(read_only=True)
    role = serializers.CharField(default=Role.MEMBER.value, help_text=_ROLES)
    expires_in = serializers.CharField(write_only=True, default=invitations.DEFAULT_LIFETIME)
    max_uses = serializers.IntegerField(default=1)
    uses = serializers.IntegerField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True)


class NewInvitationSerializer(InvitationSerializer):
    url = serializers.CharField(read_only=True, help_text="Shown only this once.")


class JoinSerializer(serializers.Serializer[Any]):
    invitation = serializers.CharField(help_text="The last part of the link.")


class SignUpSerializer(JoinSerializer):
    username = serializers.CharField()
    password = serializers.CharField(trim_whitespace=False)


class TeamList(ApiView):
    serializer_class = TeamSerializer

    @extend_schema(operation_id="list_teams", responses=TeamSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.page(teams_of(self.user))

    @extend_schema(operation_id="create_team", responses={201: TeamSerializer})
    def post(self, request: Request) -> Response:
        """For server admins."""
        team = teams.create(self.user, **self.body(TeamSerializer))
        return Response(TeamSerializer(visible_team(self.user, team.name)).data, 201)


class TeamDetail(ApiView):
    @extend_schema(operation_id="get_team", responses=TeamSerializer)
    def get(self, request: Request, team_name: str) -> Response:
        return Response(TeamSerializer(visible_team(self.user, team_name)).data)

    @extend_schema(operation_id="delete_team", responses={204: None})
    def delete(self, request: Request, team_name: str) -> Response:
        """For server admins, and only a team that holds nothing."""
        teams.delete(self.user, visible_team(self.user, team_name))
        return Response(status=204)


class MemberList(ApiView):
    serializer_class = MemberSerializer

    @extend_schema(operation_id="list_members", responses=MemberSerializer(many=True))
    def get(self, request: Request, team_name: str) -> Response:
        return self.page(visible_team(self.user, team_name).memberships.select_related("user"))

    @extend_schema(operation_id="add_member", responses={201: MemberSerializer})
    def post(self, request: Request, team_name: str) -> Response:
        """For server admins. A team's own admins invite."""
        team, body = visible_team(self.user, team_name), self.body(MemberSerializer)
        membership = teams.add_member(self.user, team, body["user"], body["role"])
        return Response(MemberSerializer(membership).data, 201)


class MemberDetail(ApiView):
    @extend_schema(operation_id="set_role", request=RoleChangeSerializer, responses=MemberSerializer)
    def patch(self, request: Request, team_name: str, username: str) -> Response:
        membership = self.membership(team_name, username)
        changed = teams.set_role(self.user, membership, **self.body(RoleChangeSerializer))
        return Response(MemberSerializer(changed).data)

    @extend_schema(operation_id="remove_member", responses={204: None})
    def delete(self, request: Request, team_name: str, username: str) -> Response:
        """Name yourself to leave."""
        teams.remove_member(self.user, self.membership(team_name, username))
        return Response(status=204)

    def membership(self, team_name: str, username: str) -> Membership:
        memberships = visible_team(self.user, team_name).memberships
        if found := memberships.filter(user__username=username).first():
            return found
        known = memberships.values_list("user__username", flat=True)
        raise Http404(f'There is no "{username}" in {team_name}. {suggest(username, known)}'.strip())


class InvitationList(ApiView):
    serializer_class = InvitationSerializer

    @extend_schema(operation_id="list_invitations", responses=InvitationSerializer(many=True))
    def get(self, request: Request, team_name: str) -> Response:
        """Those that can still be used."""
        team = visible_team(self.user, team_name)
        teams.check_manages(self.user, team)
        return self.page(Invitation.objects.usable().filter(team=team).select_related("team", "maker"))

    @extend_schema(operation_id="create_invitation", responses={201: NewInvitationSerializer})
    def post(self, request: Request, team_name: str) -> Response:
        team = visible_team(self.user, team_name)
        invitation, secret = invitations.create(self.user, team, **self.body(InvitationSerializer))
        url = request.build_absolute_uri(reverse("join", args=[secret]))
        return Response({**InvitationSerializer(invitation).data, "url": url}, 201)


class InvitationDetail(ApiView):
    @extend_schema(operation_id="revoke_invitation", responses={204: None})
    def delete(self, request: Request, invitation_id: int) -> Response:
        invitation = Invitation.objects.visible_to(self.user).filter(pk=invitation_id).first()
        if invitation is None:
            raise Http404(f"There is no invitation {invitation_id} in the teams of which you are an admin.")
        invitations.revoke(self.user, invitation)
        return Response(status=204)


class Join(ApiView):
    @extend_schema(operation_id="join_team", request=JoinSerializer, responses=MemberSerializer)
    def post(self, request: Request) -> Response:
        membership = invitations.accept(self.user, self.body(JoinSerializer)["invitation"])
        return Response(MemberSerializer(membership).data)


class SignUp(PublicView):
    @extend_schema(operation_id="sign_up", request=SignUpSerializer, responses={201: MemberSerializer})
    def post(self, request: Request) -> Response:
        """Accept an invitation as a new user."""
        body = self.body(SignUpSerializer)
        membership = invitations.sign_up(body["invitation"], body["username"], body["password"])
        return Response(MemberSerializer(membership).data, 201)


urlpatterns = [
    path("teams/", TeamList.as_view(), name="teams"),
    path("teams/<str:team_name>/", TeamDetail.as_view(), name="team"),
    path("teams/<str:team_name>/members/", MemberList.as_view(), name="members"),
    path("teams/<str:team_name>/members/<str:username>/", MemberDetail.as_view(), name="member"),
    path("teams/<str:team_name>/invitations/", InvitationList.as_view(), name="invitations"),
    path("invitations/<int:invitation_id>/", InvitationDetail.as_view(), name="invitation"),
    path("join/", Join.as_view(), name="join"),
    path("sign-up/", SignUp.as_view(), name="sign-up"),
]
