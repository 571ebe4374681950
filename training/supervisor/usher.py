"""Runs one `job exec` command inside the job, in a fork of init, and ends it when it must.

It adopts whatever the command leaves behind, so that none of it can hold up the job's end. Like init
it imports nothing slow. On its line to the supervisor come a length and a marshalled request. It answers
`ok` with the command's descriptors and later `exit CODE`, or `error CODE MESSAGE`.
"""

from __future__ import annotations

import _socket
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

_HANGUP_SECONDS = 2
_PR_SET_CHILD_SUBREAPER = 36
_SHELLS = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash")


def attend(line: int, lifeline: int, env: dict[str, str]) -> NoReturn:
    """`lifeline` is a pipe that closes when the job begins to end."""
    try:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        if sys.platform == "linux":
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        os.set_inheritable(line, False)
        with open(line, "rb", closefd=False) as stream:
            request = marshal.loads(stream.read(int.from_bytes(stream.read(4), "big")))
        if command := _start(line, request, env):
            _watch(command, line, lifeline, woken)
    except OSError as error:
        _say(line, f"error 126 The command could not be started: {error}.")
    finally:
        os._exit(0)


def shell() -> str:
    return next(filter(os.path.exists, _SHELLS), "/bin/sh")


def _start(line: int, request: dict[str, Any], env: dict[str, str]) -> int | None:
    argv, terminal = request["argv"] or [shell()], request["terminal"]
    if terminal:
        import termios

        # Made in here, so that it has a name in the job's /dev/pts.
        master, device = os.openpty()
        termios.tcsetwinsize(device, (terminal["rows"], terminal["columns"]))
        ours, theirs, env = [master], [device], {**env, "TERM": terminal["name"]}
    else:
        pipes = [os.pipe()[::-1], os.pipe(), os.pipe()]
        ours, theirs = [pipe[0] for pipe in pipes], [pipe[1] for pipe in pipes]
    failure, report = os.pipe()
    command = os.fork()
    if not command:
        _become(argv, env, theirs, report)
    for descriptor in (report, *theirs):
        os.close(descriptor)
    if refusal := os.read(failure, 4096):
        _say(line, refusal.decode(errors="replace"))
        os.waitpid(command, 0)
        return None
    _say(line, "ok", ours)
    for descriptor in ours:
        os.close(descriptor)
    return command


def _become(argv: list[str], env: dict[str, str], streams: list[int], report: int) -> NoReturn:
    try:
        if len(streams) == 1:
            os.login_tty(streams[0])
        else:
            os.setsid()
            for number, descriptor in enumerate(streams):
                os.dup2(descriptor, number)
        for number in set(signal.valid_signals()) - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        name = argv[0][:200]
        if isinstance(error, FileNotFoundError):
            advice = " For a shell line, put `sh -c` before it." if " " in name else ""
            refusal = f'127 The job has no program "{name}".{advice}'
        else:
            refusal = f'126 "{name}" cannot be run: {getattr(error, "strerror", error)}.'
        os.write(report, f"error {refusal}".encode(errors="replace"))
    finally:
        os._exit(0)


def _watch(command: int, line: int, lifeline: int, woken: int) -> None:
    """Return once the command and all that it started are gone."""
    watched, running, kill_at = [woken, lifeline, line], True, None
    while True:
        if woken in select.select(watched, [], [], 0.01 if kill_at or lifeline not in watched else None)[0]:
            os.read(woken, 4096)
        codes, childless = reap()
        # Looked at after reaping: a command may have died of its visitor's leaving, or of the job's end.
        closed = select.select(watched[1:], [], [], 0)[0]
        watched = [each for each in watched if each not in closed]
        if line in closed and running:
            _send([-command], signal.SIGHUP)
            kill_at = time.monotonic() + _HANGUP_SECONDS
        if command in codes:
            running = False
            if codes[command] >= 0 or lifeline in watched:
                _say(line, f"exit {codes[command]}")
        if childless:
            return
        if kill_at and time.monotonic() > kill_at:
            _send([-command], signal.SIGKILL)
            kill_at = None
        if lifeline not in watched:
            _send([-command, *_children()] if running else _children(), signal.SIGKILL)


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether none is left."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, True
        if not pid:
            return codes, False
        codes[pid] = os.waitstatus_to_exitcode(status)


def _children() -> list[int]:
    try:
        with open("/proc/thread-self/children") as listing:
            return [int(pid) for pid in listing.read().split()]
    except OSError:
        return []


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _say(line: int, text: str, descriptors: list[int] | None = None) -> None:
    packed = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors or ())
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if packed else []
    channel = _socket.socket(fileno=line)
    try:
        channel.sendmsg([" ".join(text.splitlines()).encode(errors="replace") + b"\n"], rights)
    except OSError:
        return  # The visitor has gone, which the next look at the line shows.
    finally:
        channel.detach()
