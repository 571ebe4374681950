from collections.abc import Iterator

from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError, suggest


class Secrets(Connection):
    def secrets(self, *, team: str | None = None) -> Iterator[Json]:
        """Names and dates, never values. A personal secret's `team` is None."""
        return self._pages("secrets/", team=team)

    def secret(self, name: str, *, team: str | None = None) -> Json:
        """Your personal secret of that name, or the named team's."""
        listed = list(self.secrets(team=team))
        own = {each["name"]: each for each in listed if each["team"] == team}
        if name in own:
            return own[name]
        if holder := next((each["team"] for each in listed if each["name"] == name), None):
            raise RunyardError(
                f'"{name}" is a secret of the team {holder}, not a personal one. Name the team.'
            )
        raise RunyardError(
            f'There is no secret "{name}". {suggest(name, own) or "See `runyard secret list`."}'
        )

    def create_secret(self, name: str, value: str, *, team: str | None = None) -> Json:
        """Personal unless a team is named: the default team does not count, so nothing is shared unasked."""
        return self._json("POST", "secrets/", json=given(name=name, value=value, team=team))

    def replace_secret(self, name: str, value: str, *, team: str | None = None) -> Json:
        return self._json("PATCH", f"secrets/{self.secret(name, team=team)['id']}/", json={"value": value})

    def delete_secret(self, name: str, *, team: str | None = None) -> None:
        self._request("DELETE", f"secrets/{self.secret(name, team=team)['id']}/")

    def rotate_key(self) -> Json:
        """Encrypt all secrets and connections with a new key. For server admins."""
        return self._json("POST", "secrets/rotate-key/")

    def connections(self, *, team: str | None = None) -> Iterator[Json]:
        return self._pages("connections/", team=team)

    def connection(self, name: str, *, team: str | None = None) -> Json:
        return self._named("connection", name, team)

    def create_connection(
        self,
        name: str,
        kind: str,
        prefix: str,
        *,
        endpoint: str | None = None,
        region: str | None = None,
        username: str | None = None,
        password: str | None = None,
        ssh_key: str | None = None,
        host_key: str | None = None,
        team: str | None = None,
    ) -> Json:
        """`kind` is s3, git, https, huggingface, mlflow or registry. For s3, `username` is the key's id.

        A git prefix such as git@HOST:TEAM takes `ssh_key`. With no `host_key`, the first seen is kept.
        """
        body = given(prefix=prefix, endpoint=endpoint, region=region, username=username, password=password)
        body |= given(ssh_key=ssh_key, host_key=host_key)
        return self._json(
            "POST", "connections/", json=body | given(name=name, kind=kind, team=self._team(team))
        )

    def update_connection(
        self,
        name: str,
        *,
        prefix: str | None = None,
        endpoint: str | None = None,
        region: str | None = None,
        username: str | None = None,
        password: str | None = None,
        ssh_key: str | None = None,
        host_key: str | None = None,
        team: str | None = None,
    ) -> Json:
        """The user name and password are replaced together. A new prefix or endpoint needs them again."""
        body = given(prefix=prefix, endpoint=endpoint, region=region, username=username, password=password)
        body |= given(ssh_key=ssh_key, host_key=host_key)
        return self._json("PATCH", f"connections/{self.connection(name, team=team)['id']}/", json=body)

    def delete_connection(self, name: str, *, team: str | None = None) -> None:
        self._request("DELETE", f"connections/{self.connection(name, team=team)['id']}/")
