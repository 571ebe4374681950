import os
import re
import shutil
import signal
import subprocess
import sys

import httpx
import pytest

from runyard import Client
from tests.docs import elsewhere
from tests.support import needs
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]


@pytest.fixture
def clone(tmp_path, pytestconfig):
    folder = tmp_path / "clone"
    subprocess.run([needs.program("git"), "clone", "--quiet", pytestconfig.rootpath, folder], check=True)
    yield folder
    shutil.rmtree(folder)  # gigabytes, which pytest would keep


@pytest.fixture
def printed_by_make_run(clone, tmp_path):
    home, log = tmp_path / "home", tmp_path / "log"
    needs.program("make")
    [line] = elsewhere.lines(elsewhere.MAKE_RUN)
    command = [*line.split(), f"PYTHON={sys.executable}", f"ARGS=--home {home} --port 0"]
    env = os.environ | {"PIP_COMPILE": "false"}  # it takes minutes, and little of it is loaded here
    with log.open("w") as output:
        make = subprocess.Popen(command, cwd=clone, env=env, stdout=output, stderr=output, process_group=0)
    try:
        wait_for(lambda: "Ctrl-C" in log.read_text() or make.poll() is not None, timeout=1000)
        assert make.poll() is None, log.read_text()
        yield log.read_text()
        # The starter run would outlive the server.
        with Client((home / "server.url").read_text(), (home / "admin.token").read_text()) as client:
            client.kill(1)
            client.wait(1, timeout=60)
    finally:
        if make.poll() is None:
            os.killpg(make.pid, signal.SIGINT)
            make.wait(30)


def test_make_run_in_a_fresh_clone_prints_a_link_that_opens_the_starter_run(printed_by_make_run):
    [link] = re.findall(r"http\S+/sign-in/\S+", printed_by_make_run)
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        page = browser.get(link).raise_for_status()
    assert page.url.path == "/jobs/1/"
    assert "starter-gpt2" in page.text


@pytest.mark.long
def test_the_install_without_make_gives_a_server_that_trains_the_starter(clone, tmp_path):
    [line] = elsewhere.lines(elsewhere.INSTALL_WITHOUT_MAKE)
    subprocess.run(line, shell=True, cwd=clone, check=True)
    executable = clone / ".venv/bin/runyard-server"
    with Server(tmp_path / "home", "--demo", env={"PYTHONPATH": ""}, executable=executable) as server:
        server.wait(1)
        assert server.state(1) == "succeeded", server.text(1)
