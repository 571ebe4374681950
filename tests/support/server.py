"""A real `runyard-server up` on a free loopback port."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from websockets.sync.client import connect

from runyard import Client
from runyard.client import FINAL_STATES
from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent


class Server:
    def __init__(self, home, *flags, env=None, executable=None):
        self.home, self.flags = Path(home), flags
        self._is_plain = executable is None
        self.executable = str(executable or BIN / "runyard-server")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNYARD_")}
        # A config folder of its own, or the developer's saved login would send `cli` to their server.
        own = {"RUNYARD_GRACE_SECONDS": "2", "RUNYARD_CONFIG_DIR": f"{self.home}.config"}
        own["RUNYARD_CONTAINER_RUNTIME"] = "none"  # the machine's own is not for tests; see `containers`
        own["RUNYARD_LIMITS"] = "off"  # or the servers of parallel tests would all pin their jobs to CPU 0
        own["RUNYARD_DISK_RESERVE"] = "8MiB"  # each home's ballast is an eighth of it
        self.env = inherited | own | (env or {})
        self.log = self.home.with_name(self.home.name + ".log")
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process.poll() is not None:
            self.start()
        self.end_all_jobs()
        self.stop()
        self.client.close()
        self.http.close()
        assert "Traceback" not in self.output(), self.output()

    def start(self):
        """Also restarts it, on the same port."""
        if self._is_plain and not self.home.exists() and "RUNYARD_DATABASE_URL" not in self.env:
            self.home.mkdir(0o700, parents=True)
            (self.home / "runyard.sqlite3").write_bytes(_migrated_database())
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [self.executable, "up", "--home", self.home, "--port", str(self.port), *self.flags],
                env=self.env,
                cwd=self.home.parent,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: "Ctrl-C" in self.output() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()
        if not self.port:
            self.url = (self.home / "server.url").read_text().strip()
            self.port = httpx.URL(self.url).port
            self.token = (self.home / "admin.token").read_text().strip()
            self.headers = {"Authorization": f"Bearer {self.token}"}
            self.client = Client(self.url, self.token)
            self.http = httpx.Client(base_url=self.url, headers=self.headers, trust_env=False, timeout=60)
        assert self.http.get("/healthz").status_code == 200

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(30)

    def output(self):
        return self.log.read_text()

    def sign_in_link(self):
        return re.search(r"http\S+", self.manage("signinlink").stdout)[0]

    def manage(self, *arguments):
        command = [self.executable, *arguments, "--home", self.home]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)

    def cli(self, *arguments, stdin=None, env=None):
        env = self.env | {"RUNYARD_HOME": str(self.home)} | (env or {})
        command = [BIN / "runyard", *map(str, arguments)]
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, timeout=120)

    def submit(self, command=None, **spec):
        return self.client.submit({"name": "test", "command": command, **spec})["id"]

    def run(self, command=None, **spec):
        return self.wait(self.submit(command, **spec))

    def wait(self, job_id):
        return self.client.wait(job_id, timeout=200)

    def state(self, job_id):
        return self.client.job(job_id)["state"]

    def text(self, job_id):
        return "".join(self.client.logs(job_id))

    def wait_for_text(self, job_id, text):
        wait_for(lambda: text in self.text(job_id))

    def results(self, job_id):
        return self.home / "jobs" / str(job_id) / "results"

    def files_holding(self, text):
        """In its home and its log. An ended job's scratch folder may vanish during the search."""
        paths = [Path(parent, name) for parent, _, names in os.walk(self.home) for name in names]
        found = []
        for path in [self.log, *paths]:
            with suppress(FileNotFoundError):
                if path.is_file() and text.encode() in path.read_bytes():
                    found.append(path)
        return found

    def socket(self, path, headers=None, **options):
        headers = self.headers if headers is None else headers
        url = self.url.replace("http", "ws") + path
        return connect(url, additional_headers=headers, proxy=None, **options)

    def end_all_jobs(self):
        unfinished = [job["id"] for job in self.client.jobs() if job["state"] not in FINAL_STATES]
        for job_id in unfinished:
            self.client.kill(job_id)
        for job_id in unfinished:
            self.wait(job_id)


@cache
def _migrated_database():
    """Spares each new server some seconds. Installed servers and those on PostgreSQL still migrate."""
    with TemporaryDirectory() as home:
        done = Server(home).manage("shell", "-c", "from webapp.server.upgrading import migrate; migrate()")
        assert done.returncode == 0, done.stderr
        with closing(sqlite3.connect(Path(home, "runyard.sqlite3"))) as database:
            return database.serialize()


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
