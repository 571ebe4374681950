"""The filesystem that an isolated job sees, as a list that either kind of sandbox can build."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from training.supervisor import interpreter
from training.supervisor.launch import Launch, Mount, SetupError
from training.supervisor.paths import is_within, overlap, rebase
from training.supervisor.scratch import INTERNAL, Scratch

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/sys", "/nix/store")
# The beginnings of the names in /etc that programs need. The rest is the host's own business.
_SETTINGS = (
    *("alternatives", "ld.so.", "ld-musl", "localtime", "timezone", "locale.", "os-release", "lsb-release"),
    *("debian_version", "redhat-release", "host.conf", "hostname", "resolv.conf", "nsswitch.conf"),
    *("gai.conf", "services", "protocols", "ssl", "pki", "ca-certificates", "crypto-policies", "gnutls"),
    *("mime.types", "fonts", "terminfo", "inputrc", "bash.bashrc", "bashrc", "pip.conf", "python", "java"),
    *("perl", "OpenCL", "vulkan", "glvnd", "nccl.conf", "libibverbs.d", "libnl", "openmpi", "ImageMagick"),
)
# User 0 may write here even with no capabilities.
_KERNEL_CONTROLS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver")
_PREFIX_PARTS = ("bin", "include", "lib", "lib64", "pyvenv.cfg")

# (kind, path in the job, source). The kinds that take a source are "read", "write", "device" and
# "link"; the others are "proc", "dev" (with /dev/shm) and "blank" (an empty, read-only folder).
Entry = tuple[str, str, str]


def job_view(launch: Launch, scratch: Scratch, files: Iterable[str], devices: Iterable[str]) -> list[Entry]:
    """`files` are further host paths to show. Parents come before what lies in them."""
    mounts = [launch.results, *launch.mounts]
    # Service accounts have homes such as / and /bin, without which nothing would run.
    essential = {"/", *map(os.path.realpath, SYSTEM)} - {"/opt"}
    hidden = {*map(os.path.realpath, launch.hidden), os.path.dirname(scratch.folder)} - essential
    targets = [mount.target for mount in mounts]
    for target in targets:
        for folder in interpreter.folders():
            if folder != "/" and overlap(target, folder):
                raise SetupError(f"The mount point {target} collides with {folder}, which every job needs.")

    made = ["passwd", "group", "hosts", *(["resolv.conf"] if launch.own_network else [])]
    settings = [
        f"/etc/{name}" for name in os.listdir("/etc") if name.startswith(_SETTINGS) and name not in made
    ]
    files = [path for path in files if os.path.isabs(path)]
    private = {*_private([*settings, "/usr/local/etc"], depth=4), *_private(["/opt"], depth=1)}
    private -= {os.path.realpath(path) for path in (*interpreter.folders(), *files)}
    host = _HostPaths({*hidden, *private, *targets})
    for path in (*SYSTEM, *settings, *_python_paths(hidden)):
        host.show(path)
    for path in files:
        if not any(is_within(path, target) for target in targets):
            host.show(path)

    entries = [
        ("proc", "/proc", ""),
        ("dev", "/dev", ""),
        ("write", "/tmp", scratch.temp),
        *(("read", f"/etc/{name}", f"{scratch.folder}/{name}") for name in made),
        *given(scratch),
        *(("device", device, device) for device in devices),
        *host.entries.values(),
    ]
    if not any(overlap("/var/tmp", path) for path in (*targets, *host.entries)):
        entries.append(("link", "/var/tmp", "../tmp"))
    if os.getuid() == 0:
        controls = filter(os.path.exists, (f"/proc/{name}" for name in _KERNEL_CONTROLS))
        entries += [("read", path, path) for path in controls]
    for mount in (Mount(launch.cache, scratch.cache_in_job, True, ""), *mounts):
        entries += mounted(mount, hidden)
    return sorted(entries, key=lambda entry: entry[1].count("/"))


def given(scratch: Scratch) -> list[Entry]:
    """What the supervisor makes for every job, in a sandbox or a container."""
    return [
        ("read", INTERNAL, scratch.given),
        ("write", f"{INTERNAL}/home", f"{scratch.given}/home"),
        ("write", f"{INTERNAL}/metrics.jsonl", scratch.metrics),
    ]


def mounted(mount: Mount, hidden: set[str]) -> Iterator[Entry]:
    source = os.path.realpath(mount.source)
    if source in hidden:
        raise SetupError(f"{mount.source} is hidden from jobs, so it cannot be mounted at {mount.target}.")
    yield ("write" if mount.writable else "read", mount.target, source)
    inside = [folder for folder in hidden if is_within(folder, source) and os.path.isdir(folder)]
    for folder in inside:
        if not any(other != folder and is_within(folder, other) for other in inside):
            yield ("blank", rebase(folder, source, mount.target), "")


def _python_paths(hidden: set[str]) -> Iterator[str]:
    for folder in interpreter.folders():
        real = os.path.realpath(folder)
        if real in hidden or real == "/" or os.path.basename(real) == ".local":
            # A prefix that is also a home holds much more than Python.
            yield from (os.path.join(folder, part) for part in _PREFIX_PARTS)
        else:
            yield folder
    yield sys.executable


def _private(paths: Iterable[str], depth: int) -> Iterator[str]:
    """What not every user of the host may read. A job runs as the server's user, who may be root."""
    for path in paths:
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            if not mode & stat.S_IROTH:
                yield path
            elif stat.S_ISDIR(mode) and depth:
                with os.scandir(path) as entries:
                    inside = [entry.path for entry in entries if not entry.is_symlink()]
                yield from _private(inside, depth - 1)


class _HostPaths:
    """Host paths shown read-only under their own names, less the omitted ones."""

    def __init__(self, omitted: set[str]) -> None:
        self._omitted = omitted
        self.entries: dict[str, Entry] = {}

    def show(self, path: str) -> None:
        """Show a path, and each symlink on the way to it."""
        if not os.path.exists(path):
            return
        here, parts = "/", path.split("/")
        while parts:
            here = os.path.normpath(os.path.join(here, parts.pop(0)))
            if os.path.islink(here):
                self._add_link(here)
                destination = os.readlink(here)
                parts[:0] = destination.split("/")
                here = "/" if destination.startswith("/") else os.path.dirname(here)
        if here not in ("/", "/tmp", "/etc"):
            self._add_tree(here)

    def _add_tree(self, path: str) -> None:
        if path in self._omitted or self._is_shown(path):
            return
        if os.path.islink(path):
            self._add_link(path)
        elif any(is_within(omitted, path) for omitted in self._omitted):
            # Shown piece by piece. Covering the omitted part instead would leave no place to make a
            # mount point, and a cover falls off when the host replaces the file beneath it.
            with suppress(OSError):
                for name in os.listdir(path):
                    self._add_tree(f"{path}/{name}")
        else:
            self.entries = {name: entry for name, entry in self.entries.items() if not is_within(name, path)}
            self.entries[path] = ("read", path, path)

    def _add_link(self, path: str) -> None:
        if path not in self._omitted and not self._is_shown(path):
            destination = os.readlink(path)
            # Relative, so that it cannot lead back to the host while the sandbox is being built.
            if destination.startswith("/"):
                destination = os.path.relpath(destination, os.path.dirname(path))
            self.entries[path] = ("link", path, destination)

    def _is_shown(self, path: str) -> bool:
        while path and path not in self.entries:
            path = path.rpartition("/")[0]
        return bool(path)
