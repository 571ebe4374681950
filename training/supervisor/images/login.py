"""A team's registry login, for one pull. It is a file in memory, so a crash leaves none behind."""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from training.supervisor.images.names import HUB, Name

# The keys in `Secrets.set_up`.
USERNAME, PASSWORD = "registry_username", "registry_password"
# With no entry, Docker would turn to the operator's keyring. Podman turns to the operator's files even past
# an empty one, but stops at one with no user name, and then asks for an anonymous token.
_NO_LOGIN = {"docker": {}, "podman": {"auth": base64.b64encode(b":none").decode()}}


def encoded(username: str, password: str) -> str:
    # Registries that take a token alone accept any user name, but clients want one.
    return base64.b64encode(f"{username or 'token'}:{password}".encode()).decode()


def auths(name: Name, entry: Mapping[str, str]) -> str:
    """In the form of Docker's config.json."""
    return json.dumps(
        {"auths": {f"https://index.{HUB}/v1/" if name.registry == HUB else name.registry: entry}}
    )


@contextmanager
def auth_file(runtime: str, name: Name, secrets: Mapping[str, str], path: str) -> Iterator[int]:
    """Make `path` lead to the login, but only for a child that inherits the descriptor."""
    entry = _NO_LOGIN[runtime]
    if PASSWORD in secrets:
        entry = {"auth": encoded(secrets[USERNAME], secrets[PASSWORD])}
    descriptor = os.memfd_create("login")
    with open(descriptor, "w") as file:
        file.write(auths(name, entry))
        file.flush()
        os.symlink(f"/proc/self/fd/{descriptor}", path)
        try:
            yield descriptor
        finally:
            os.unlink(path)


def refusal(name: object, has_login: bool) -> str:
    remedy = (
        "Check the name, and the credentials in the team's registry connection."
        if has_login
        else "Check the name. If it is private, save a registry connection for it."
    )
    return f"The registry refused access to {name}. {remedy}"
