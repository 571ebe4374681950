"""A way out of a job's own network, through slirp4netns or pasta. Neither is let to forward inwards."""

import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from training.supervisor import processes
from training.supervisor.paths import is_within

PROGRAMS = ("slirp4netns", "pasta")
# Reserved for documentation, so it hides no real machine. slirp4netns's own 10.0.2.0/24 often would.
_SUBNET = "198.51.100"
# slirp4netns takes these places in its subnet.
_GATEWAY, _RESOLVER, _ADDRESS = (f"{_SUBNET}.{host}" for host in (2, 3, 100))
_HOST_RESOLVERS = "/etc/resolv.conf"
_PATIENCE_SECONDS = 10
# Ends the program once the supervisor's pipe closes, as it does on SIGKILL too. pasta would stay for ever.
_TETHER = 'trap "" TERM INT HUP; "$@" </dev/null & exec >&- 2>&-; read -r _; kill -s KILL 0'
_LOOPBACK_URL = re.compile(
    r"(^|\s|://|@)(([\w.-]+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:\d+)?(/|\s|$)", re.IGNORECASE
)
_ADDRESS_VARIABLES = re.compile(
    r"(HTTPS?|ALL|PIP)_PROXY|\w*(INDEX|_URL|_URI|ENDPOINT|FIND_LINKS)\w*", re.IGNORECASE
)


class Outbound:
    def __init__(self, program: str, pid: int, mark: str) -> None:
        """Returns once the way is open. `pid` is a dialler's. Raises OSError."""
        if not (path := shutil.which(program)):
            raise OSError(f"{program} is not installed")
        self._program, self._said = program, b""
        ready, announce = os.pipe()
        try:
            options = _slirp_options(pid, announce) if program == "slirp4netns" else _pasta_options(pid)
            self._start([path, *options], announce, mark)
            # pasta announces nothing, but what is sent once it has set the route waits for it.
            self._wait_until(
                partial(_is_readable, ready) if program == "slirp4netns" else partial(_has_route, pid)
            )
        finally:
            os.close(ready)
            os.close(announce)

    def _start(self, command: list[str], announce: int, mark: str) -> None:
        self._tether = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "runyard", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={processes.MARK_VARIABLE: mark},
            pass_fds=[announce],
            start_new_session=True,
        )
        assert self._tether.stdout
        self._output = self._tether.stdout.fileno()
        os.set_blocking(self._output, False)

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_ready():
            if (failure := self.failure()) or time.monotonic() > deadline:
                self.close()
                raise OSError(failure or f"{self._program} was not ready after {_PATIENCE_SECONDS} s")
            time.sleep(0.002)

    def failure(self) -> str:
        """Empty while the program lives. Call it now and then, or the program's output would block it."""
        try:
            while data := os.read(self._output, 65536):
                self._said = (self._said + data)[-2000:]
        except BlockingIOError:
            return ""
        lines = self._said.decode(errors="replace").splitlines()
        errors = [line for line in lines if re.search("fail|error|denied|n't|no ", line, re.IGNORECASE)]
        errors = [line for line in errors if "syslog" not in line]
        return f"{self._program} ended" + (f" ({'; '.join(errors[:3])[:300]})" if errors else "")

    def close(self) -> None:
        with self._tether:  # closes the pipes and waits
            pass


def resolver_settings() -> str:
    """The job's resolv.conf. The program passes queries on to the host's resolver, also one on loopback."""
    lines = [f"nameserver {_RESOLVER}"]
    with suppress(OSError), open(_HOST_RESOLVERS, errors="replace") as file:
        kept = r"(search|domain|options)\s|nameserver\s+(?!127\.)[\d.]+\s*$"
        lines += [line.strip() for line in file if re.match(kept, line)]
    return "\n".join([*lines, ""])


def pointing_at_loopback(variables: Mapping[str, str]) -> list[str]:
    """The names of those that give a proxy, an index or the like on the host's loopback."""
    return sorted(
        name
        for name, value in variables.items()
        if _ADDRESS_VARIABLES.fullmatch(name) and _LOOPBACK_URL.search(value)
    )


def _slirp_options(pid: int, announce: int) -> list[str]:
    options = ["--configure", "--mtu=65520", f"--cidr={_SUBNET}.0/24", "--disable-host-loopback"]
    # Its sandbox needs a real root, and shows it only these two folders.
    resolvers = os.path.realpath(_HOST_RESOLVERS)
    if _is_privileged(pid) and (is_within(resolvers, "/etc") or is_within(resolvers, "/run")):
        options.append("--enable-sandbox")
    return [*options, "--enable-seccomp", f"--ready-fd={announce}", str(pid), "tap0"]


def _pasta_options(pid: int) -> list[str]:
    options = ["--foreground", "--quiet", "--stderr", "--config-net", "--ipv4-only", "--ns-ifname", "tap0"]
    options += ["--address", _ADDRESS, "--netmask", "24", "--gateway", _GATEWAY, "--no-map-gw"]
    options += ["--dns-forward", _RESOLVER]
    for direction in ("--tcp-ports", "--udp-ports", "--tcp-ns", "--udp-ns"):
        options += [direction, "none"]
    if os.getuid() == 0:
        options += ["--runas", f"0:{os.getgid()}"]  # as nobody it could not enter
    if _is_privileged(pid):
        return [*options, "--no-netns-quit", "--netns", f"/proc/{pid}/ns/net"]
    return [*options, str(pid)]


def _is_privileged(pid: int) -> bool:
    """Only a real root makes a network namespace without a user namespace around it."""
    return os.path.samefile(f"/proc/{pid}/ns/user", "/proc/self/ns/user")


def _is_readable(pipe: int) -> bool:
    return bool(select.select([pipe], [], [], 0)[0])


def _has_route(pid: int) -> bool:
    return b"\ntap0\t00000000\t" in processes.read_proc(pid, "net/route")
