import re
import stat
import sys
import time
from http.client import HTTPConnection

import httpx
import pytest

from tests.support.server import Server


def test_the_first_start_makes_a_private_home_and_a_link_that_signs_in(tmp_path):
    with Server(tmp_path / "home", "--cpus", "3") as server:
        modes = {
            name: stat.S_IMODE((server.home / name).stat().st_mode)
            for name in (".", "admin.token", "secret.key")
        }
        assert modes == {".": 0o700, "admin.token": 0o600, "secret.key": 0o600}
        assert list(server.client.jobs()) == []
        with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
            assert browser.get("/").url.path == "/sign-in/"
            assert "cpu.3" in browser.get(re.search(r"http\S+/sign-in/\S+", server.output())[0]).text
            assert server.stop() == 0
            server.start()
            assert browser.get("/").url.path == "/", "the session outlives a restart"
        assert server.http.get("/api/v1/jobs/").status_code == 200, "so does the token"


@pytest.mark.full
def test_demo_queues_the_starter_once_and_the_link_opens_it(tmp_path):
    with Server(tmp_path / "home", "--demo") as server:
        assert "?next=/jobs/1/" in server.output()
        server.stop()
        (left_by_a_crash := server.home / "tmp/key").touch()
        server.start()
        assert not left_by_a_crash.exists()
        assert [job["spec"]["recipe"] for job in server.client.jobs()] == ["causal-lm"]


@pytest.mark.parametrize("path", ["css/theme.css", "plotly/plotly.min.js", "admin/css/base.css"])
def test_static_files_are_served(server, path):
    assert server.http.get(f"/static/{path}").status_code == 200


def test_errors_show_no_debugging_page(server):
    assert "URLconf" not in server.http.get("/nothing/").text
    assert server.http.get("/healthz", headers={"Host": "elsewhere.example"}).status_code == 400


@pytest.mark.full
def test_an_idle_connection_outlasts_the_time_for_which_the_client_reuses_it(server):
    connection = HTTPConnection(httpx.URL(server.url).netloc.decode())
    for pause in (httpx.Limits().keepalive_expiry + 1, 0):
        connection.request("GET", "/healthz")
        answer = connection.getresponse()
        assert answer.read() and answer.status == 200
        time.sleep(pause)
    connection.close()


def test_a_second_server_on_the_same_home_or_port_is_refused(server, tmp_path):
    assert "already running" in server.manage("up", "--port", "0").stderr
    refused = Server(tmp_path / "other").manage("up", "--port", str(server.port))
    assert (refused.returncode, "Address already in use" in refused.stderr) == (1, True)


def test_a_home_of_a_newer_format_is_left_alone(tmp_path):
    (tmp_path / "format").write_text("2\n")
    assert "Upgrade Runyard" in Server(tmp_path).manage("up", "--port", "0").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["format"]


@pytest.mark.parametrize(
    "name", ["RUNYARD_DATABASE_URL", "RUNYARD_REDIS_URL", "RUNYARD_GRACE_SECONDS", "RUNYARD_ISOLATION"]
)
def test_a_setting_that_cannot_be_honoured_stops_the_start(tmp_path, name):
    refused = Server(tmp_path / "home", env={name: "other"}).manage("up", "--port", "0")
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"Error: {name}")


def test_celery_alone_dispatches_and_kills(tmp_path):
    """The timer would hide a worker that never gets its messages, so this server runs without it."""
    launcher = tmp_path / "without-timer"
    launcher.write_text(f"""#!{sys.executable}
import os
os.environ.update(DJANGO_SETTINGS_MODULE="webapp.settings", RUNYARD_HOME={str(tmp_path / "home")!r})
import django
django.setup()
from jobs.scheduler import dispatch, reconcile
reconcile.reconcile = lambda: None
reconcile.dispatch = type("Watching", (), vars(dispatch) | dict(stop=print, launch=print))
from webapp.manage import main
main()
""")
    launcher.chmod(0o755)
    with Server(tmp_path / "home", executable=launcher) as server:
        job = server.submit("echo up; sleep 600")
        server.wait_for_text(job, "up")
        server.client.kill(job)
        assert server.wait(job)["state"] == "killed"
