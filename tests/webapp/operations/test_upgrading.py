"""A start copies the database before it changes it, and refuses one from a newer release."""

import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder

from runyard.errors import RunyardError
from tests.support.server import Server
from webapp.server import upgrading


@pytest.mark.parametrize(
    ("app", "name", "cause"),
    [
        ("runyard", "1000.0", "last used by Runyard 1000.0"),
        ("runs", "9999_later", "has runs.9999_later, a change from a newer release"),
        ("a_later_app", "0001_initial", "has a_later_app.0001_initial"),
    ],
)
def test_a_database_of_a_newer_release_is_refused(db, app, name, cause):
    MigrationRecorder(connection).record_applied(app, name)
    with pytest.raises(RunyardError, match=cause):
        upgrading.backlog()


def test_older_releases_and_the_tables_of_single_sign_on_are_no_obstacle(db):
    for app, name in [("runyard", "0.0.9"), ("runyard", "0.0.10"), ("socialaccount", "0001_initial")]:
        MigrationRecorder(connection).record_applied(app, name)
    assert (upgrading.backlog().migrations, upgrading.backlog().is_new_release) == (0, True)


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


@pytest.mark.full
def test_the_database_is_copied_before_it_is_migrated_or_else_not_migrated(tmp_path):
    with Server(tmp_path / "home") as server:
        database, copies = server.home / "runyard.sqlite3", server.home / "before-upgrades"
        job = server.run("echo words")["id"]
        server.client.create_secret("key", "a value")
        server.stop()
        assert server.manage("migrate", "diagnosis", "zero").returncode == 0
        assert not copies.exists(), "a new database needs none"
        former = dump(database)

        copies.touch()
        assert "could not be backed up first" in server.manage("up", "--port", "0").stderr
        assert dump(database) == former
        copies.unlink()

        copies.mkdir()
        for age in range(upgrading.KEPT_COPIES):
            (copies / f"before-0.0.{age}").mkdir()
        server.start()
        newest = max(copies.iterdir(), key=lambda path: path.stat().st_mtime)
        assert str(newest) in server.output() and dump(newest / database.name) == former != dump(database)
        assert (newest / "encryption.keys").read_text() == (server.home / "encryption.keys").read_text()
        assert len(list(copies.iterdir())) == upgrading.KEPT_COPIES
        assert server.text(job) == "words\n"
        server.stop()
        server.start()
        assert "Upgrading" not in server.output()


def test_a_start_after_a_failed_upgrade_names_the_copy_from_before_it(
    settings, tmp_path, monkeypatch, capsys
):
    def start(applied, release="0.0.1"):
        monkeypatch.setattr(upgrading, "backlog", lambda: upgrading.Backlog(applied, 1, release))
        with pytest.raises(OperationalError):
            upgrading.migrate()
        return Path(capsys.readouterr().out.split()[-1])

    settings.RUNYARD_HOME, settings.RUNYARD_DATABASE_URL = tmp_path, ""
    monkeypatch.setattr(upgrading, "call_command", Mock(side_effect=OperationalError))
    first = start(50)
    assert (first / "runyard.sqlite3").exists()
    assert [start(51), start(52)] == [first, first] and list(first.parent.iterdir()) == [first]
    assert start(52, release="0.0.2") != first, "it went back, and on by way of another release"
