"""Settings for PostgreSQL and email. No message repeats their URLs, which hold passwords."""

from typing import Any
from urllib.parse import unquote, urlsplit

import dj_database_url

from runyard.errors import RunyardError

_EMAIL_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}


def database(url: str) -> dict[str, Any]:
    try:
        found = dict(dj_database_url.parse(url)) if url.startswith(("postgres://", "postgresql://")) else {}
    except ValueError:
        found = {}
    if not found.get("NAME"):
        raise RunyardError(
            "RUNYARD_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME, "
            "with special characters percent-encoded."
        )
    options = {
        # A machine that vanishes must not leave others waiting, for itself or for the write lock.
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        "options": "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=4",
        **found.get("OPTIONS", {}),  # type: ignore[dict-item]
    }
    return found | {"ENGINE": "webapp.postgres", "OPTIONS": options, "DISABLE_SERVER_SIDE_CURSORS": True}


def email(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        port = parts.port or _EMAIL_PORTS.get(parts.scheme)
    except ValueError:
        port = None
    if not port or parts.scheme not in _EMAIL_PORTS or not parts.hostname:
        raise RunyardError(
            "RUNYARD_EMAIL_URL must look like smtp+starttls://USER:PASSWORD@HOST:587, or use smtps or smtp."
        )
    return {
        "EMAIL_HOST": parts.hostname,
        "EMAIL_PORT": port,
        "EMAIL_HOST_USER": unquote(parts.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(parts.password or ""),
        "EMAIL_USE_TLS": parts.scheme == "smtp+starttls",
        "EMAIL_USE_SSL": parts.scheme == "smtps",
        "EMAIL_TIMEOUT": 15,
    }
