"""A home from before teams and storage opens whole."""

import sqlite3
from contextlib import closing

import pytest

from runyard.errors import Conflict
from tests.support.server import Server
from tests.support.trees import read_tree, write_tree

FIRST_MIGRATIONS = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

first = [(app, "0001_initial") for app in ("runs", "storage", "accounts")]
later_apps = [(app, None) for app in ("transfers", "usage", "registry", "secrets")]
for target in later_apps + first:
    MigrationExecutor(connection).migrate([target])
"""
FIRST_PINS = """
UPDATE runs_job SET resolved = json_remove(
    resolved, '$.inputs', '$.secrets', '$.connections', '$.datasets[0].lease', '$.workspaces[0].lease'
)
"""
LOGGING = "from runyard.track import log; [log(dict(loss=n), n % 9000) for n in range(17000)]"
MOUNTS = {"datasets": [{"name": "d"}], "workspaces": [{"name": "w"}]}


@pytest.mark.full
def test_the_first_homes_data_and_jobs_carry_over(tmp_path):
    source = write_tree(tmp_path / "in", {"a": b"words"})
    with Server(tmp_path / "home", "--cpus", "1") as server:
        client = server.client
        client.push_dataset("d", source)
        client.create_workspace("w")
        client.upload_to_workspace("w", source)
        ended = server.run(f'python -c "{LOGGING}" --lr 3; sleep 1.5', labels=["old"], **MOUNTS)["id"]
        curves = (
            [client.metric(ended, "loss", superseded=old) for old in (False, True)],
            client.telemetry(ended),
        )
        running = server.submit("echo up; sleep 600")
        queued = server.submit("cat $RUNYARD_DATASET_D/a $RUNYARD_WORKSPACE_W/a", **MOUNTS)
        server.wait_for_text(running, "up")
        server.stop()
        rolled_back = server.manage("shell", "-c", FIRST_MIGRATIONS)
        assert rolled_back.returncode == 0, rolled_back.stderr
        with closing(sqlite3.connect(server.home / "runyard.sqlite3")) as database, database:
            assert not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'storage_lease'").fetchall()
            database.execute(FIRST_PINS)
        server.start()

        assert curves == (
            [client.metric(ended, "loss", superseded=old) for old in (False, True)],
            client.telemetry(ended),
        )
        old = client.job(ended)
        assert old["started_at"] and old["replicas"][0]["started_at"] == old["started_at"]
        assert [job["sort_value"] for job in client.jobs(label="old", sort="param:lr")] == ["3"]
        assert client.compare([ended])["metrics"][0]["scores"][0]["last"] == 16999
        for used_by in (client.dataset_jobs("d"), client.workspace_jobs("w")):
            assert [job["id"] for job in used_by] == [queued, ended]
        for delete, name in ((client.delete_dataset, "d"), (client.delete_workspace, "w")):
            with pytest.raises(Conflict, match=f"by job {queued}"):
                delete(name)
        client.kill(running)
        assert server.wait(queued)["state"] == "succeeded"
        assert "wordswords" in server.text(queued)
        assert client.push_dataset("d", source)["version"] == 2
        client.download_dataset("d:1", tmp_path / "out")
        assert read_tree(tmp_path / "out") == {"a": b"words"}
        client.delete_dataset("d:1")
