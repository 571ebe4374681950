"""Image names in full, so that no runtime guesses or asks which registry is meant."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

HUB = "docker.io"
# Podman's name for "built here". It is never asked for an image.
LOCAL = "localhost"


@dataclass(frozen=True)
class Name:
    registry: str
    path: str
    tag: str
    digest: str

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    @property
    def on_loopback(self) -> bool:
        return bool(re.fullmatch(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", self.registry))

    def pinned_to(self, digest: str) -> Name:
        """Unchanged if the digest is empty."""
        return replace(self, digest=digest or self.digest)

    def __str__(self) -> str:
        return f"{self.repository}@{self.digest}" if self.digest else f"{self.repository}:{self.tag}"


def has_registry(text: str) -> bool:
    first, slash, _ = text.partition("/")
    return bool(slash) and (first == LOCAL or "." in first or ":" in first or first != first.lower())


def parse(text: str) -> Name:
    """As Docker reads it: python:3.12 is in the library of Docker Hub."""
    registry, _, rest = text.partition("/") if has_registry(text) else (HUB, "", text)
    rest, _, digest = rest.partition("@")
    path, _, tag = rest.partition(":")
    if registry.lower() in (HUB, f"index.{HUB}"):
        registry, path = HUB, path if "/" in path else f"library/{path}"
    return Name(registry, path, tag or "latest", digest)
