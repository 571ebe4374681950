"""The files made for one run of a job, and the paths by which the job knows them."""

import copy
import os
import pwd
import re
import sys
from contextlib import suppress

from training.supervisor import interpreter, outbound
from training.supervisor.launch import CONTAINER, Launch
from training.supervisor.spool import Spool

INTERNAL = "/run/runyard"
ANNEX = "annex"


class Scratch:
    def __init__(self, spool: Spool, launch: Launch, mark: str) -> None:
        self._launch = launch
        self.mark = mark
        self.folder = os.path.realpath(spool.scratch)
        self.given = f"{self.folder}/job"
        self.metrics = f"{self.given}/metrics.jsonl"
        self.temp = f"{self.folder}/tmp"

        isolated = launch.isolation != "none"
        self.given_in_job = INTERNAL if isolated else self.given
        self.cache_in_job = f"{INTERNAL}/cache" if isolated else launch.cache
        self.temp_in_job = "/tmp" if isolated else _temp_link(mark)
        # The job's Python, the folders that lead its PATH, and the variables that go with them.
        self.python = sys.executable
        self.programs: list[str] = []
        self.variables: dict[str, str] = {}

    def create(self) -> None:
        os.mkdir(self.folder, 0o700)
        for name in ("tmp", "root", "job", "job/cache", "job/home", "job/pipes", "job/python"):
            os.mkdir(f"{self.folder}/{name}")
        _write(self.metrics, "")
        with open(f"{interpreter.SUPERVISOR}/curves/job_site.py") as source:
            _write(f"{self.given}/python/sitecustomize.py", source.read())
        in_container = self._launch.isolation == CONTAINER
        if in_container and interpreter.EXAMPLES:
            os.makedirs(f"{self.given}/examples/bert")  # a mount point
        for name, folder in interpreter.PACKAGES.items():
            if in_container:
                os.mkdir(f"{self.given}/python/{name}")  # a mount point
            else:
                os.symlink(folder, f"{self.given}/python/{name}")

        if self._launch.isolation == "none":
            try:
                os.symlink(self.temp, self.temp_in_job)
            except OSError:
                self.temp_in_job = self.temp
        else:
            self._write_system_files(self._launch.own_network)

    def for_annex(self) -> "Scratch":
        """The same home and temp folder, for a sandbox on the node's network."""
        annex = copy.copy(self)
        annex.folder = f"{self.folder}/{ANNEX}"
        os.makedirs(f"{annex.folder}/root")
        os.symlink("../client", f"{annex.folder}/client")  # a container runtime's settings
        annex._write_system_files(own_network=False)
        return annex

    def _write_system_files(self, own_network: bool) -> None:
        # The host's files would not list a user who comes from a directory service.
        name, uid, gid = user_name(), os.getuid(), os.getgid()
        _write(f"{self.folder}/passwd", f"{name}:x:{uid}:{gid}::{INTERNAL}/home:/bin/sh\n")
        _write(f"{self.folder}/group", f"{name}:x:{gid}:\n")
        _write(f"{self.folder}/hosts", _hosts(self._launch, own_network))
        if own_network:
            _write(f"{self.folder}/resolv.conf", outbound.resolver_settings())

    def open_pipe(self, name: str) -> int:
        path = f"{self.given}/pipes/{name}"
        os.mkfifo(path, 0o600)
        # Also open for writing, or it would read as ended until the job opens it.
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return "runyard"


def remove_temp_link(mark: str) -> None:
    with suppress(OSError):
        os.unlink(_temp_link(mark))


def _hosts(launch: Launch, own_network: bool) -> str:
    """The host's names, and those that torch asks for: offline, each look-up would wait for DNS."""
    known = ""
    with suppress(OSError), open("/etc/hosts", errors="replace") as file:
        known = file.read()
    if own_network:  # the host's address is not one that the job can listen on
        known = re.sub(rf"(?<=\s){re.escape(os.uname().nodename)}(?=\s|$)", "", known)
    added = ["127.0.0.1 localhost", "::ffff:127.0.0.1 localhost"]
    addresses = [peer.address for peer in launch.peers]
    if (name := os.uname().nodename) not in known.split():
        own = addresses[launch.replica] if addresses and not own_network else "127.0.0.1"
        added.append(f"{own} {name}")
    for index, address in enumerate(addresses):
        added += [f"{address} replica-{index}", f"::ffff:{address} replica-{index}"]
    return "\n".join([known, *added, ""])


def _temp_link(mark: str) -> str:
    # Data loaders make Unix sockets in the temp folder, and a socket's path holds about 100 bytes.
    return f"/tmp/runyard-{mark}"


def _write(path: str, text: str, mode: int = 0o644) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(os.fsencode(text))
