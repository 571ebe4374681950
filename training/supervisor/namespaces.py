"""Build a job's view with Linux system calls alone, for machines without bubblewrap."""

import ctypes
import errno
import os
import re
import signal
from itertools import count
from typing import NoReturn

from training.supervisor.paths import is_within
from training.supervisor.processes import read_proc
from training.supervisor.view import Entry

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_PIDS = 0x20000, 0x8000000, 0x10000000, 0x20000000
_NEW_NETWORK = 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_DETACH = 2
_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 24, 38
_CAP_SYS_ADMIN, _CAPABILITY_VERSION = 21, 0x20080522
_RESTRICTIONS = {
    "read": _READ_ONLY | _NO_SUID | _NO_DEVICES,
    "blank": _READ_ONLY | _NO_SUID | _NO_DEVICES,
    "write": _NO_SUID | _NO_DEVICES,
    # A device on a read-only mount still takes writes, but root cannot change its mode.
    "device": _READ_ONLY | _NO_SUID,
}
_libc = ctypes.CDLL(None, use_errno=True)


def is_privileged() -> bool:
    """Whether this process may mount without a user namespace. Root in a container often may not."""
    effective = read_proc("self", "status").partition(b"\nCapEff:")[2].split()[0]
    return bool(int(effective, 16) >> _CAP_SYS_ADMIN & 1)


def spawn(
    view: list[Entry], command: list[str], variables: dict[str, str], root: str, own_network: bool
) -> int:
    """Start `command` as process 1 of a sandbox. The returned child outlives everything in it."""
    uid, gid, privileged = os.getuid(), os.getgid(), is_privileged()
    kinds = _NEW_MOUNTS | _NEW_IPC | _NEW_PIDS | (_NEW_NETWORK if own_network else 0)
    _call("unshare", kinds | (0 if privileged else _NEW_USERS))
    if not privileged:
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    child = os.fork()
    if not child:
        _enter(view, command, variables, root)
    return child


def join(namespace: int) -> None:
    _call("setns", namespace, 0)


def _enter(view: list[Entry], command: list[str], variables: dict[str, str], root: str) -> NoReturn:
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    os.setsid()
    # Standard input is the locked claim, which the job must not be able to unlock.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _build(view, root)
    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    os.chdir("/")
    drop_capabilities()
    os.execve(command[0], command, variables)


def _build(view: list[Entry], root: str) -> None:
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    _mount_new("tmpfs", root, "mode=755")
    restrictions = {root: _RESTRICTIONS["read"]}
    for kind, path, source in view:
        place = os.path.realpath(root + path)
        if kind == "link":
            os.makedirs(os.path.dirname(root + path), exist_ok=True)
            os.symlink(source, root + path)
        elif not is_within(place, root):
            raise OSError(f"The mount point {path} lies behind a symlink.")
        elif kind == "proc":
            _mount_new("proc", place, "")
            restrictions[place] = 0
        elif kind == "dev":
            restrictions |= _build_devices(place)
        elif kind == "blank":
            _mount_new("tmpfs", place, "mode=755")
            restrictions[place] = _RESTRICTIONS[kind]
        else:
            _bind(source, place)
            restrictions[place] = _RESTRICTIONS[kind]
    _restrict(restrictions, root)


def _build_devices(dev: str) -> dict[str, int]:
    _mount_new("tmpfs", dev, "mode=755")
    _mount_new("tmpfs", f"{dev}/shm", "mode=1777")
    os.mkdir(f"{dev}/pts")
    _call(
        "mount", "devpts", f"{dev}/pts", "devpts", _NO_SUID | _NO_EXEC, "newinstance,ptmxmode=0666,mode=620"
    )
    restrictions = {dev: _RESTRICTIONS["read"], f"{dev}/shm": 0, f"{dev}/pts": 0}
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _bind(f"/dev/{name}", f"{dev}/{name}")
        restrictions[f"{dev}/{name}"] = _RESTRICTIONS["device"]
    os.symlink("pts/ptmx", f"{dev}/ptmx")
    os.symlink("/proc/self/fd", f"{dev}/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"{dev}/{name}")
    return restrictions


def _restrict(restrictions: dict[str, int], root: str) -> None:
    """A bind takes its flags only from a remount, and so does each mount that came along inside it."""
    points = {_unescape(line.split()[4]) for line in read_proc("self", "mountinfo").splitlines()}
    for point in {*restrictions, *(point for point in points if is_within(point, root))}:
        owner = point
        while owner not in restrictions:
            owner = os.path.dirname(owner)
        if not restrictions[owner]:
            continue
        try:
            # The kernel refuses to lift what the host has set.
            kept = os.statvfs(point).f_flag & (_READ_ONLY | _NO_SUID | _NO_DEVICES | _NO_EXEC)
            _call("mount", None, point, None, _REMOUNT | _BIND | kept | restrictions[owner], None)
        except OSError as error:
            # One that is covered or out of reach is so for the job as well.
            if point == owner or error.errno not in (errno.ENOENT, errno.EACCES, errno.EINVAL):
                raise


def _unescape(field: bytes) -> str:
    if b"\\" in field:
        field = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)
    return os.fsdecode(field)


def _mount_new(filesystem: str, place: str, options: str) -> None:
    os.makedirs(place, exist_ok=True)
    flags = _NO_SUID | _NO_DEVICES | (_NO_EXEC if filesystem == "proc" else 0)
    _call("mount", filesystem, place, filesystem, flags, options)


def _bind(source: str, place: str) -> None:
    if os.path.isdir(source):
        os.makedirs(place, exist_ok=True)
    elif not os.path.exists(place):
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.close(os.open(place, os.O_CREAT | os.O_WRONLY, 0o644))
    _call("mount", source, place, None, _BIND | _RECURSIVE, None)


def drop_capabilities() -> None:
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # With the bounding set empty, not even user 0 regains any by running a program.
    for capability in count():
        try:
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
        except OSError as error:
            if error.errno != errno.EINVAL or not capability:
                raise
            break
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())


def _call(function: str, *arguments: object) -> None:
    def for_c(value: object) -> object:
        if isinstance(value, str):
            return os.fsencode(value)
        return ctypes.c_ulong(value) if isinstance(value, int) else value

    if getattr(_libc, function)(*map(for_c, arguments)) != 0:
        number = ctypes.get_errno()
        call = " ".join([function, *(value for value in arguments[:2] if isinstance(value, str))])
        raise OSError(number, f"{call}: {os.strerror(number)}")
