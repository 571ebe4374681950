"""The server's socket, and the names under which it answers."""

import socket

import psutil

from runyard.errors import RunyardError

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise RunyardError(
            f"Cannot listen on {host}:{port}: {cause}. Try another --port or --host."
        ) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, listener: socket.socket) -> str:
    return f"http://{_bracketed(_EVERY_ADDRESS.get(host, host))}:{listener.getsockname()[1]}"


def host_names(host: str) -> list[str]:
    if host not in _EVERY_ADDRESS:
        return [_bracketed(host)]
    addresses = [
        _bracketed(address.address.partition("%")[0])
        for interface in psutil.net_if_addrs().values()
        for address in interface
        if address.family in (socket.AF_INET, socket.AF_INET6)
    ]
    return [socket.gethostname(), _bracketed(host), *addresses]


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
