"""A real Runyard server, driven from outside through HTTP."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import httpx

from benchmarks.waiting import wait_until
from runyard import Client
from runyard.home import ADMIN_TOKEN_FILE, URL_FILE
from training.catalog import STARTER_PARAMS

PAGES = ("/", "/jobs/", "/jobs/new/", "/jobs/1/", "/datasets/", "/templates/", "/admin/", "/api/v1/schema/")


class Server:
    def __init__(
        self, folder: Path, settings: dict[str, str] | None = None, flags: Sequence[str] = ()
    ) -> None:
        self.home, self._flags = folder / "home", flags
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RUNYARD_")}
        self._env = inherited | (settings or {})
        self._output = folder / "output"

    def __enter__(self) -> Self:
        self._spawn(port=0)
        try:
            wait_until(lambda: "/sign-in/" in self._printed(), "the server to start")
        except BaseException:
            self._stop()
            raise
        self.url = url = (self.home / URL_FILE).read_text().strip()
        self.client = Client(url, (self.home / ADMIN_TOKEN_FILE).read_text())
        self._browser = httpx.Client(base_url=url, trust_env=False, timeout=60)
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self._browser.close()
        self._stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def sandbox(self) -> str:
        return re.findall(r"Sandbox: +(\w+)", self._printed())[0]

    @property
    def sign_in_link(self) -> str:
        return re.findall(r"http\S+/sign-in/\S+", self._printed())[0]

    def get(self, path: str) -> httpx.Response:
        """As a signed-in browser."""
        if not self._browser.cookies:
            self._sign_in()
        return self._browser.get(path)

    def submit(self, command: str) -> str:
        return str(self.client.submit({"name": "benchmark", "command": command})["id"])

    def log(self, job_id: str) -> str:
        return "".join(self.client.logs(int(job_id)))

    def has_succeeded(self, job_id: str) -> bool:
        return self.client.job(int(job_id))["state"] == "succeeded"

    def run_recipe(self) -> None:
        """The likeliest way for torch to get into the server is through checking or starting a recipe."""
        spec = {"name": "benchmark", "recipe": "causal-lm", "params": STARTER_PARAMS}
        job_id = self.client.submit(spec)["id"]
        if self.client.wait(job_id, timeout=600)["state"] != "succeeded":
            raise RuntimeError(f"The starter run did not succeed:\n{self.log(job_id)}")
        self.client.metric(job_id, "train/loss")
        self.client.telemetry(job_id)

    def visit_pages(self) -> None:
        self._sign_in()
        for page in (*PAGES, "/static/plotly/plotly.min.js"):
            self._browser.get(page).raise_for_status()  # a redirect to the sign-in page raises too

    def enter_port(self, host: str) -> str:
        """The cookie that a signed-in browser gets at a port's origin."""
        self._sign_in()
        asked = self._browser.get("/", headers={"Host": host})
        ticket = self._browser.get(httpx.URL(asked.headers["Location"]).raw_path.decode())
        entered = self._browser.get(
            httpx.URL(ticket.headers["Location"]).raw_path.decode(),
            headers={"Host": host, "Cookie": asked.headers["Set-Cookie"].partition(";")[0]},
        )
        return entered.headers["Set-Cookie"].partition(";")[0]

    def time_restart(self) -> float:
        """Seconds from the signal that stops this process until a new one is healthy."""
        started = time.perf_counter()
        self._stop()
        self._spawn(self._browser.base_url.port or 0)
        wait_until(self._is_healthy, "the server to restart")
        return time.perf_counter() - started

    def _sign_in(self) -> None:
        self._browser.get(self.sign_in_link)

    def _spawn(self, port: int) -> None:
        program = Path(sys.executable).with_name("runyard-server")
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                [program, "up", "--home", self.home, "--port", str(port), *self._flags],
                env=self._env,
                stdout=output,
                stderr=output,
            )

    def _stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def _printed(self) -> str:
        self._require_running()
        return self._output.read_text()

    def _require_running(self) -> None:
        if self._process.poll() is not None:
            raise RuntimeError(f"The server has exited:\n{self._output.read_text()}")

    def _is_healthy(self) -> bool:
        try:
            return self._browser.get("/healthz").status_code == 200
        except httpx.TransportError:
            self._require_running()
            return False
