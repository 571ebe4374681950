"""The key file: one Fernet key to a line. The first encrypts, and all of them decrypt."""

import hashlib
import os

from cryptography.fernet import Fernet

from jobs import home
from runyard.errors import Conflict


class KeyUnavailable(Conflict):
    """The key file is missing, damaged or another server's. Restoring it mends everything."""

    def __init__(self, problem: str) -> None:
        name = home.current().encryption_keys.name
        super().__init__(
            f"The key file {name} in the server's home {problem}. A server admin must restore it from a "
            "backup, or run `runyard-server rotatekey --lost` if there is none."
        )


def generate() -> str:
    return Fernet.generate_key().decode()


def identify(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def read() -> list[str]:
    """No keys if there is no file."""
    try:
        keys = home.current().encryption_keys.read_text(encoding="utf-8-sig").split()
        for key in keys:
            Fernet(key)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise KeyUnavailable(f"cannot be read ({error.strerror})") from None
    except ValueError:
        raise KeyUnavailable("is damaged") from None
    return keys


def write(keys: list[str]) -> None:
    """Return only when a power cut can no longer undo it."""
    # A link may lead to a file on another volume, which must stay the one in use.
    path = home.current().encryption_keys.resolve()
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        home.write_private(path, "\n".join(keys))
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Conflict(f"The key file {path.name} cannot be written: {error.strerror}.") from None
