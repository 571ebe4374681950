"""The process that the engine starts. It does for its supervisor what the server does on its own machine.

    engine > tenant > supervisor > keeper > ...

It makes the claim, carries visitors from the network to the door, and publishes the exit record.
"""

import json
import os
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from training.supervisor import door, gpus, handshake, processes, supervise, usher
from training.supervisor.hosted import addresses
from training.supervisor.images.entry import oom_kills
from training.supervisor.launch import DOOR_KEY, Launch
from training.supervisor.scratch import remove_temp_link
from training.supervisor.spool import SHUT_DOWN, ExitRecord, Spool

_SHARE_SECONDS = 0.5
_FAREWELL_SECONDS = 1
_KILLED = "The job's supervisor was killed."


def claim(spool: Spool) -> str | None:
    """The job's mark, for the first caller ever. An engine may run the same thing again."""
    try:
        with open(spool.claim, "x") as file:
            file.write(mark := os.urandom(8).hex())
    except FileExistsError:
        return None
    spool.reserve_exit()
    return mark


def with_gpus(launch: Launch) -> Launch:
    """Those that the engine has left visible."""
    if not launch.gpus:
        return launch
    if found := [gpu.uuid for gpu in gpus.discover()]:
        return replace(launch, gpus=found[: len(launch.gpus)])
    named = list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))) or launch.gpus
    notice = "NVIDIA's driver does not list the job's GPUs, so they have no readings."
    return replace(launch, gpus=named[: len(launch.gpus)], notices=[*launch.notices, notice])


class Tenant:
    def __init__(self, spool: Spool, mark: str, launch: Launch, local: Path, listener: socket.socket) -> None:
        """`local` is a folder of the node's: a shared one is slow, and may hold no sockets or pipes."""
        spool.scratch, spool.door = local / "scratch", local / "door"
        self._spool, self._mark, self._launch, self._listener = spool, mark, launch, listener
        self._signalled = False
        self._visits: set[threading.Thread] = set()

    def run(self, settle: Callable[[Launch], Launch], oom_counters: tuple[str, ...]) -> int:
        """`settle` fills in what depends on the place. Returns the exit code that the engine is to see."""
        kills = oom_kills(oom_counters)
        processes.adopt_orphans()
        reader, writer = os.pipe()
        if not (supervisor := os.fork()):
            self._supervise(settle, writer)
        os.close(writer)

        def pass_on(number: int, _: object) -> None:
            self._signalled = True
            processes.send([supervisor], number)

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, pass_on)
        handshake.serve(self._listener, lambda: self._launch.secrets.set_up[DOOR_KEY], self._carry)
        threading.Thread(target=self._share, daemon=True).start()
        record = self._await(supervisor, reader)
        if self._signalled and record.cause == "exit":
            # Slurm signals every process, so the job may have ended before its supervisor knew why.
            record = replace(record, cause="lost", message=SHUT_DOWN)
        elif record.cause in ("exit", "lost") and record.exit_code != 0 and oom_kills(oom_counters) > kills:
            rank = record.message if record.message.startswith("Rank ") else ""
            message = f"The kernel killed a process that passed the job's memory. {rank}".strip()
            record = replace(record, cause="out_of_memory", message=message)
        self._clear_up()
        supervise.publish_patiently(self._spool, record)
        # Both engines end all replicas when one fails, and with less grace than Runyard does.
        has_failed = not record.is_success and self._launch.replicas == 1
        return 1 if self._signalled or has_failed else 0

    def _supervise(self, settle: Callable[[Launch], Launch], writer: int) -> None:
        try:
            self._listener.close()
            self._spool.supervisor_pid.write_text(f"{os.getpid()}\n")
            record = supervise.run(self._spool, self._mark, lambda: settle(self._launch))
            os.write(writer, json.dumps(asdict(record)).encode())
        except BaseException:
            traceback.print_exc()
            failure = traceback.format_exc().strip().rpartition("\n")[2][:500]
            record = ExitRecord("lost", None, time.time(), f"The job's supervisor failed: {failure}")
            os.write(writer, json.dumps(asdict(record)).encode())
        finally:
            os._exit(0)

    def _await(self, supervisor: int, reader: int) -> ExitRecord:
        while os.wait()[0] != supervisor:
            pass
        if select.select([reader], [], [], 0)[0] and (text := os.read(reader, 1 << 16)):
            return ExitRecord(**json.loads(text))
        return ExitRecord("lost", None, time.time(), SHUT_DOWN if self._signalled else _KILLED)

    def _clear_up(self) -> None:
        while not usher.reap()[1]:
            processes.send(processes.descendants(os.getpid()), signal.SIGKILL)
            time.sleep(0.01)
        remove_temp_link(self._mark)
        deadline = time.monotonic() + _FAREWELL_SECONDS
        for visit in list(self._visits):
            visit.join(max(0, deadline - time.monotonic()))

    def _carry(self, line: socket.socket) -> None:
        self._visits.add(threading.current_thread())
        try:
            with door.connect(self._spool) as inside:
                line.sendall(b"!")
                handshake.splice(line, inside)
        finally:
            self._visits.discard(threading.current_thread())

    def _share(self) -> None:
        """A network filesystem would keep what was written on this node for half a minute."""
        sizes = dict.fromkeys((self._spool.log, self._spool.events), 0)
        while True:
            time.sleep(_SHARE_SECONDS)
            addresses.refresh(self._spool)
            for path, size in sizes.items():
                with suppress(OSError), open(path, "rb") as file:
                    sizes[path] = os.fstat(file.fileno()).st_size
                    if sizes[path] != size:
                        os.fdatasync(file.fileno())
