import os

import pytest
from django.core.exceptions import PermissionDenied

from jobs import home
from jobs.secrets import actions, connections, keys, rotation, vault
from jobs.secrets.models import Connection, Secret
from runyard.errors import Conflict

VALUES = ["first-value", "second-value", "third-value"]


@pytest.fixture
def key_file(site):
    actions.create(site.owner, "a", VALUES[0])
    actions.create(site.owner, "b", VALUES[1], team="default")
    connections.create(site.owner, "c", "git", "https://a.example", password=VALUES[2])
    connections.create(site.owner, "public", "s3", "s3://open", endpoint="https://a.example")
    return home.current().encryption_keys


def values():
    secrets = [vault.reveal(secret) for secret in Secret.objects.all()]
    return [*secrets, connections.access(Connection.objects.get(name="c")).password]


def stored():
    return [*Secret.objects.values(), *Connection.objects.values()]


def test_rotation_keeps_every_value_and_the_old_key_opens_none(site, key_file):
    old, read_earlier = keys.read(), Secret.objects.first()
    with pytest.raises(PermissionDenied):
        rotation.rotate(site.lead)
    assert rotation.rotate(site.admin).encrypted == 3
    assert values() == VALUES and vault.reveal(read_earlier) == VALUES[0]
    assert len(keys.read()) == 1 and key_file.stat().st_mode & 0o777 == 0o600
    assert {vault.decrypt(row, old) for model in vault.MODELS for row in model.objects.all()} == {None}
    assert "-value" not in str(stored())


class Crash(BaseException):
    pass


@pytest.mark.parametrize("step", range(7))
def test_a_crash_at_any_step_loses_nothing(site, key_file, monkeypatch, step):
    """The steps are the two flushes of each write of the key file, and the three values."""
    steps = iter(range(7))

    def crashing(real):
        def call(*arguments):
            if next(steps) == step:
                raise Crash
            return real(*arguments)

        return call

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(os, "fsync", crashing(os.fsync))
        patch.setattr(vault, "encrypt", crashing(vault.encrypt))
        rotation.rotate(None)
    assert values() == VALUES
    actions.replace(site.owner, Secret.objects.first(), VALUES[0])
    rotation.rotate(None)
    assert values() == VALUES and len(keys.read()) == 1


FAULTS = {"is missing": None, "is not the one": keys.generate().encode(), "is damaged": b"\xff\0half"}


def spoil(key_file, content):
    key_file.unlink()
    if content:
        key_file.write_bytes(content)


@pytest.mark.parametrize("problem", FAULTS)
def test_without_the_right_key_nothing_changes_and_restoring_it_mends_all(site, key_file, problem):
    backup, before = key_file.read_text(), stored()
    spoil(key_file, FAULTS[problem])
    for attempt in (
        values,
        lambda: actions.create(site.owner, "new", "x"),
        lambda: actions.replace(site.owner, Secret.objects.first(), "x"),
        lambda: rotation.rotate(None),
    ):
        with pytest.raises(Conflict, match=rf"encryption\.keys in the server's home {problem}"):
            attempt()
    assert stored() == before
    assert (key_file.read_bytes() if key_file.exists() else None) == FAULTS[problem]
    key_file.write_text(backup, encoding="utf-8-sig", newline="\r\n")
    assert values() == VALUES


@pytest.mark.parametrize("problem", FAULTS)
def test_giving_up_a_lost_key_lets_work_go_on_and_still_destroys_nothing(site, key_file, problem):
    backup = key_file.read_text()
    spoil(key_file, FAULTS[problem])
    assert rotation.rotate(None, lost=True).unreadable == 3
    set_aside = [path.read_bytes() for path in key_file.parent.glob("*.set-aside-*")]
    assert set_aside == ([FAULTS[problem]] if FAULTS[problem] else [])
    actions.replace(site.owner, Secret.objects.get(name="a"), "entered-again")
    with pytest.raises(Conflict, match='"b" was encrypted with a key that is lost'):
        values()
    key_file.write_text(key_file.read_text() + backup)
    assert rotation.rotate(None).unreadable == 0
    assert values() == ["entered-again", *VALUES[1:]]


def test_a_damaged_value_stops_a_rotation_by_name(key_file):
    Secret.objects.filter(name="b").update(ciphertext="gAAAAé")
    before = key_file.read_text()
    with pytest.raises(Conflict, match='secret "b" of owner is damaged'):
        rotation.rotate(None)
    assert key_file.read_text() == before
