"""The supervisor's handle on a job in a container.

    supervisor > keeper > the runtime's client        the runtime > init > command

init is the same as in a sandbox, and the keeper hands it the same socket and pipe. So the job ends
when the supervisor does, and its output does not pass through the runtime. The keeper holds the
claim's lock until the container is removed.
"""

import json
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from training.supervisor import init, processes
from training.supervisor.images import fetching, options, order, runtimes
from training.supervisor.keeper import Keeper
from training.supervisor.launch import CONTAINER, Image, Launch
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.spool import Spool

# In the scratch folder while a container may exist: the command that removes it.
_REMOVAL = "container.json"
_EXIT_PATIENCE_SECONDS = 5
_CLIENT_PATIENCE_SECONDS = 300
# The command that runs the container, the one that removes it, and their variables.
Client = tuple[list[str], list[str], dict[str, str]]


class Container(Keeper):
    def __init__(
        self,
        launch: Launch,
        image: Image,
        scratch: Scratch,
        events: Events,
        passed: Mapping[str, str],
        equip_network: Callable[[int], None] | None,
    ) -> None:
        self._image, self._outputs = image, launch.outputs
        self._name = f"runyard-{launch.job}-{os.urandom(6).hex()}"
        self._init_pid = Path(scratch.folder, "init.pid")
        passed, files = order.with_files(passed)
        self._command, self._removal, self._environment = self._client(launch, scratch, events, files)
        os.makedirs(f"{scratch.folder}/hand-over", exist_ok=True)
        super().__init__(
            CONTAINER, [], scratch, order.for_image(launch, image, scratch, passed), equip_network
        )

    def _client(self, launch: Launch, scratch: Scratch, events: Events, files: Mapping[str, str]) -> Client:
        image = self._image
        if unlimited := [
            name for name in ("CPU", "memory") if name.lower() not in image.limits and not launch.cores
        ]:
            what = " or ".join(unlimited)
            events.notice("limits", f"{image.runtime.title()} cannot limit the job's {what} on this node.")
        return (
            options.run_command(launch, image, scratch, self._name, files),
            runtimes.client(image, "rm", "--force", "--volumes", self._name),
            runtimes.client_environment(f"{scratch.folder}/client"),
        )

    def pids(self) -> list[int]:
        pid = int(self._init_pid.read_text())
        return [pid, *processes.descendants(pid)]

    def sweep(self) -> bool:
        """The keeper has the runtime do it."""
        self.kill()
        with suppress(ChildProcessError):
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                return False
        remove_left_over(self._folder)
        return True

    def _keep(self, control: int) -> None:
        # A shutdown signals every process, and the container has yet to be removed.
        signal.signal(signal.SIGTERM, lambda *_: None)
        Path(self._folder, _REMOVAL).write_text(json.dumps(self._removal))
        os.chdir(f"{self._folder}/hand-over")  # a socket's path holds about 100 bytes
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("socket")
            listener.listen()
            client = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=2,
                cwd=self._folder,  # Podman's monitor leaves a file there when memory runs out
                env=self._environment,
            )
            inside = self._await_init(listener, client, control)
            os.unlink("socket")
        if inside:
            self._stay_with(inside, control)
            with suppress(subprocess.TimeoutExpired):
                # init exits with 0 unless it was killed itself.
                if client.wait(_EXIT_PATIENCE_SECONDS) and self._ran_out_of_memory():
                    init.report(control, "out_of_memory")
            fetching.fetch(self._image, self._name, self._outputs, self._folder)
        client.kill()
        client.wait()
        remove_left_over(self._folder)

    def _await_init(
        self, listener: socket.socket, client: subprocess.Popen[bytes], control: int
    ) -> socket.socket | None:
        """None if the runtime gives up first, or the job is to end."""
        stop = Spool(os.path.dirname(self._folder)).stop
        while client.poll() is None and not stop.exists():
            if (ready := _next(listener, control, 50)) == control:
                break
            if ready:
                return listener.accept()[0]
        return None

    def _stay_with(self, inside: socket.socket, control: int) -> None:
        """Hand over, and return once init is gone, or has ignored the order to kill the job."""
        credentials = inside.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self._init_pid.write_text(str(struct.unpack("3i", credentials)[0]))
        with inside, suppress(OSError):
            socket.send_fds(inside, [b"!"], [control, 1])
            if _next(inside, control, None) == control:
                select.select([inside], [], [], _EXIT_PATIENCE_SECONDS)

    def _ran_out_of_memory(self) -> bool:
        question = ("container", "inspect", "--format={{.State.OOMKilled}}", self._name)
        answer = runtimes.call(
            runtimes.client(self._image, *question), self._folder, _CLIENT_PATIENCE_SECONDS
        )
        return answer.stdout.strip() == b"true"


def remove_left_over(scratch: str | os.PathLike[str]) -> None:
    """Remove the container of a scratch folder, if it still has one."""
    note = Path(scratch, _REMOVAL)
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        removal = json.loads(note.read_bytes())
        if not runtimes.call(removal, os.fspath(scratch), _CLIENT_PATIENCE_SECONDS).returncode:
            note.unlink()


def _next(readable: socket.socket, control: int, milliseconds: int | None) -> int | None:
    """Which comes first: something to read, or the supervisor's end of `control` closing."""
    watch = select.poll()
    watch.register(readable, select.POLLIN)
    watch.register(control, select.POLLRDHUP)
    return next((descriptor for descriptor, _ in watch.poll(milliseconds)), None)
