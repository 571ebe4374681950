"""PostgreSQL, Redis, the server's processes and some nodes. The machine's disk is the shared filesystem."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from benchmarks.cluster.network import HUB_ADDRESS, Network
from benchmarks.cluster.services import Postgres, Redis, Service
from benchmarks.waiting import wait_until
from jobs.executors.base import Phase
from jobs.executors.local import LocalExecutor
from runyard import Client
from training.supervisor.spool import Spool

PROGRAM = Path(sys.executable).with_name("runyard-server")
_BALANCER_PORT = 8000


class Cluster:
    def __init__(
        self,
        folder: Path,
        nodes: int = 3,
        cpus: int = 1,
        copies: int = 1,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """`copies` is how many there are each of web, scheduler and worker."""
        self.folder, self.home = folder, folder / "home"
        self._node_count, self._cpus, self._copies = nodes, cpus, copies
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNYARD_")}
        self._base_env = inherited | {"RUNYARD_CONTAINER_RUNTIME": "none", "NO_PROXY": "*", "no_proxy": "*"}
        self._settings = dict(settings or {})

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start_servers(stack)
            self._start_nodes(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def processes(self) -> list[Service]:
        return [*self.web, *self.schedulers, *self.workers, *self.nodes]

    def manage(self, *arguments: str) -> str:
        command = [*self.network.hub.enter, str(PROGRAM), *arguments]
        return subprocess.run(
            command, env=self.env, capture_output=True, text=True, check=True
        ).stdout.strip()

    def sign_in_link(self) -> str:
        return self.url + "/sign-in/" + self.manage("signinlink").rpartition("/sign-in/")[2]

    def spools(self) -> list[Spool]:
        """What the nodes have on their own disks."""
        return [Spool(path) for path in self.folder.glob("node-*/replicas/*")]

    def _start_servers(self, stack: ExitStack) -> None:
        self.network = Network(self._node_count)
        stack.callback(self.network.close)
        enter = self.network.hub.enter
        self.postgres = Postgres(self.folder / "postgres.log", 5432, enter)
        stack.callback(self.postgres.remove)
        self.redis = Redis(self.folder / "redis.log", HUB_ADDRESS, 6379, enter)
        _start_together(stack, [self.redis])
        self.postgres.start()
        self.env = self._base_env | {
            "RUNYARD_HOME": str(self.home),
            "RUNYARD_KEYS": str(self.folder / "keys"),
            "RUNYARD_DATABASE_URL": self.postgres.url,
            "RUNYARD_REDIS_URL": self.redis.url,
            "RUNYARD_ALLOWED_HOSTS": HUB_ADDRESS,
            **self._settings,
        }

        def some(name: str, ready: str) -> list[Service]:
            logs = [self.folder / f"{name}-{number}.log" for number in range(self._copies)]
            return [Service([*enter, PROGRAM, name], log, ready, self.env) for log in logs]

        self.web = some("web", "Runyard is at")
        self.schedulers, self.workers = some("scheduler", "is running"), some("worker", "is running")
        ports = [_BALANCER_PORT + 1 + number for number in range(self._copies)]
        for web, port in zip(self.web, ports, strict=True):
            web.command += ["--port", str(port)]
        _start_together(stack, [*self.web, *self.schedulers, *self.workers])
        self.url = f"http://127.0.0.1:{self.network.balance(ports, _BALANCER_PORT)}"
        self.token = (self.folder / "keys/admin.token").read_text().strip()
        self.client = stack.enter_context(Client(self.url, self.token))

    def _start_nodes(self, stack: ExitStack) -> None:
        self.nodes = []
        for index, namespace in enumerate(self.network.nodes):
            name = f"node-{index}"
            token = self.client.add_node(name)["token"]
            command = [*namespace.enter, PROGRAM, "node", "--url", f"http://{HUB_ADDRESS}:{_BALANCER_PORT}"]
            env = self._base_env | {"RUNYARD_NODE_TOKEN": token, "RUNYARD_REDIS_URL": self.redis.url}
            command += ["--home", self.folder / name, "--cpus", str(self._cpus)]
            self.nodes.append(Service(command, self.folder / f"{name}.log", "Ctrl-C", env))
        stack.callback(self._end_jobs)
        _start_together(stack, self.nodes)

    def _end_jobs(self) -> None:
        """They would outlive the cluster, as they are meant to."""
        executor = LocalExecutor()
        for spool in self.spools():
            executor.stop(spool)
        wait_until(
            lambda: Phase.ALIVE not in [each.phase for each in executor.poll(self.spools())], "jobs to end"
        )


def _start_together(stack: ExitStack, services: list[Service]) -> None:
    for service in services:
        service.spawn()
        stack.callback(service.kill)
    for service in services:
        service.wait_until_ready()
