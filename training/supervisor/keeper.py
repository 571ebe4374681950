"""The supervisor's handle on a job's processes.

The supervisor forks a keeper, which shares its lock on the claim and lives exactly as long as the
job does. So if the supervisor is killed, the lock is free only after init has ended the job.

    bubblewrap   supervisor > keeper > bwrap > init > command
    namespaces   supervisor > keeper > init > command
    none         supervisor > keeper, acting as init > command
    container    see `images.container`
"""

import marshal
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from training.supervisor import bubblewrap, init, interpreter, namespaces, processes
from training.supervisor.guest import Guest, Terminal, UsheredGuest
from training.supervisor.launch import CONTAINER
from training.supervisor.scratch import Scratch
from training.supervisor.view import Entry

_STEPS_TO_INIT = {"none": 0, "namespaces": 1, "bubblewrap": 2}
MODES = (*_STEPS_TO_INIT, CONTAINER)


class Keeper:
    def __init__(
        self,
        mode: str,
        view: list[Entry],
        scratch: Scratch,
        order: dict[str, Any],
        equip_network: Callable[[int], None] | None = None,
        fit: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """`equip_network` asks for a network namespace. It gets a process in it before the command starts.

        `fit` is for init, where the keeper acts as that.
        """
        self._fit = fit
        self._mode, self._view, self._own_network = mode, view, bool(equip_network)
        self._mark, self._folder = scratch.mark, scratch.folder
        self._unread = b""
        self.connected = True
        self.control, far_end = socket.socketpair()
        self.output, output = os.pipe()
        self._errors, errors = os.pipe()
        if mode != CONTAINER:  # the runtime's helpers are not the job's
            processes.adopt_orphans()

        self.pid = os.fork()
        if not self.pid:
            self.control.close()
            self._be_keeper(far_end.detach(), output, errors)
        far_end.close()
        for descriptor in (output, errors):
            os.close(descriptor)
        for descriptor in (self.output, self._errors):
            os.set_blocking(descriptor, False)
        # A sandbox that fails says nothing here, and `errors` has the cause.
        if equip_network and self.control.recv(1, socket.MSG_PEEK):
            try:
                equip_network(self.pids()[0])
            except BaseException:
                while not self.sweep():
                    time.sleep(0.002)
                raise
        # The job's variables travel as data, so LD_PRELOAD and the like touch nothing before the job.
        packed = marshal.dumps(order)
        self._send(len(packed).to_bytes(4, "big") + packed)
        self.control.setblocking(False)

    def reports(self) -> list[tuple[str, str]]:
        """What init has said since the last call, as (word, rest)."""
        try:
            data = self.control.recv(65536)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.connected = bool(data)
        *lines, self._unread = (self._unread[-65536:] + data).split(b"\n")
        return [line.decode(errors="replace").partition(" ")[::2] for line in lines]

    def errors(self) -> str:
        """Why the sandbox could not be set up."""
        try:
            return os.read(self._errors, 2000).decode(errors="replace").strip()
        except BlockingIOError:
            return ""

    def pids(self) -> list[int]:
        """init, then the job's processes."""
        return [self.pid, *processes.descendants(self.pid)][_STEPS_TO_INIT[self._mode] :]

    def admit(self, argv: list[str], terminal: Terminal | None) -> Guest:
        """Start a further command in the job, or a shell for an empty one. Raises Refused. For any thread."""
        return UsheredGuest(self.control, argv, terminal)

    def terminate(self) -> None:
        self._send(b"T")

    def kill(self) -> None:
        """Have init kill the job, so that it can still report the exit code."""
        with suppress(OSError):
            self.control.shutdown(socket.SHUT_WR)

    def sweep(self) -> bool:
        """Kill whatever is left without init's help, and say whether all is gone."""
        left = processes.send(processes.of_job(os.getpid(), self._mark), signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return not left
        return False

    def close(self) -> None:
        self.control.close()
        for descriptor in (self.output, self._errors):
            os.close(descriptor)

    def _send(self, data: bytes) -> None:
        with suppress(OSError):  # init is gone, which `reports` finds out
            self.control.sendall(data)

    def _be_keeper(self, control: int, output: int, errors: int) -> NoReturn:
        try:
            # A signal to the supervisor's group must leave someone to end the job.
            os.setsid()
            os.dup2(output, 1)
            os.dup2(errors, 2)
            os.closerange(3, control)
            os.closerange(control + 1, max(errors + 1, 1024))
            self._keep(control)
        except BaseException as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
        finally:
            os._exit(0)

    def _keep(self, control: int) -> None:
        if self._mode == "none":
            init.run(control, processes.as_ancestor(self._mark), self._fit)
            return
        # A shutdown signals every process, and bwrap's death would cut the job's grace short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.set_inheritable(control, True)
        command = [sys.executable, "-I", "-S", f"{interpreter.SUPERVISOR}/init.py", str(control)]
        # Some builds of Python find their own library only through this.
        variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        variables[processes.MARK_VARIABLE] = self._mark
        if self._mode == "bubblewrap":
            child = bubblewrap.spawn(self._view, command, variables, self._own_network)
        else:
            child = namespaces.spawn(
                self._view, command, variables, f"{self._folder}/root", self._own_network
            )
        os.close(control)
        os.waitpid(child, 0)
