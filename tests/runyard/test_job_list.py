from types import SimpleNamespace

from typer.testing import CliRunner

from runyard.cli import job
from runyard.cli.main import app
from tests.support.clusters import add_cluster


def test_the_cluster_is_shown_once_jobs_are_on_more_than_one(site, client, monkeypatch):
    client.force_login(site.owner)
    from_the_api = SimpleNamespace(jobs=lambda **_: client.get("/api/v1/jobs/").json()["results"])
    monkeypatch.setattr(job, "connect", lambda: from_the_api)

    def fourth_column():
        return [line.split()[3] for line in CliRunner().invoke(app, ["job", "list"]).stdout.splitlines()]

    add_cluster("far", "a100.80g", 1)
    site.submit(cluster="local")
    assert fourth_column() == ["INSTANCE", "cpu.1"]
    site.submit(cluster="far")
    assert fourth_column() == ["CLUSTER", "far", "local"]
