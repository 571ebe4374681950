"""Find out what this machine can do for jobs with ports."""

import os
import shutil
from dataclasses import dataclass
from typing import Any

from training.supervisor import isolation, outbound
from training.supervisor.job_network import OFFLINE

OPEN_PORTS = (
    "A job's ports are open here to whoever can reach the node, without sign-in. "
    "Bind to 127.0.0.1 and keep the app's own token on."
)
_TUN = "/dev/net/tun"


@dataclass(frozen=True)
class Networking:
    own_network: bool
    # The program that leads out of such a network. Empty if none does.
    outbound: str
    # Why one of the two is missing.
    network_advice: str


UNDER_PYXIS = Networking(False, "", "Pyxis gives a container none.")


def detect(mode: str, wanted: str | None = None) -> Networking:
    """What a trial job gets in that isolation mode. `wanted` is a program or "none"."""
    choices = (*outbound.PROGRAMS, "none")
    if wanted and wanted not in choices:
        raise ValueError(f"There is no way out called {wanted!r}. Choose from: {', '.join(choices)}.")
    if mode == "none":
        return Networking(False, "", "The node runs jobs without a sandbox.")
    programs, advice = _candidates(wanted)
    for program in programs or [""]:
        failure, notices = isolation.trial(mode, own_network=True, outbound=program)
        if failure:
            return Networking(False, "", f"A trial with a network namespace failed: {failure}")
        offline = [text.partition(": ")[2] for text in notices if text.startswith(OFFLINE)]
        if not offline:
            return Networking(True, program, "" if program else advice)
        advice = f"{advice} In a trial, {offline[0]}".strip()
    return Networking(True, "", advice)


def for_containers(runtime: dict[str, Any], sandbox: Networking, wanted: str | None = None) -> Networking:
    """What a job with an image gets. `runtime` is as `images.runtimes.detect` found it."""
    if os.getuid() and not runtime["rootless"]:
        advice = (
            f"{runtime['runtime'].title()} runs containers as root, so the server's user cannot enter their "
            "networks. Rootless Podman or Docker would allow it."
        )
        return Networking(False, "", advice)
    if sandbox.own_network:
        return sandbox
    return of_bare_namespace(wanted)


def of_bare_namespace(wanted: str | None = None) -> Networking:
    """One that a container runtime makes."""
    programs, advice = _candidates(wanted)
    return Networking(True, next(iter(programs), ""), advice)


def _candidates(wanted: str | None) -> tuple[list[str], str]:
    """The programs worth a trial, or why there are none."""
    if wanted == "none":
        return [], "Outbound access is switched off on the node."
    names = [wanted] if wanted else outbound.PROGRAMS
    if not (installed := [name for name in names if shutil.which(name)]):
        return [], f"An admin can install {' or '.join(names)} on the node, and restart the server."
    if not os.access(_TUN, os.R_OK | os.W_OK):
        return [], f"The server's user cannot open {_TUN}, which {installed[0]} needs. Set its mode to 666."
    return installed, ""
