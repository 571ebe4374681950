"""Process 1 of a container: take over the supervisor's sockets, become the server's user, and be init.

It runs alone, on the lent Python, and imports little else than init. The job's
variables arrive with init's order, so the runtime never learns them.
"""

from __future__ import annotations

import _socket
import os
import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 4)[0])

from training.supervisor import init

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_CAP_DAC_OVERRIDE = 1
_PR_SET_DUMPABLE, _PR_SET_KEEPCAPS, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 4, 8, 47, 2


def main(hand_over: str) -> None:
    # The keeper takes this socket's end for the container's.
    keeper = _socket.socket(_socket.AF_UNIX)
    keeper.connect(f"{hand_over}/socket")
    control, output = memoryview(keeper.recvmsg(1, 64)[1][0][2]).cast("i")
    os.dup2(output, 1)
    os.close(output)
    # The server's user owns this folder, and is user 0 under a rootless runtime.
    owner = os.stat(hand_over)
    kills = oom_kills()
    init.run(control, _signaller(), lambda order: fit(order, (owner.st_uid, owner.st_gid)))
    if oom_kills() > kills:
        init.report(control, "out_of_memory")
    os._exit(0)


def _signaller() -> Callable[[int], bool]:
    if os.getpid() == 1:
        return init.signal_namespace
    from training.supervisor import processes  # Pyxis makes no PID namespace

    return processes.as_ancestor("")


def started_with() -> dict[str, str]:
    """Not os.environ, to which Python adds. Beside the image's, it has what a GPU's driver sets."""
    return dict(entry.partition("=")[::2] for entry in _text("/proc/self/environ").split("\0") if entry)


def fit(order: dict[str, Any], user: tuple[int, int] | None = None) -> None:
    """Add what only a look inside the image can tell, and become that user."""
    uid, gid = user or (os.getuid(), os.getgid())
    env = {name: value for name, value in started_with().items() if name not in ("HOME", *order["shields"])}
    env |= order["env"]
    accounts = [fields for line in _text("/etc/passwd").splitlines() if len(fields := line.split(":")) == 7]
    # What the image installed for its user lies in that user's home.
    homes = [fields[5] for fields in accounts if order["user"] in (fields[0], fields[2])]
    usable = (home for home in homes if home != "/" and os.path.isdir(home) and os.access(home, os.W_OK))
    env.setdefault("HOME", next(usable, order["home"]))
    if str(uid) not in (fields[2] for fields in accounts):
        _append("/etc/passwd", f"\n{env['USER']}:x:{uid}:{gid}::{env['HOME']}:/bin/sh\n")
    _become(uid, gid)
    if not os.path.isdir("/tmp") and (user or os.access("/", os.W_OK)):
        os.mkdir("/tmp")
    for choice in order["programs"]:
        for folder in [order["workdir"]] if "/" in choice else env["PATH"].split(":"):
            path = os.path.join(order["workdir"], folder, choice)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                order.update(argv=[path, *order["argv"][1:]], env=env)
                return
    raise OSError(order["lacking"])


def _become(uid: int, gid: int) -> None:
    """Keep one capability, to write in the image's folders, which belong to root."""
    if uid == os.getuid():
        return
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def control(*arguments: int) -> int:
        return libc.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0, 0)[:5]))

    control(_PR_SET_KEEPCAPS, 1)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)
    sets = (ctypes.c_uint32 * 6)(*[1 << _CAP_DAC_OVERRIDE] * 3)
    if libc.capset(header, sets) or control(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE):
        raise OSError(f"The job cannot run as user {uid}: {os.strerror(ctypes.get_errno())}.")
    control(_PR_SET_DUMPABLE, 1)


def oom_kills(counters: tuple[str, ...] = OOM_COUNTERS) -> int:
    lines = (line.split() for path in counters for line in _text(path).splitlines())
    return sum(int(words[1]) for words in lines if words[:1] == ["oom_kill"])


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _append(path: str, text: str) -> None:
    try:
        with open(path, "a") as file:
            file.write(text)
    except OSError:
        return  # few programs need it


if __name__ == "__main__":
    main(sys.argv[1])
