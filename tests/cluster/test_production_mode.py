"""One machine on PostgreSQL and Redis, and what is refused on the way there."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psycopg
import pytest

from benchmarks.cluster.services import Redis, Service
from runyard import Client
from tests.docs import elsewhere
from tests.support.people import unique
from tests.support.production import free_port
from tests.support.server import BIN, Server
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

LOGGING = (
    'python -c "from runyard.track import log; [log(dict(loss=n / 7), n) for n in range(9000)]"; echo logged'
)


def refusal(tmp_path, command="up", **variables):
    done = Server(
        tmp_path / "home", env={f"RUNYARD_{name}": text for name, text in variables.items()}
    ).manage(command)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


def test_a_redis_without_a_password_is_refused_whatever_its_url_says(tmp_path, redis):
    assert "has no password" in refusal(tmp_path, REDIS_URL="redis://127.0.0.1:1/0")
    assert "refuses the password" in refusal(tmp_path, REDIS_URL=redis.url.replace("only", "wrong"))
    unguarded = Redis(tmp_path / "open.log", "127.0.0.1", free_port(), password="")
    unguarded.start()
    try:
        assert "answers without a password" in refusal(tmp_path, REDIS_URL=unguarded.url)
    finally:
        unguarded.kill()


def test_settings_that_cannot_work_are_named_without_their_passwords(tmp_path):
    assert "needs RUNYARD_DATABASE_URL and RUNYARD_REDIS_URL" in refusal(tmp_path, "scheduler")
    for url, cause in [
        ("mysql://a:hidden@b/c", "must look like"),
        (f"postgresql://a:hidden@127.0.0.1:{free_port()}/c", "cannot be reached"),
    ]:
        said = refusal(tmp_path, DATABASE_URL=url)
        assert cause in said and "hidden" not in said


def test_a_home_moves_to_postgresql_whole_while_a_job_runs(tmp_path, postgres, redis):
    with Server(tmp_path / "home", "--cpus", "1") as server:
        client = server.client
        client.push_dataset("d", write_tree(tmp_path / "in", {"a": b"words"}))
        client.create_secret("s", "a value that is encrypted")
        ended = server.run(LOGGING, labels=["ünï"])["id"]
        running = server.submit("echo up; while [ ! -e go ]; do sleep 0.1; done; echo on")
        queued = server.submit("cat /input/d/a; echo ${#S}", datasets=[{"name": "d"}], secrets={"S": "s"})
        server.wait_for_text(running, "up")

        def stored():
            return client.job(ended), client.metric(ended, "loss"), server.text(ended), client.dataset("d")

        before = stored()
        on_sqlite, server.env = (
            server.env,
            server.env | {"RUNYARD_DATABASE_URL": postgres.url, "RUNYARD_REDIS_URL": redis.url},
        )
        assert "already running" in server.manage("movetopostgres").stderr
        server.stop()
        assert "movetopostgres" in server.manage("up").stderr
        moved = server.manage("movetopostgres")
        assert moved.returncode == 0, moved.stderr
        with (
            closing(sqlite3.connect(server.home / "runyard.sqlite3.moved")) as old,
            psycopg.connect(postgres.url) as new,
        ):
            for (table,) in old.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            ).fetchall():
                count = f"SELECT count(*) FROM {table}"
                assert new.execute(count).fetchone() == old.execute(count).fetchone(), table

        server.start()
        assert stored() == before
        (server.results(running) / "go").touch()
        assert server.wait(queued)["state"] == "succeeded"
        assert (server.text(running), server.text(queued)) == ("up\non\n", "words25\n")
        assert server.run("true")["id"] == queued + 1
        assert server.http.get("/api/v1/teams/%00/").status_code == 404
        assert "is in PostgreSQL" in Server(server.home, env=on_sqlite).manage("createtoken").stderr
        assert "another home" in refusal(tmp_path / "in", DATABASE_URL=postgres.url)


def test_a_node_caches_a_dataset_from_s3_on_its_own_disk(tmp_path, minio):
    bucket = minio.bucket({"set/a.txt": b"from the bucket"})
    with Server(tmp_path / "home", "--cpus", "1", env={"RUNYARD_IMPORT_ALLOW": "127.0.0.1"}) as server:
        client = server.client
        access = {"endpoint": minio.endpoint, "username": minio.username, "password": minio.password}
        client.create_connection("store", "s3", f"s3://{bucket}", **access)
        client.wait_for_transfer(client.import_dataset("d", f"s3://{bucket}/set/")["id"])
        env = server.env | {
            "RUNYARD_NODE_TOKEN": server.manage("addnode", "box", "--cluster", "far").stdout.strip()
        }
        command = [
            BIN / "runyard-server",
            "node",
            "--url",
            server.url,
            "--address",
            "127.0.0.1",
            "--home",
            tmp_path / "node",
        ]
        node = Service(command, tmp_path / "node.log", "Ctrl-C", env)
        node.start()
        try:
            assert "can read the server's keys" in client.fleet()[1]["warning"]
            spec = {"command": "cat /input/d/a.txt", "cluster": "far", "datasets": [{"name": "d"}]}
            assert server.text(server.run(**spec)["id"]) == "from the bucket\n"
            (original,) = server.home.glob("datasets/*/a.txt")
            original.unlink()
            assert server.text(server.run(**spec)["id"]) == "from the bucket\n"
            wait_for(lambda: not list(tmp_path.glob("node/replicas/*")))
        finally:
            node.kill()


@contextmanager
def typed(lines, folder, env, ready):
    """Runs them in a shell until the block ends, which begins once they have printed each of `ready`."""
    log = folder / f"{unique('typed')}.log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", "\n".join(["trap wait TERM", *lines, "wait"])],
            cwd=folder,
            env=env,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        wait_for(lambda: all(text in log.read_text() for text in ready) or shell.poll() is not None)
        assert shell.poll() is None, log.read_text()
        yield
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGTERM)
            shell.wait(60)
    assert "Traceback" not in log.read_text(), log.read_text()


def test_the_manuals_commands_start_a_server_and_join_a_node(tmp_path, postgres, redis):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    places = {
        r"(?<==)/(?=srv/|var/)": f"{tmp_path}/",
        r"postgresql://\S+": postgres.url,
        r"redis://\S+": redis.url,
        "--port 8000": f"--port {port}",
        r"https://runyard\.example\.com": url,
    }
    env = Server(tmp_path / "unused").env | {
        "HOME": str(tmp_path / "user"),
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }
    (tmp_path / "user").mkdir()
    started = ["Runyard is at", "scheduler is running", "worker is running"]
    with (
        typed(elsewhere.lines(elsewhere.FOR_A_TEAM, places), tmp_path, env, started),
        Client(url, (tmp_path / "var/lib/runyard/keys/admin.token").read_text().strip()) as client,
    ):
        (tmp_path / "token").write_text(client.add_node("gpu-box-1")["token"])
        with typed(elsewhere.lines(elsewhere.JOIN_A_NODE, places), tmp_path, env, ["Ctrl-C"]):
            job = client.wait(
                client.submit({"name": "first", "command": "echo $((6 * 7))"})["id"], timeout=100
            )
            assert (job["state"], "".join(client.logs(job["id"]))) == ("succeeded", "42\n")
