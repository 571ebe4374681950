"""What every part of the client shares: requests, pages, and refusals as exceptions."""

import json
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from runyard.client import credentials
from runyard.errors import Conflict, DiskFull, RunyardError, ServerUnreachable, SpecError, suggest

if TYPE_CHECKING:  # pydantic is slow to import, and most commands need no spec
    from runyard.spec import JobSpec

POLL_SECONDS = 0.25
# Long enough for the server to be restarted or upgraded under a waiting client.
RECONNECT_SECONDS = 300

Json = dict[str, Any]
PathLike = str | os.PathLike[str]


class Connection:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        team: str | None = None,
        timeout: float = 120,
    ) -> None:
        self.url, token, self.default_team = credentials.find(url, token, team)
        local = httpx.URL(self.url).host in ("127.0.0.1", "localhost", "::1")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            # Certificates are slow to load, and plain HTTP needs none. An empty context trusts nobody.
            verify=httpx.URL(self.url).scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=not local,  # a proxy cannot reach this machine's loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _team(self, team: str | None) -> str | None:
        return team or self.default_team

    def _with_team(self, spec: "JobSpec | Mapping[str, Any]") -> Json:
        data = as_dict(spec)
        return data | given(team=self._team(data.get("team")))

    def _named(self, kind: str, reference: str, team: str | None) -> Json:
        """The one thing that NAME or TEAM/NAME means. With a team chosen, never another team's."""
        home_team, _, name = reference.rpartition("/")
        team = team or (None if home_team else self.default_team)
        # A team's workspaces include those that are shared with it.
        found = [
            each for each in self._pages(f"{kind}s/", name=name, team=team) if home_team in ("", each["team"])
        ]
        found = [each for each in found if each["team"] == team] or found
        if len(found) > 1:
            raise RunyardError(f'Several teams have a {kind} "{name}". Write {_choices(found)}.')
        if found:
            return found[0]
        if elsewhere := list(self._pages(f"{kind}s/", name=name)):
            advice = f"For another team's, write {_choices(elsewhere)}."
        else:
            known = [each["name"] for each in self._pages(f"{kind}s/", team=team)]
            advice = suggest(name, known) or f"See `runyard {kind} list`."
        raise RunyardError(
            f'There is no {kind} "{reference}"{f" in the team {team}" if team else ""}. {advice}'
        )

    def _destination(self, kind: str, reference: str, team: str | None) -> tuple[str, str | None]:
        """The name and team that a new version goes to. A namesake of another team's must be asked for."""
        home_team, _, name = reference.rpartition("/")
        if home_team or team:
            return name, home_team or team
        found, team = list(self._pages(f"{kind}s/", name=name)), self.default_team
        if found and not team:
            roles = self._json("GET", "me/")["teams"]
            team = next((each["name"] for each in roles if each["role"] != "viewer"), None)
        if found and team and team not in [each["team"] for each in found]:
            advice = f"Write {_choices(found)} to add to that one, or {team}/{name} to make a new one."
            raise RunyardError(f'The team {team} has no {kind} "{name}", but another of yours has. {advice}')
        return name, team

    def _pages(self, route: str, **filters: Any) -> Iterator[Json]:
        query = given(**filters)
        while True:
            page = self._json("GET", route, params=query)
            if query.get("team") and not page["results"]:  # a mistyped team must not pass for an empty one
                self._request("GET", f"teams/{quote(query['team'], safe='')}/")
            yield from page["results"]
            if not page["next"]:
                return
            # Only the query is taken, since behind a proxy the link may name another host.
            query |= httpx.URL(page["next"]).params

    def _json(self, method: str, route: str, **options: Any) -> Json:
        return self._request(method, route, **options).json()

    def _request(self, method: str, route: str, **options: Any) -> httpx.Response:
        with self._open(method, route, **options) as response:
            response.read()
            return response

    @contextmanager
    def _open(self, method: str, route: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, route, **options) as response:
                if not response.is_success and response.status_code != 304:
                    response.read()
                    raise _refusal(response)
                yield response
        except httpx.TransportError as error:
            raise ServerUnreachable(f"No answer from {self.url}: {error}. Is the server running?") from error


def _choices(found: list[Json]) -> str:
    return " or ".join(f"{each['team']}/{each['name']}" for each in found)


def _refusal(response: httpx.Response) -> RunyardError:
    try:
        body = response.json()
    except ValueError:
        body = None
    if isinstance(body, dict) and isinstance(body.get("detail"), str):
        kinds = {409: Conflict, 429: ServerUnreachable, 503: ServerUnreachable, 507: DiskFull}
        return kinds.get(response.status_code, RunyardError)(body["detail"])
    if isinstance(body, dict) and response.status_code == 400:
        return SpecError.from_keys(body)
    kind = ServerUnreachable if response.status_code in (502, 503, 504) else RunyardError  # a proxy's answers
    return kind(f"The server answered {response.status_code} {response.reason_phrase}.")


def patiently(call: Callable[[], Any], seconds: float = RECONNECT_SECONDS) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except ServerUnreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def poll(
    fetch: Callable[[], Json], is_over: Callable[[Json], bool], name: str, timeout: float | None, pause: float
) -> Json:
    """What `fetch` answers once it is over. Raises TimeoutError after `timeout` seconds."""
    started = time.monotonic()
    patience = RECONNECT_SECONDS if timeout is None else min(timeout, RECONNECT_SECONDS)
    while not is_over(found := patiently(fetch, patience)):
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"{name} is still {found['state']} after {timeout} s.")
        time.sleep(pause)
    return found


def as_text(file: str | Mapping[str, Any]) -> str:
    return file if isinstance(file, str) else json.dumps(file, default=os.fspath)


def as_dict(spec: "JobSpec | Mapping[str, Any]") -> Json:
    return dict(spec) if isinstance(spec, Mapping) else spec.to_dict()


def given(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}
