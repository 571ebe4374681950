"""Logging in, the user's own account and the audit log."""

import socket
from collections.abc import Iterator
from datetime import date
from typing import Self

import httpx

from runyard.client import credentials, saved_logins
from runyard.client.connection import Json, given
from runyard.client.teams import Teams, split_invitation
from runyard.errors import RunyardError

# For the routes that take no token, so that none from the environment is sent to a server just named.
_NO_TOKEN = "none"


class Accounts(Teams):
    @classmethod
    def login(
        cls,
        url: str | None = None,
        *,
        username: str | None = None,
        password: str | None = None,
        token: str | None = None,
        expires_in: str | None = None,
        save: bool = True,
    ) -> Self:
        """A client for `token`, or for a new one that a password makes. `save` keeps it for later ones."""
        if bool(token) == bool(username and password):
            raise RunyardError("Give either a username and a password, or a token.")
        url = credentials.find_url(url)
        if not token:
            name = f"runyard login on {socket.gethostname()}"[:100]
            body = given(username=username, password=password, name=name, expires_in=expires_in)
            with cls(url, _NO_TOKEN) as stranger:
                token = stranger._json("POST", "login/", json=body)["token"]
        client = cls(url, token)
        teams = [team["name"] for team in client.teams()]  # also proves the token before it is saved
        if client.default_team not in teams:
            client.default_team = None
        if save:
            logins = saved_logins.read()
            saved = logins.servers.setdefault(url, saved_logins.Saved())
            logins.current, saved.token = url, str(token).strip()
            saved.team = saved.team if saved.team in teams else None
            saved_logins.write(logins)
        return client

    @classmethod
    def logout(cls, url: str | None = None, *, revoke: bool = True) -> str:
        """Forget a saved login, by default the current one, and return its server's address."""
        logins = saved_logins.read()
        url = credentials.find_url(url) if url else logins.current
        token = logins.servers[url].token if url in logins.servers else None
        if not url or not token:
            raise RunyardError(f"No login is saved{f' for {url}' if url else ''}.")
        if revoke:
            with cls(url, token) as client:
                client._revoke_own_token()
        del logins.servers[url]
        logins.current = None if logins.current == url else logins.current
        saved_logins.write(logins)
        return url

    @classmethod
    def sign_up(cls, link: str, username: str, password: str, *, save: bool = True) -> Self:
        """Accept an invitation as a new user, and log in."""
        url, secret = split_invitation(link)
        with cls(url, _NO_TOKEN) as stranger:
            body = {"invitation": secret, "username": username, "password": password}
            stranger._request("POST", "sign-up/", json=body)
        return cls.login(url, username=username, password=password, save=save)

    def me(self) -> Json:
        return self._json("GET", "me/")

    def change_password(self, new_password: str, *, current_password: str | None = None) -> None:
        """Ends the user's browser sessions. Tokens stay."""
        body = given(new_password=new_password, current_password=current_password)
        self._request("POST", "me/password/", json=body)

    def create_token(self, name: str, *, expires_in: str | None = None) -> Json:
        """The answer's `token` is not shown again. `expires_in` is as in "12h", "30d" or "never"."""
        return self._json("POST", "tokens/", json=given(name=name, expires_in=expires_in))

    def tokens(self) -> Iterator[Json]:
        return self._pages("tokens/")

    def revoke_token(self, token_id: int) -> None:
        self._request("DELETE", f"tokens/{token_id}/")

    def audit(
        self,
        *,
        team: str | None = None,
        user: str | None = None,
        action: str | None = None,
        search: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> Iterator[Json]:
        """Newest first. `action` is as in "job.kill", "job" or "kill". A time without a zone is UTC."""
        return self._pages(
            "audit/", team=team, user=user, action=action, search=search, since=since, until=until
        )

    def _revoke_own_token(self) -> None:
        try:
            already_dead = self._http.get("me/").status_code == 401
        except httpx.TransportError:
            already_dead = False  # the next call reports it
        if not already_dead:
            self.revoke_token(self.me()["token"]["id"])
