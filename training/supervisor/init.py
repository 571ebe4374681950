"""The parent of a job's processes: starts the command, reaps orphans and passes signals on.

In a sandbox this file runs alone as process 1, so it imports only `usher`, and nothing slow.
It talks to the supervisor over a socket. In: an order (a length, then a marshalled dict), then a
byte for each request: T to terminate, E with an usher's line for an exec. When the socket closes, for
whatever reason, every process is killed.
Out, a line each: `ready`, `started`, `setup MESSAGE`, `exit CODE` and `terminating`. Where the script is
missing, `no_script` comes before `setup`.
"""

from __future__ import annotations

import _socket
import marshal
import os
import select
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))

from training.supervisor import usher

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any
else:
    import _signal as signal  # `signal` imports `enum`, which takes as long as the rest of the start


class _NoScript(OSError):
    pass


def run(
    control: int, signal_all: Callable[[int], bool], fit: Callable[[dict[str, Any]], None] | None = None
) -> None:
    """Return once every process is gone. `signal_all` says whether there was any to signal.

    `fit` may change the order before it is carried out.
    """
    os.set_inheritable(control, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    report(control, "ready")
    try:
        order = marshal.loads(_read_exactly(control, int.from_bytes(_read_exactly(control, 4), "big")))
        if fit:
            fit(order)
        # Jupyter's terminals would otherwise run sh, with no history or completion.
        order["env"].setdefault("SHELL", usher.shell())
        command = _spawn(order)
    except (OSError, ValueError, EOFError) as error:
        if isinstance(error, _NoScript):
            report(control, "no_script")
        report(control, "setup " + " ".join(str(error).splitlines()))
        return
    report(control, "started")

    running, killing = True, False
    # Closing it has the ushers kill what was started by exec, which gets no grace period.
    lifeline, held = os.pipe()
    welcome = open(held, "wb")  # noqa: SIM115
    while True:
        watched = [woken] if killing else [woken, control]
        ready = select.select(watched, [], [], None if running and not killing else 0.05)[0]
        if woken in ready:
            os.read(woken, 4096)
        # Reaping comes before requests, so that an exit which preceded a stop is reported first.
        codes, childless = usher.reap()
        if running and command in codes:
            running = False
            welcome.close()
            report(control, f"exit {codes[command]}")
        if control in ready:
            request, line = _read_request(control)
            if line is not None:
                if not welcome.closed:
                    env = {**order["env"], "PWD": order["workdir"]}
                    _admit(line, lifeline, env, [control, woken, wake, held])
                os.close(line)
            elif request == b"T":
                welcome.close()
                report(control, "terminating")
                signal_all(signal.SIGTERM)
                signal_all(signal.SIGCONT)
            elif not request:
                killing = True
        if killing:
            signal_all(signal.SIGKILL)
        if childless and not signal_all(0):
            return


def _spawn(order: dict[str, Any]) -> int:
    workdir, script = order["workdir"], order["script"]
    try:
        if order["may_create_workdir"]:
            os.makedirs(workdir, exist_ok=True)
        os.chdir(workdir)
    except OSError as error:
        raise OSError(f"The working directory {workdir} cannot be used: {error.strerror}.") from None
    if script is not None and not os.path.exists(script):
        raise _NoScript(f"The script {os.path.join(workdir, script)} does not exist.")
    try:
        return os.posix_spawn(
            order["argv"][0],
            order["argv"],
            {**order["env"], "PWD": workdir},
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 1, 2)],
            setpgroup=0,
            # Ignored and blocked signals would otherwise be inherited from whatever started the server.
            setsigdef=set(signal.valid_signals()) - {signal.SIGKILL, signal.SIGSTOP},
            setsigmask=(),
        )
    except (OSError, ValueError) as error:
        raise OSError(f"The command could not be started: {error}.") from None


def _read_request(control: int) -> tuple[bytes, int | None]:
    """One byte, and the descriptor that came with it."""
    channel = _socket.socket(fileno=control)
    try:
        request, rights, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4))
    except ConnectionError:
        return b"", None
    finally:
        channel.detach()
    return request, int.from_bytes(rights[0][2][:4], sys.byteorder) if rights else None


def _admit(line: int, lifeline: int, env: dict[str, str], private: list[int]) -> None:
    try:
        if not os.fork():
            signal.set_wakeup_fd(-1)
            for descriptor in private:
                os.close(descriptor)
            usher.attend(line, lifeline, env)
    except OSError:
        return  # Out of processes, which must not end the job. The visitor finds the line closed.


def _read(control: int, size: int) -> bytes:
    try:
        return os.read(control, size)
    except ConnectionError:
        return b""


def _read_exactly(control: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := _read(control, size - len(data))):
            raise EOFError("The supervisor is gone.")
        data += more
    return data


def report(control: int, line: str) -> None:
    try:
        os.write(control, line.encode(errors="replace") + b"\n")
    except ConnectionError:
        return  # The supervisor is gone, which the next read shows.


def signal_namespace(number: int) -> bool:
    try:
        os.kill(-1, number)
    except ProcessLookupError:
        return False
    return True


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("Outside a PID namespace of its own, this would signal every process of the user.")
    run(int(sys.argv[1]), signal_namespace)
    os._exit(0)
