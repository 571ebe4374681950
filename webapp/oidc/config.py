"""The RUNYARD_OIDC_* variables. The settings import this, so it imports neither Django nor allauth."""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from runyard.errors import RunyardError

APPS = [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
PROVIDER_ID = "oidc"
_REQUIRED = ["RUNYARD_OIDC_ISSUER", "RUNYARD_OIDC_CLIENT_ID", "RUNYARD_OIDC_CLIENT_SECRET"]


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    scopes: list[str]

    def for_allauth(self) -> dict[str, Any]:
        app = {
            "provider_id": PROVIDER_ID,
            "name": self.name,
            "client_id": self.client_id,
            "secret": self.client_secret,
            "settings": {"server_url": self.issuer, "oauth_pkce_enabled": True, "scope": self.scopes},
        }
        return {"openid_connect": {"APPS": [app]}}


def from_environment() -> Provider | None:
    issuer, client_id, secret = values = [os.environ.get(name, "").strip() for name in _REQUIRED]
    if not any(values):
        return None
    if missing := [name for name, value in zip(_REQUIRED, values, strict=True) if not value]:
        raise RunyardError(f"Single sign-on also needs {' and '.join(missing)}.")
    if not _is_private_channel(issuer):
        raise RunyardError(f'RUNYARD_OIDC_ISSUER is "{issuer}". Give the issuer\'s https:// address.')
    scopes = (os.environ.get("RUNYARD_OIDC_SCOPES") or "profile email").replace(",", " ").split()
    return Provider(
        issuer=issuer.removesuffix("/.well-known/openid-configuration").rstrip("/"),
        client_id=client_id,
        client_secret=secret,
        name=os.environ.get("RUNYARD_OIDC_NAME") or "single sign-on",
        scopes=list(dict.fromkeys(["openid", *scopes])),
    )


def _is_private_channel(url: str) -> bool:
    """allauth trusts an ID token for having come straight from the provider, not for its signature."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.scheme == "http":
        return parts.hostname in ("127.0.0.1", "localhost", "::1")
    return parts.scheme == "https" and bool(parts.hostname)
