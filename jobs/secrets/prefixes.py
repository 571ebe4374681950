"""Decide whether a URL lies under a connection's prefix. A doubtful URL lies under none."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

_PARTS = re.compile(
    r"(?:(?P<scheme>[a-z][a-z0-9]*)://)?"
    r"(?P<host>[a-z0-9._-]*|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[^?#\x00-\x1f\x7f]*)?(?P<rest>[?#][^\x00-\x1f\x7f]*)?",
    re.IGNORECASE | re.ASCII,
)
_WEB_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Place:
    # Empty for an image's name.
    scheme: str
    # With its port, unless that is the usual one. Empty for every bucket, or the whole hub.
    host: str
    # Without a final slash.
    path: str

    def __str__(self) -> str:
        return f"{self.scheme}{'://' if self.scheme else ''}{self.host}{self.path}"

    def contains(self, other: "Place", boundaries: tuple[str, ...] = ("/",)) -> bool:
        if self.scheme != other.scheme or self.host not in ("", other.host):
            return False
        return f"{other.path}/".startswith(tuple(self.path + boundary for boundary in boundaries))


def parse(url: str) -> Place | None:
    """None for what tools read in different ways, such as a user name before the host or a ".."."""
    if not (parts := _PARTS.fullmatch(url)):
        return None
    scheme, host, path = (parts["scheme"] or "").lower(), parts["host"].lower(), parts["path"] or ""
    if not host and (scheme not in ("s3", "hf") or path or parts["port"]):
        return None
    if scheme == "s3":
        # These are ordinary characters in a key.
        if parts["rest"] and not path:
            return None
        path += parts["rest"] or ""
    if {".", ".."} & set(re.split(r"[/\\;]", unquote(unquote(path)))):
        return None
    if parts["port"] and (port := int(parts["port"])) != _WEB_PORTS.get(scheme):
        if not 0 < port < 65536:
            return None
        host = f"{host}:{port}"
    return Place(scheme, host, path.rstrip("/"))
