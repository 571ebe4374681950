"""The set-up phase that brings a job's image to the node.

All teams share the runtime's store, so an image's being there gives nobody a right to it. The
registry is asked each time, and a note of its consent stands in for it while it is down.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from training.supervisor.images import login, names, runtimes
from training.supervisor.images.names import LOCAL, Name
from training.supervisor.images.order import with_settings
from training.supervisor.launch import Image, SetupError
from training.supervisor.set_up import Finished, SetUp
from training.supervisor.spool import publish

_REFUSED = re.compile(
    r"unauthorized|denied|forbidden|authentication required|basic auth credentials|password"
)
_UNKNOWN = re.compile(r"manifest unknown|name unknown|not found")
_DOWN = re.compile(
    r"connection re(fused|set)|no such host|timeout|timed out|deadline exceeded|no route|unreachable|"
    r"misbehaving|name resolution|too ?many ?requests|\b50[0-4] [a-z]|: eof"
)


def provide(set_up: SetUp) -> None:
    """Leave in the launch the image's id, its settings and the working directory."""
    launch = set_up.launch
    assert launch.image
    with set_up.phase("image"):
        source = _Source(set_up, launch.image)
        found = source.built_here() or source.pull()
        set_up.events.add("resolved", values={"image": found["pins"]})
        set_up.say(f"Using {found['pins']['name']}, {found['pins'].get('digest') or found['pins']['id']}")
    set_up.launch = with_settings(launch, found["pins"]["id"], found.get("Config") or {})


class _Source:
    def __init__(self, set_up: SetUp, image: Image) -> None:
        self._set_up, self._image = set_up, image
        self._name = names.parse(image.name)
        self._settings = f"{set_up.scratch.folder}/client"
        os.mkdir(self._settings)
        Path(self._settings, "config.json").write_text("{}")

    def built_here(self) -> dict[str, Any] | None:
        """An image that the operator built on the node, which is there for every team."""
        image, name = self._image, self._name
        is_short = not names.has_registry(image.name)
        if image.digest or not (is_short or name.registry == LOCAL):
            return None
        local = names.parse(f"{LOCAL}/{image.name}") if is_short else name
        if image.id:
            if found := self._inspect(image.id):
                return found | {"pins": {"name": image.name, "id": image.id}}
            raise SetupError(f"The build of {image.name} that this job began with is no longer on the node.")
        found = self._inspect_named(local)
        if not found and is_short and image.runtime == "docker":
            # Docker's builds get the Hub's names, but no digest until they are pushed.
            found = self._inspect_named(name)
            found = None if found and found.get("RepoDigests") else found
        if found:
            return found | {"pins": {"name": image.name, "id": _id_of(found)}}
        if is_short:
            return None
        raise SetupError(f"There is no image {name} on the node. Build it there, or name one in a registry.")

    def pull(self) -> dict[str, Any]:
        wanted = self._name.pinned_to(self._image.digest)
        self._set_up.say(f"Pulling {wanted}")
        pulled = self._run_pull(wanted)
        if pulled.code:
            return self._despite(wanted, runtimes.last_error(pulled.output))
        if not (found := self._inspect(str(wanted))):
            raise SetupError(f"{wanted} was removed from the node just after it was pulled.")
        digest = wanted.digest or _digest_of(found, wanted)
        pins = {"name": str(self._name), "digest": digest, "id": _id_of(found)}
        os.makedirs(self._image.store, exist_ok=True)
        for name in (wanted, wanted.pinned_to(digest)):
            publish(self._consent(name), json.dumps(pins))
        return found | {"pins": pins}

    def _run_pull(self, name: Name) -> Finished:
        os.mkdir(folder := f"{self._settings}/login")
        path, options = f"{folder}/config.json", []
        if self._image.runtime == "podman":
            options = ["--authfile", path, *(["--tls-verify=false"] if name.on_loopback else [])]
        with login.auth_file(
            self._image.runtime, name, self._set_up.launch.secrets.set_up, path
        ) as descriptor:
            return self._set_up.run(
                runtimes.client(self._image, "pull", *options, str(name)),
                runtimes.client_environment(folder) | {"TERM": "xterm", "DOCKER_CLI_HINTS": "false"},
                pass_fds=[descriptor],
                terminal=True,
            )

    def _despite(self, name: Name, error: str) -> dict[str, Any]:
        """The image as this team last pulled it, if the registry is merely down."""
        said = f"{self._image.runtime.title()} said: {error}"
        words = error.replace(name.path, "").replace(f":{name.tag}", ":").lower()
        if _DOWN.search(words):
            with suppress(FileNotFoundError, ValueError):
                pins = json.loads(self._consent(name).read_bytes())
                if found := self._inspect(pins["id"]):
                    text = (
                        f"{name.registry} cannot be reached, so the job runs the team's last pull of {name}."
                    )
                    self._set_up.events.notice("image", text)
                    return found | {"pins": pins}
            raise SetupError(f"The registry {name.registry} cannot be reached to pull {name}. {said}")
        if _REFUSED.search(words):
            self._consent(name).unlink(missing_ok=True)
            has_login = login.PASSWORD in self._set_up.launch.secrets.set_up
            raise SetupError(f"{login.refusal(name, has_login)} {said}")
        if _UNKNOWN.search(words):
            raise SetupError(f"The registry has no image {name}. Check its name and tag.")
        raise SetupError(f"{name} could not be pulled. {said}")

    def _consent(self, name: Name) -> Path:
        return Path(self._image.store, hashlib.sha256(str(name).encode()).hexdigest())

    def _inspect_named(self, name: Name) -> dict[str, Any] | None:
        """Podman also answers with an image of a similar name, or of that digest under any name."""
        found = self._inspect(str(name))
        known = [*(found.get("RepoTags") or []), *(found.get("RepoDigests") or [])] if found else []
        return found if str(name) in (str(names.parse(other)) for other in known) else None

    def _inspect(self, reference: str) -> dict[str, Any] | None:
        # Into a file, since the answer can be long and warnings come with it.
        with open(f"{self._settings}/answer", "w+b") as answer:
            command = runtimes.client(self._image, "image", "inspect", reference)
            finished = self._set_up.run(
                ["/bin/sh", "-c", 'exec "$@" >"$0"', answer.name, *command],
                runtimes.client_environment(self._settings),
                shown=False,
            )
            if not finished.code:
                return json.load(answer)[0]
        if re.search("no such image|image not known", finished.output, re.IGNORECASE):
            return None
        raise SetupError(
            f"{self._image.runtime.title()} does not work: {runtimes.last_error(finished.output)}"
        )


def _id_of(found: dict[str, Any]) -> str:
    return f"sha256:{found['Id'].removeprefix('sha256:')}"


def _digest_of(found: dict[str, Any], name: Name) -> str:
    known = map(names.parse, found.get("RepoDigests") or [])
    digests = [other.digest for other in known if other.repository == name.repository]
    if not digests:
        raise SetupError(f"The runtime did not say which digest {name} has.")
    return digests[0]
