"""Find out how jobs can be isolated on this machine."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from training.supervisor import bubblewrap, interpreter
from training.supervisor.launch import Launch, Mount
from training.supervisor.paths import is_within
from training.supervisor.spool import Spool

MODES = ("bubblewrap", "namespaces", "none")
_ORDINARY = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_CONSEQUENCE = "so jobs get no real mounts and can read whatever the server's user can"


@dataclass(frozen=True)
class Isolation:
    mode: str
    # Why there are no real mounts and how to get them. Empty when there are.
    advice: str


def detect(wanted: str | None = None) -> Isolation:
    """The best mode in which a trial job runs, or `wanted` if one runs in that."""
    if wanted == "none":
        advice = f"Isolation is switched off, {_CONSEQUENCE}. Restart the server without that setting."
        return Isolation("none", advice)
    if wanted and wanted not in MODES:
        raise ValueError(f"There is no isolation mode {wanted!r}. The modes are {', '.join(MODES)}.")
    for mode in [wanted] if wanted else MODES[:-1]:
        if not (cause := trial(mode)[0]):
            return Isolation(mode, "")
    if wanted:
        raise ValueError(f"The isolation mode {wanted!r} does not work on this machine: {cause}")
    return Isolation("none", advice_for(cause))


def reserved_paths() -> list[str]:
    """Host folders, beyond the system's, that every job sees. A mount point must not overlap them."""
    paths = {path for folder in interpreter.folders() for path in (folder, os.path.realpath(folder))} - {"/"}
    return sorted(
        path
        for path in paths
        if not any(is_within(path, folder) for folder in (*_ORDINARY, *(paths - {path})))
    )


def advice_for(cause: str, root: Path = Path("/")) -> str:
    def setting(name: str) -> str | None:
        try:
            return (root / "proc/sys" / name).read_text().strip()
        except OSError:
            return None

    if sys.platform != "linux":
        system = "macOS" if sys.platform == "darwin" else "This system"
        reason, remedy = f"{system} has no mount namespaces", "Run the server on Linux or in a Linux VM"
    elif setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        reason = "AppArmor restricts user namespaces on this machine"
        remedy = (
            "Install bubblewrap and load the bwrap-userns-restrict profile from apparmor-profiles, or run "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, then restart the server"
        )
    elif setting("kernel/unprivileged_userns_clone") == "0":
        reason = "User namespaces are switched off on this machine"
        remedy = "Run `sudo sysctl kernel.unprivileged_userns_clone=1`, then restart the server"
    elif setting("user/max_user_namespaces") == "0":
        reason = "User namespaces are switched off on this machine"
        remedy = "Run `sudo sysctl user.max_user_namespaces=15000`, then restart the server"
    elif (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        reason = "The server's container does not allow namespaces"
        remedy = (
            "Start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`, or run the server on the host"
        )
    else:
        reason = f"A trial sandbox failed ({cause.rstrip('.')})"
        remedy = "Install bubblewrap or allow user namespaces, then restart the server"
    return f"{reason}, {_CONSEQUENCE}. {remedy}."


def trial(mode: str, own_network: bool = False, outbound: str = "") -> tuple[str, list[str]]:
    """Why it failed, and its notices. A whole job: some kernels grant a namespace and refuse its mounts."""
    if sys.platform != "linux":
        return "it needs Linux", []
    if mode == "bubblewrap" and not bubblewrap.program():
        return "bubblewrap is not installed", []
    try:
        with tempfile.TemporaryDirectory(prefix="runyard-trial-") as folder:
            spool = Spool(f"{folder}/spool")
            spool.folder.mkdir()
            results = Mount(f"{folder}/results", "/runyard-trial", True, "")
            launch = Launch(
                0, "trial", 1, 0, results, results.target, f"{folder}/cache", 0, command=":", isolation=mode
            )
            launch = replace(launch, own_network=own_network, outbound=outbound)
            spool.launch.write_text(launch.to_json())
            spool.claim.write_text(os.urandom(8).hex())
            command = interpreter.supervisor_command(spool.folder)
            run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
            record = spool.read_exit()
            events = spool.events.read_bytes().splitlines() if record and record.exit_code == 0 else []
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error), []
    if record is None:
        return run.stderr.decode(errors="replace").strip()[-300:] or "the supervisor died", []
    notices = [event["text"] for event in map(json.loads, events) if event["type"] == "notice"]
    return "" if record.exit_code == 0 else record.message, notices
