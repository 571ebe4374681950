"""Run real replicas through an executor, with no server, and read what they leave in the spool."""

import base64
import json
import os
import socket
import sys
from array import array
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import psutil
import pytest

from jobs.executors.base import Phase
from jobs.executors.local import LocalExecutor
from tests.support.waiting import wait_for
from training.supervisor import isolation
from training.supervisor.launch import PEER_KEY, Launch, Mount, Peer, Secrets
from training.supervisor.spool import Spool

SANDBOXES = ["bubblewrap", "namespaces"]
MODES = [*SANDBOXES, "none"]


@cache
def _why_not(mode):
    try:
        isolation.detect(mode)
    except ValueError as error:
        return str(error)


def need_mode(mode):
    if reason := _why_not(mode):
        pytest.skip(reason)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def read_records(path):
    whole_lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in whole_lines]


def points_in(events):
    """The steps and values of each series, by its source, run and name."""
    found = {}
    for event in events:
        for *key, text in event["series"] if event["type"] == "columns" else ():
            data = base64.b64decode(text)
            size = len(data) // 3
            found.setdefault(tuple(key), []).extend(
                zip(array("q", data[:size]), array("d", data[2 * size :]), strict=True)
            )
    return found


class Replica:
    def __init__(self, executor, spool, launch):
        self.executor, self.spool, self.launch = executor, spool, launch
        self.results = spool.folder.parent / "results"

    def start(self):
        self.executor.start(self.spool, self.launch)
        return self

    def stop(self):
        self.executor.stop(self.spool)
        return self

    def status(self):
        return self.executor.poll([self.spool])[0]

    def wait(self):
        return wait_for(lambda: self.status().exit, timeout=120)

    def succeed(self):
        """Wait for a clean exit and return the log."""
        record = self.wait()
        assert (record.cause, record.exit_code) == ("exit", 0), (record, self.log())
        return self.log()

    def log(self, **where):
        records = read_records(self.spool.log)
        return "".join(record["text"] for record in records if where.items() <= record.items())

    def screen(self):
        exists = self.spool.screen.exists()
        return (
            [line["text"] for line in json.loads(self.spool.screen.read_bytes())["lines"]] if exists else []
        )

    def events(self, kind):
        return [event for event in read_records(self.spool.events) if event["type"] == kind]

    def curves(self, source="track"):
        return {
            name: own
            for (found, _, name), own in points_in(self.events("columns")).items()
            if found == source
        }

    def until(self, condition):
        """Wait, while the replica lives, for something to become true."""

        def check():
            ended = self.status().exit
            value = condition()
            assert value or not ended, (ended, self.log())
            return value

        return wait_for(check, timeout=120)

    def until_printed(self, text, times=1):
        self.until(lambda: self.log().count(text) >= times)
        return self

    def until_answering(self, *ports):
        self.until(lambda: [event["answering"] for event in self.events("ports")][-1:] == [list(ports)])
        return self

    def knock(self, **request):
        """A connection through the door, as a file, and the door's answer."""
        with self.executor.door(self.spool) as visitor:
            visitor.settimeout(60)
            visitor.sendall(json.dumps(request).encode() + b"\n")
            stream = visitor.makefile("rwb")
        return stream, json.loads(stream.readline())

    def notices(self):
        return " ".join(event["text"] for event in self.events("notice"))

    def supervisor(self):
        return psutil.Process(int(self.spool.supervisor_pid.read_text()))

    def scratch_exists(self):
        return self.spool.scratch.exists()

    def processes(self):
        """Everything below the supervisor, as the operating system tells it."""
        return self.supervisor().children(recursive=True)


def survivors(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


class Bench:
    """Makes replicas in one isolation mode."""

    kind_of_replica = Replica

    def __init__(self, folder, mode, executor):
        self.folder, self.mode, self.executor = folder, mode, executor
        self.replicas = []

    def prepare(self, command=None, files=None, **fields):
        """`files` are put in the results, which is also the working directory."""
        folder = self.folder / f"job-{len(self.replicas)}"
        (folder / "results").mkdir(parents=True)
        for name, text in (files or {}).items():
            (folder / "results" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "results" / name).write_text(text)
        defaults = {
            "job": 7,
            "name": "test",
            "attempt": 1,
            "replica": 0,
            "results": Mount(str(folder / "results"), "/results", True, "RUNYARD_RESULTS"),
            "workdir": "/results",
            "cache": str(self.folder / "cache"),
            "master_port": free_port(),
            "isolation": self.mode,
            "grace_seconds": 60,
        }
        launch = Launch(command=command, **defaults | fields)
        self.replicas.append(self.kind_of_replica(self.executor, Spool(folder / "spool"), launch))
        return self.replicas[-1]

    def prepare_two(self, command):
        """The replicas of one attempt."""
        peers = [Peer("127.0.0.1", free_port()) for _ in range(2)]
        secrets = Secrets(set_up={PEER_KEY: "key"})
        first = self.prepare(command, replicas=2, peers=peers, fans_out=True, secrets=secrets)
        spool = Spool(first.spool.folder.with_name("spool-1"))
        self.replicas.append(self.kind_of_replica(self.executor, spool, replace(first.launch, replica=1)))
        return self.replicas[-2:]

    def new_executor(self):
        return type(self.executor)()

    def start(self, command=None, **fields):
        return self.prepare(command, **fields).start()

    def python(self, source, **fields):
        return self.start("exec python main.py", files={"main.py": source}, **fields)

    def mount(self, target, writable=False, variable="DATA"):
        source = self.folder / f"volume{target.replace('/', '-')}"
        source.mkdir()
        (source / "file").write_text("content\n")
        return Mount(str(source), target, writable, variable)


@contextmanager
def open_bench(folder, mode, executor=None):
    need_mode(mode)
    bench = Bench(folder, mode, executor or LocalExecutor())
    try:
        yield bench
    finally:
        for replica in bench.replicas:
            if replica.status().phase is Phase.ALIVE:
                with suppress(FileNotFoundError, psutil.NoSuchProcess):
                    replica.supervisor().kill()
                replica.stop().wait()


def need_linux():
    if sys.platform != "linux" or not os.path.exists("/proc/self/io"):
        pytest.skip("needs Linux with I/O accounting")
