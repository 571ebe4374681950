"""The agent's calls to the server."""

import json
from typing import Any

import httpx

from runyard.errors import RunyardError


class Unreachable(RunyardError):
    """It may work later."""


class Rejected(RunyardError):
    """The token no longer holds, or the server will not have this machine."""


class Link:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/node/", headers=headers, timeout=httpx.Timeout(20, connect=3)
        )

    def call(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        try:
            # As ASCII, since a file's name in a job's message need not be valid Unicode.
            response = self._http.post(path, content=json.dumps(body))
        except httpx.HTTPError as error:
            raise Unreachable(f"{self.url} does not answer: {error or type(error).__name__}") from None
        try:
            answer = response.json()
        except ValueError:
            advice = " Is its name in RUNYARD_ALLOWED_HOSTS?" if response.status_code == 400 else ""
            raise Unreachable(f"{self.url} answered with status {response.status_code}.{advice}") from None
        if response.is_success:
            return answer
        detail = answer.get("detail", answer) if isinstance(answer, dict) else answer
        raise (Rejected if response.status_code in (401, 409) else Unreachable)(f"The server says: {detail}")
