"""Runs inside the namespace that `peer_environments` makes: starts Ray, and prints its times as JSON."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httpx

from benchmarks import burst, first_line, loopback, peer_environments
from benchmarks.waiting import HANG_SECONDS, wait_until

VERSION = "2.61.0"
DASHBOARD_PORT = 8265


class RayJobs:
    def __init__(self, token: str) -> None:
        self._http = httpx.Client(
            base_url=f"http://127.0.0.1:{DASHBOARD_PORT}",
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            timeout=HANG_SECONDS,
        )

    def submit(self, command: str) -> str:
        response = self._http.post("/api/jobs/", json={"entrypoint": command})
        return response.raise_for_status().json()["submission_id"]

    def log(self, job_id: str) -> str:
        return self._http.get(f"/api/jobs/{job_id}/logs").raise_for_status().json()["logs"]

    def has_succeeded(self, job_id: str) -> bool:
        return self._http.get(f"/api/jobs/{job_id}").raise_for_status().json()["status"] == "SUCCEEDED"


def measure_apart(scenario: str, jobs: int) -> Any:
    """Install Ray and run this module. Raises `peer_environments.Unavailable`."""
    environment = peer_environments.install("ray", VERSION, "[default]")
    # Not the system's temp folder: Ray's socket paths lie under this one and must stay short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        return json.loads(peer_environments.run_apart(__name__, environment, str(jobs), home, scenario))


def main(environment: Path, jobs: int, home: Path, scenario: str) -> None:
    loopback.bring_up_alone()
    output = home / "output"
    token = secrets.token_hex(32)
    head = _start_head(environment, home, token, output)
    try:
        wait_until(
            lambda: head.poll() is not None or "Ray runtime started" in output.read_text(), "Ray to start"
        )
        if head.poll() is not None:
            raise SystemExit(f"Ray has exited:\n{output.read_text()}")
        measure = burst.measure if scenario == "burst" else first_line.measure
        print(json.dumps(measure(RayJobs(token), jobs)))
    finally:
        head.terminate()  # `ray stop` would end processes by name
        head.wait(60)


def _start_head(environment: Path, home: Path, token: str, output: Path) -> subprocess.Popen[bytes]:
    # Without this file Ray asks the clouds' metadata addresses where it is, even with usage stats off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {
        "HOME": str(home),
        "PATH": f"{environment / 'bin'}:{os.defpath}",
        "PYTHONUNBUFFERED": "1",
        "RAY_AUTH_TOKEN": token,
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Also read on Linux: Ray takes loopback as its address, and seeks no route to a public resolver.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    flags = ["--head", "--block", "--disable-usage-stats", f"--dashboard-port={DASHBOARD_PORT}"]
    with output.open("w") as file:
        command = [str(environment / "bin/ray"), "start", *flags]
        return subprocess.Popen(command, env=variables, cwd=home, stdout=file, stderr=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
