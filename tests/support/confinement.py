"""Keep this process from reaching anything while it is fed generated input.

An audit hook sees each call whatever library makes it, and refuses it before the system is asked.
"""

import errno
import os
import socket
import sys
import zoneinfo
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_LOOK_UPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}
_CONTACTS = {"socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg"}
_CHILDREN = {"subprocess.Popen", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty", "os.system"}
# How many of each event's first arguments are paths.
_READS = {"open": 1, "os.listdir": 1, "os.scandir": 1}
_WRITES = {
    **dict.fromkeys(["os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.chown", "os.truncate"], 1),
    **dict.fromkeys(["os.utime", "os.setxattr", "shutil.rmtree"], 1),
    **dict.fromkeys(["os.rename", "os.link", "os.symlink"], 2),
}
_REPOSITORY = Path(__file__).parents[2]
_PROGRAM = [
    *(sys.prefix, sys.base_prefix, *zoneinfo.TZPATH),
    *(
        _REPOSITORY / name
        for name in ("webapp", "jobs", "training", "runyard", "templates", "tests", "examples")
    ),
]
_folders, _written = [], []


@contextmanager
def confined_to(folder):
    """No network, no child process, and no file outside `folder` but the program's own, to read.

    Yields a list that gains each path that is changed.
    """
    _install()
    before = os.getcwd()
    os.chdir(folder)
    _folders.append(folder)
    _written.clear()
    try:
        yield _written
    finally:
        _folders.pop()
        os.chdir(before)


@cache
def _install():
    sys.addaudithook(_judge)  # it cannot be removed


def _judge(event, arguments):
    if not _folders:
        return
    if event in _LOOK_UPS:
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    if event in _CONTACTS or event in _CHILDREN:
        raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
    writes = event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
    for path in arguments[: _WRITES.get(event) or _READS.get(event, 0)]:
        if isinstance(path, int | None) or os.fsdecode(path).startswith("/proc/self/fd/"):
            continue  # it is open already
        # A relative name is of the working folder or of an open one, and only ".." leads out of those.
        whole = Path(os.path.abspath(os.fsdecode(path)))
        if not any(map(whole.is_relative_to, _folders if writes else [*_folders, *_PROGRAM])):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        if writes:
            _written.append(path)
