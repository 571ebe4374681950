"""Django's admin. State changes only through the same actions that pages and API call."""

from webapp.admin import (
    accounts,
    compute,
    diagnosis,
    pipelines,
    runs,
    secrets,
    storage,
    telemetry,
    transfers,
    usage,
    users,
)

__all__ = [
    "accounts",
    "compute",
    "diagnosis",
    "pipelines",
    "runs",
    "secrets",
    "storage",
    "telemetry",
    "transfers",
    "usage",
    "users",
]
