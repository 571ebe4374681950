"""Check this machine against the server, and join."""

import logging
import os
import socket
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jobs.agent.link import Link, Unreachable
from runyard import __version__
from runyard.errors import RunyardError
from training.supervisor.spool import publish

logger = logging.getLogger(__name__)

# A network filesystem may show a new file late.
_PROBE_PATIENCE_SECONDS = 3


def installation_of(home: Path) -> str:
    path = home / "installation"
    if not path.exists():
        publish(path, os.urandom(16).hex())
    return path.read_text().strip()


def address_towards(url: str) -> str:
    """This machine's address on the way to the server. Nothing is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((urlsplit(url).hostname or "", 9))
        return probe.getsockname()[0]


def join(link: Link, installation: str, facts: dict[str, Any], address: str | None) -> dict[str, Any]:
    """Waits for a server that is not up yet."""
    said = ""
    while True:
        try:
            greeting = link.call("greeting/", {})
            word, own = _read_probe(greeting), address or address_towards(link.url)
            told = facts | {"address": own, "version": __version__, "warning": _warning(greeting)}
            return told | link.call("join/", {"installation": installation, "word": word, "facts": told})
        except (Unreachable, OSError) as error:
            if said != (said := str(error)):
                logger.warning("%s Trying again.", said)
            time.sleep(1)


def _read_probe(greeting: dict[str, Any]) -> str:
    home, probe = greeting["home"], Path(greeting["probe"])
    deadline = time.monotonic() + _PROBE_PATIENCE_SECONDS
    while not os.path.exists(probe) and time.monotonic() < deadline:
        time.sleep(0.1)
    try:
        word = probe.read_text()
        tempfile.TemporaryFile(dir=probe.parent).close()
    except FileNotFoundError:
        raise RunyardError(f"The server's home is not at {home} on this machine. Mount it there.") from None
    except OSError as error:
        advice = "Mount it writable, and run the node with the server's user id."
        raise RunyardError(
            f"The server's home at {home} cannot be used here: {error.strerror}. {advice}"
        ) from None
    return word


def _warning(greeting: dict[str, Any]) -> str:
    if greeting["version"] != __version__:
        return (
            f"This node runs Runyard {__version__}, and the server ran {greeting['version']} when it joined."
        )
    if not os.access(greeting["keys"], os.R_OK):
        return ""
    folder = os.path.dirname(greeting["keys"])
    return (
        f"This node can read the server's keys in {folder}. RUNYARD_KEYS should name a folder that it cannot."
    )
