"""One request to a port's origin."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from django.conf import settings

from webapp.arriving import Receive
from webapp.bodies import Send
from webapp.proxy.origins import PortOrigin
from webapp.proxy.protocol import CONNECTION, Connection

Headers = list[tuple[bytes, bytes]]
PASS_COOKIE, BROWSER_COOKIE = "port", "visitor"


@dataclass(frozen=True)
class Visit:
    origin: PortOrigin
    scope: dict[str, Any]
    receive: Receive
    send: Send

    @property
    def connection(self) -> Connection:
        return self.scope[CONNECTION]

    @property
    def method(self) -> str:
        return self.scope["method"]

    @property
    def target(self) -> str:
        """Path and query, as they were sent."""
        query = self.scope["query_string"]
        return (self.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")

    @property
    def is_websocket(self) -> bool:
        return self.header(b"upgrade").lower() == "websocket"

    @property
    def is_navigation(self) -> bool:
        """Whether it may be a browser that loads a whole tab. Over plain HTTP, browsers do not say."""
        destination = self.header(b"sec-fetch-dest")
        by_service_worker = (destination, self.header(b"sec-fetch-mode")) == ("empty", "navigate")
        return (
            self.method in ("GET", "HEAD")
            and not self.is_websocket
            and (destination in ("", "document") or by_service_worker)
        )

    @property
    def is_from_elsewhere(self) -> bool:
        """Whether a page of another origin made the browser send it, other than by leading the tab here.

        SameSite is no help, since under a wildcard domain all jobs are one site.
        """
        if site := self.header(b"sec-fetch-site"):
            return site not in ("same-origin", "none") and not self.is_navigation
        if origin := self.header(b"origin"):
            return origin != str(self.origin)
        referer = self.header(b"referer")
        if not referer or referer.startswith(f"{self.origin}/"):
            return False
        return not (self.is_navigation and "text/html" in self.header(b"accept"))

    def header(self, name: bytes) -> str:
        return next(iter(self.headers(name)), "")

    def headers(self, name: bytes) -> list[str]:
        return [value.decode("latin-1") for key, value in self.scope["headers"] if key == name]

    def query(self, name: str) -> str:
        return parse_qs(self.scope["query_string"].decode("latin-1")).get(name, [""])[0]

    def cookies(self, kind: str) -> list[str]:
        """There can be several: a script may add one of the same name for another path or domain."""
        pairs = (pair.strip().partition("=") for pair in ";".join(self.headers(b"cookie")).split(";"))
        return [value for name, _, value in pairs if name == self._cookie_name(kind)]

    def set_cookie(self, kind: str, value: str, seconds: int) -> tuple[bytes, bytes]:
        secure = "; Secure" if self.origin.scheme == "https" else ""
        line = f"{self._cookie_name(kind)}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"
        return b"set-cookie", line.encode()

    def _cookie_name(self, kind: str) -> str:
        prefix = "__Host-" if self.origin.scheme == "https" else ""
        return f"{prefix}runyard_{kind}_{settings.RUNYARD_COOKIE_SUFFIX}"
