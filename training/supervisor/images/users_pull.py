"""The set-up phase of an image for Apptainer or Pyxis, which have no store of their own.

The team's folder holds a file for each digest, and what the registry last said of each name.
"""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from training.supervisor import mirrors
from training.supervisor.images import login, names, runtimes
from training.supervisor.images.order import with_settings
from training.supervisor.images.registry import Registry, RegistryDown
from training.supervisor.images.users_container import image_file
from training.supervisor.launch import Image, SetupError
from training.supervisor.set_up import SetUp
from training.supervisor.spool import publish

_UNUSED_SECONDS = 14 * 86400


def provide(set_up: SetUp) -> None:
    launch, image = set_up.launch, set_up.launch.image
    assert image and launch.hosting
    name = names.parse(image.name)
    wanted = name.pinned_to(image.digest)
    registry = Registry(wanted, launch.secrets.set_up, launch.hosting.insecure_registries)
    with set_up.phase("image"):
        if image.runtime == "apptainer" and not shutil.which("apptainer"):
            raise SetupError(f"Apptainer is not on the PATH of {os.uname().nodename}.")
        found = _look_up(set_up, image, wanted, registry)
        image = replace(image, digest=found["pins"]["digest"])
        if image.runtime == "apptainer":
            _pull(set_up, image, name.pinned_to(image.digest), registry.is_plain)
        set_up.events.add("resolved", values={"image": {"name": str(name), **found["pins"]}})
        set_up.say(f"Using {name}, {image.digest}")
    set_up.launch = with_settings(replace(launch, image=image), found["pins"]["id"], found["settings"])


def _look_up(set_up: SetUp, image: Image, name: names.Name, registry: Registry) -> dict[str, Any]:
    note = Path(image.store, hashlib.sha256(str(name).encode()).hexdigest() + ".json")
    try:
        found = registry.look_up()
    except RegistryDown:
        if not note.exists():
            raise
        text = f"{name.registry} cannot be reached, so the job runs the team's last pull of {name}."
        set_up.events.notice("image", text)
        return json.loads(note.read_bytes())
    os.makedirs(image.store, exist_ok=True)
    publish(note, json.dumps(found))
    return found


def _pull(set_up: SetUp, image: Image, name: names.Name, is_plain: bool) -> None:
    file = image_file(image)
    with mirrors.locked(set_up, file):
        if not file.exists():
            _remove_unused(file.parent)
            set_up.say(f"Pulling {name}")
            secrets, draft = set_up.launch.secrets.set_up, file.with_suffix(".draft")
            # A home of its own, or the account's registry logins would serve every team.
            variables = {**os.environ, "HOME": set_up.scratch.temp, "APPTAINER_TMPDIR": set_up.scratch.temp}
            variables["APPTAINER_CONFIGDIR"] = f"{set_up.scratch.temp}/.apptainer"
            if login.PASSWORD in secrets:
                variables["APPTAINER_DOCKER_USERNAME"] = secrets[login.USERNAME] or "token"
                variables["APPTAINER_DOCKER_PASSWORD"] = secrets[login.PASSWORD]
            options = ["--force", "--disable-cache", *(["--no-https"] if is_plain else [])]
            pulled = set_up.run(["apptainer", "pull", *options, str(draft), f"docker://{name}"], variables)
            if pulled.code:
                raise SetupError(f"{name} could not be pulled. {runtimes.last_error(pulled.output)}")
            draft.replace(file)
        file.touch()


def _remove_unused(store: Path) -> None:
    for file in (*store.glob("*.sif"), *store.glob("*.draft")):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _UNUSED_SECONDS:
                file.unlink()
