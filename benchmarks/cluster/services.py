"""Processes that can be killed and started again: PostgreSQL, Redis and Runyard's own."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.waiting import wait_until

PASSWORD = "only-for-this-run"


class Service:
    def __init__(
        self,
        command: Sequence[object],
        log: Path,
        ready: str,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """It is up once it has printed `ready`."""
        self.command, self.log, self.env = [str(word) for word in command], log, env
        self._ready, self._options = ready, options
        self.process: subprocess.Popen[bytes] | None = None
        self._printed_before = 0

    def spawn(self) -> None:
        with self.log.open("ab") as log:
            self._printed_before = log.tell()
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.env, **self._options
            )

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            if self.process is None or self.process.poll() is not None:
                raise RuntimeError(f"{self.log.stem} has exited:\n{self.log.read_text()}")
            return self._ready.encode() in self.log.read_bytes()[self._printed_before :]

        wait_until(is_ready, f"{self.log.stem} to start")

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


class Postgres(Service):
    def __init__(self, log: Path, port: int, enter: Sequence[str] = ()) -> None:
        """`enter` leads into its network namespace."""
        programs = postgres_programs()
        # Apart from the rest, since it will not run as root and must be able to get at its files.
        self._folder = Path(tempfile.mkdtemp(prefix="runyard-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        become = []
        if os.getuid() == 0:
            become = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            shutil.chown(self._folder, "nobody")
        data = self._folder / "data"
        options = [
            "--username=runyard",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
        ]
        initdb = [*become, f"{programs}/initdb", *options, f"--pwfile={self._folder}/password", str(data)]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/")
        command = [
            *enter,
            *become,
            f"{programs}/postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
        ]
        super().__init__(command, log, "ready to accept connections", cwd="/")
        self.url = f"postgresql://runyard:{PASSWORD}@127.0.0.1:{port}/postgres"

    def kill(self) -> None:
        """With all its backends at once, as a power cut would."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            backends = psutil.Process(self.process.pid).children(recursive=True)
            for backend in backends:
                with suppress(psutil.NoSuchProcess):
                    backend.kill()
            super().kill()
            wait_until(lambda: not any(map(_is_alive, backends)), "PostgreSQL's backends to end")

    def remove(self) -> None:
        """A clean stop, which gives back its shared memory."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self._folder)


class Redis(Service):
    def __init__(
        self, log: Path, address: str, port: int, enter: Sequence[str] = (), password: str = PASSWORD
    ) -> None:
        options = [
            "--bind",
            address,
            "--port",
            port,
            "--save",
            "",
            "--requirepass",
            password,
            "--dir",
            log.parent,
        ]
        super().__init__([*enter, "redis-server", *options], log, "Ready to accept connections")
        self.url = f"redis://:{PASSWORD}@{address}:{port}/0"


def postgres_programs() -> str | None:
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and os.path.dirname(os.path.realpath(found))


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
