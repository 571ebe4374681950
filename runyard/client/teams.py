"""Teams, their members and invitations. Without `team`, a call means the default team, else the first."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from runyard.client import saved_logins
from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError


class Teams(Connection):
    def teams(self) -> Iterator[Json]:
        return self._pages("teams/")

    def team(self, name: str | None = None) -> Json:
        return self._json("GET", self._team_route(name))

    def create_team(self, name: str, *, admin: str | None = None) -> Json:
        """For server admins. `admin` is the username of its first admin, by default yours."""
        return self._json("POST", "teams/", json=given(name=name, admin=admin))

    def delete_team(self, name: str) -> None:
        """For server admins, and only a team that holds nothing."""
        self._request("DELETE", f"teams/{_segment(name)}/")
        self._forget_team(name)

    def switch_team(self, name: str | None) -> None:
        """Save the default team for this server. None goes back to the first that you joined."""
        if name is not None:
            self._request("GET", f"teams/{_segment(name)}/")
        logins = saved_logins.read()
        logins.servers.setdefault(self.url, saved_logins.Saved()).team = self.default_team = name
        saved_logins.write(logins)

    def members(self, *, team: str | None = None) -> Iterator[Json]:
        return self._pages(f"{self._team_route(team)}members/")

    def add_member(self, username: str, *, role: str = "member", team: str | None = None) -> Json:
        """For server admins. A team's own admins invite."""
        body = {"username": username, "role": role}
        return self._json("POST", f"{self._team_route(team)}members/", json=body)

    def set_role(self, username: str, role: str, *, team: str | None = None) -> Json:
        route = f"{self._team_route(team)}members/{_segment(username)}/"
        return self._json("PATCH", route, json={"role": role})

    def remove_member(self, username: str, *, team: str | None = None) -> None:
        self._request("DELETE", f"{self._team_route(team)}members/{_segment(username)}/")

    def leave_team(self, name: str) -> None:
        username = self._json("GET", "me/")["username"]
        self._request("DELETE", f"teams/{_segment(name)}/members/{_segment(username)}/")
        self._forget_team(name)

    def invite(
        self,
        *,
        role: str = "member",
        expires_in: str | None = None,
        max_uses: int = 1,
        team: str | None = None,
    ) -> Json:
        """The answer's `url` is not shown again."""
        body = given(role=role, expires_in=expires_in, max_uses=max_uses)
        return self._json("POST", f"{self._team_route(team)}invitations/", json=body)

    def invitations(self, *, team: str | None = None) -> Iterator[Json]:
        """Those that can still be used."""
        return self._pages(f"{self._team_route(team)}invitations/")

    def revoke_invitation(self, invitation_id: int) -> None:
        self._request("DELETE", f"invitations/{invitation_id}/")

    def join_team(self, link: str) -> Json:
        """On this client's server, whatever host the link names: a link must not draw the token away."""
        return self._json("POST", "join/", json={"invitation": split_invitation(link)[1]})

    def _team_route(self, team: str | None) -> str:
        return f"teams/{_segment(self._team(team) or self._first_team())}/"

    def _first_team(self) -> str:
        """As the server picks for new things: the first joined in which the user is more than a viewer."""
        joined = self._json("GET", "me/")["teams"]
        if not joined:
            raise RunyardError("You are in no team. Name one, or ask a team's admin for an invitation link.")
        return min(joined, key=lambda team: team["role"] == "viewer")["name"]

    def _forget_team(self, name: str) -> None:
        if self.default_team == name:
            self.default_team = None
        logins = saved_logins.read()
        if (saved := logins.servers.get(self.url)) and saved.team == name:
            saved.team = None
            saved_logins.write(logins)


def split_invitation(link: str) -> tuple[str, str]:
    """The server's address and the secret."""
    match = re.fullmatch(r"(https?://\S+)/join/([A-Za-z0-9_-]+)/?", link.strip())
    if not match:
        raise RunyardError("That is not an invitation link, which looks like https://HOST/join/SECRET/.")
    return match[1], match[2]


def _segment(name: str) -> str:
    # These would lead to another route, even when quoted.
    if name in ("", ".", "..") or "/" in name:
        raise RunyardError(f'"{name}" is not a name.')
    return quote(name, safe="", errors="replace")
