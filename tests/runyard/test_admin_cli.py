"""The admin commands, run in this process against a real server."""

import json

import pytest
from typer.testing import CliRunner

from runyard.cli.main import app


@pytest.fixture
def run(server, monkeypatch):
    monkeypatch.setenv("RUNYARD_URL", server.url)
    monkeypatch.setenv("RUNYARD_TOKEN", server.token)

    def run(line, code=0):
        done = CliRunner().invoke(app, line.split())
        assert done.exit_code == code, (done.output, done.exception)
        return str(done.exception) if code == 1 else done.output

    return run


def row(table, name):
    return next(" ".join(line.split()) for line in table.splitlines() if line.startswith(name))


def test_users(server, run):
    assert f"\n{server.url}/sign-in/" in run("admin user create cli-user --team default --role viewer")
    assert run("admin user link cli-user").startswith(f"{server.url}/sign-in/")
    for verb, status in [
        *[("promote", "server admin"), ("demote", "active")],
        *[("deactivate", "deactivated"), ("reactivate", "active")],
    ]:
        run(f"admin user {verb} cli-user")
        assert row(run("admin user list"), "cli-user") == f"cli-user {status} default (viewer) never"
    assert 'Did you mean "cli-user"?' in run("admin user link cli-usr", code=1)


def test_instance_types(run):
    assert "3 CPUs, 1.0 GiB" in run("admin instance create cli.3 --cpus 3 --memory 1GiB")
    assert "the largest has 4 CPUs" in run("admin instance update cli.3 --cpus 5", code=1)
    run("admin instance update cli.3 --memory 512MiB")
    run("admin instance withdraw cli.3")
    assert "cli.3" not in run("instance list")
    assert row(run("instance list --all"), "cli.3") == "cli.3 local - 3 512 MiB - withdrawn"
    run("admin instance offer cli.3")
    assert row(run("instance list"), "cli.3").endswith("1 of 1")
    run("admin instance delete cli.3")
    assert "cli.3" not in run("instance list --all --json")
    assert " 0 of 4 " in row(run("cluster list"), "local")


def test_storage_usage_and_retention(server, run):
    def results():
        teams = json.loads(run("admin storage --measure --json"))["teams"]
        return next(team["bytes_by_kind"]["results"] for team in teams if team["team"] == "default")

    before, jobs = results(), server.client.usage()["total"]["jobs"]
    server.run("head -c 1048576 /dev/urandom > big")
    assert results() - before == 1 << 20
    assert "Free now" in run("admin storage")

    total = json.loads(run("admin usage --by team --json"))["total"]
    assert (total["jobs"], total["cpu_hours"] > 0) == (jobs + 1, True)
    assert row(run("admin usage"), "(total)").endswith(f" {jobs + 1}")
    assert run("admin usage --by user --csv").startswith("\ufeffsince,until,user,gpu_hours,cpu_hours,jobs")

    assert run("admin retention preview 30") == "No results would be deleted now.\n"
    run("admin retention set 30 --team default")
    assert row(run("admin teams"), "default ").endswith("for 30 days")
    run("admin retention set default --team default")
    assert row(run("admin retention list"), "default ") == "default for ever (inherited)"
    run("admin retention set soon", code=2)
