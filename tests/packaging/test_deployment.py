"""What can be checked of `deploy/` with neither Docker Engine nor a running systemd."""

import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.support import needs
from tests.support.server import BIN

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_systemd_accepts_the_units_and_those_that_run_jobs_leave_them_running(tmp_path):
    for unit in DEPLOY.glob("systemd/*"):
        text = unit.read_text()
        runs_jobs = bool(re.search(r"runyard-server (up|node)\b", text))
        assert ("KillMode=process" in text) == runs_jobs
        (tmp_path / unit.name).write_text(text.replace("/opt/runyard/bin", str(BIN)))
    command = [needs.program("systemd-analyze"), "verify", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "runyard" in line]) == (0, [])


def test_compose_accepts_its_file_and_insists_on_the_passwords():
    command = [needs.program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config"]
    env = {"POSTGRES_PASSWORD": "a", "RUNYARD_PUBLIC_URL": "https://runyard.example.com"}
    assert "REDIS_PASSWORD" in subprocess.run(command, env=env, capture_output=True, text=True).stderr
    done = subprocess.run(command, env=env | {"REDIS_PASSWORD": "b"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    worker = YAML().load(done.stdout)["services"]["worker"]
    assert worker["environment"]["RUNYARD_REDIS_URL"] == "redis://:b@127.0.0.1:6379/0"
