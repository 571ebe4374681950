"""The files in a server's home that the CLI on the same machine reads too."""

import os
from pathlib import Path

ADMIN_TOKEN_FILE = "admin.token"
URL_FILE = "server.url"


def home_folder() -> Path:
    return Path(os.environ.get("RUNYARD_HOME") or "~/.runyard").expanduser().resolve()


def keys_folder(home: Path) -> Path:
    """Apart from the home where nodes mount that."""
    return Path(keys).expanduser().absolute() if (keys := os.environ.get("RUNYARD_KEYS")) else home
