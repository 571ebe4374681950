"""The file that `runyard login` and `runyard team switch` write.

{"format": 1, "current": URL, "servers": {URL: {"token": TOKEN, "team": NAME}}}
"""

import json
import os
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runyard.errors import RunyardError

FORMAT = 1
FILE_NAME = "credentials.json"


@dataclass
class Saved:
    token: str | None = None
    team: str | None = None


@dataclass
class Logins:
    current: str | None = None
    servers: dict[str, Saved] = field(default_factory=dict)


def location() -> Path | None:
    """None for a process that was given no home, such as a service."""
    if folder := os.environ.get("RUNYARD_CONFIG_DIR"):
        return Path(folder, FILE_NAME).expanduser()
    for variable, below in [("XDG_CONFIG_HOME", ""), ("APPDATA", ""), ("HOME", ".config")]:
        if os.path.isabs(folder := os.environ.get(variable, "")):
            return Path(folder, below, "runyard", FILE_NAME)
    return None


def read() -> Logins:
    path = location()
    if path is None or not os.path.exists(path):
        return Logins()
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise RunyardError(f"{path} has format {data['format']}, not {FORMAT}. Upgrade Runyard.")
        servers = {
            url: Saved(_text(saved.get("token")), _text(saved.get("team")))
            for url, saved in data["servers"].items()
        }
        return Logins(_text(data.get("current")), servers)
    except OSError as error:
        raise RunyardError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise RunyardError(f"{path} is damaged. Delete it, then run `runyard login`.") from None


def write(logins: Logins) -> None:
    """Whole or not at all, and never readable by others, not even for a moment."""
    path = location()
    if path is None:
        raise RunyardError("There is no folder to save this in. Set HOME or RUNYARD_CONFIG_DIR.")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            draft.write_text(json.dumps({"format": FORMAT, **asdict(logins)}, indent=2) + "\n")
            draft.replace(path)
    except OSError as error:
        raise RunyardError(f"Cannot write {path}: {error.strerror}.") from None


def _text(value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError
    return value
