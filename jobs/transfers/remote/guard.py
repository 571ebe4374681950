"""Puts the check of addresses where urllib3 opens its sockets. HTTP, the hub and boto3 all go through it."""

import socket
from contextlib import suppress
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from urllib3.connection import HTTPConnection
from urllib3.exceptions import NewConnectionError
from urllib3.util import parse_url
from urllib3.util.connection import create_connection

from jobs.transfers.remote import addresses
from runyard.errors import RunyardError

CONNECT_SECONDS = 15
READ_SECONDS = 60


class _Guarded(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        if self.proxy:  # the admin chose it, and `proxy_for` has checked the host behind it
            return super()._new_conn()
        try:
            *others, last = addresses.permitted(self._dns_host, self.port)
            for address in others:
                with suppress(OSError):
                    return self._connect_to(address)
            return self._connect_to(last)
        except (OSError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or error.errno == socket.EAI_NONAME:
                raise RunyardError(f"There is no host named {self.host}.") from None
            raise NewConnectionError(self, str(error)) from error

    def _connect_to(self, address: str) -> socket.socket:
        return create_connection((address, self.port), self.timeout, socket_options=self.socket_options)


def guarded(pool_classes: dict[str, Any]) -> dict[str, Any]:
    """A pool manager's classes by scheme, with the guard in their connections."""
    return {
        scheme: type(pool.__name__, (pool,), {"ConnectionCls": _with_guard(pool.ConnectionCls)})
        for scheme, pool in pool_classes.items()
    }


def proxy_for(url: str) -> str | None:
    """The proxy that the server's environment names for this URL.

    A proxy looks names up by itself, so the most that can be checked is what they mean here.
    """
    parts, proxies = parse_url(url), getproxies_environment()
    proxy = proxies.get(parts.scheme or "") or proxies.get("all")
    if not proxy or proxy_bypass_environment(parts.netloc, proxies):
        return None
    with suppress(socket.gaierror, UnicodeError):  # many such networks resolve no outside name
        addresses.permitted(parts.host or "", parts.port or 443)
    return proxy if "://" in proxy else f"http://{proxy}"


def cause(error: BaseException) -> str:
    """Why a request failed, in the system's words. The libraries' own messages can hold the URL."""
    seen: BaseException | None = error
    while seen:
        if isinstance(seen, TimeoutError):
            return "it did not answer in time"
        if isinstance(seen, OSError) and seen.strerror:
            return getattr(seen, "verify_message", None) or seen.strerror
        seen = seen.__cause__ or seen.__context__
    return "the connection broke off"


def _with_guard(connection: type) -> type:
    return _Guarded if connection is HTTPConnection else type(connection.__name__, (connection, _Guarded), {})
