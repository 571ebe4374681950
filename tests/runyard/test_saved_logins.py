import json
import stat

import pytest

from runyard.client import credentials, saved_logins
from runyard.client.saved_logins import Logins, Saved
from runyard.errors import RunyardError

LOCAL, SAVED, OTHER = (f"http://127.0.0.1:{port}" for port in (1, 2, 3))


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNYARD_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("RUNYARD_HOME", str(tmp_path))
    (tmp_path / "server.url").write_text(LOCAL)
    (tmp_path / "admin.token").write_text("local")


def log_in():
    saved_logins.write(Logins(SAVED, {SAVED: Saved("saved", "vision")}))


def test_the_environment_wins_over_a_login_and_a_login_over_the_local_server(monkeypatch):
    assert credentials.find(None, None, None) == (LOCAL, "local", None)
    log_in()
    assert credentials.find(None, None, None) == (SAVED, "saved", "vision")
    for name, value in {"URL": OTHER, "TOKEN": "given", "TEAM": "speech"}.items():
        monkeypatch.setenv(f"RUNYARD_{name}", value)
    assert credentials.find(None, None, None) == (OTHER, "given", "speech")


@pytest.mark.parametrize("url", [OTHER, f"{SAVED}0", f"{SAVED}/below", SAVED.replace("http", "https")])
def test_a_saved_token_and_team_belong_to_one_server(url):
    log_in()
    with pytest.raises(RunyardError, match="runyard login"):
        credentials.find(url, None, None)
    assert credentials.find(url, "given", None) == (url, "given", None)
    assert credentials.find(f"{SAVED}/", None, None)[1] == "saved"


def test_the_file_is_versioned_and_private_even_if_an_older_one_was_not():
    log_in()
    path = saved_logins.location()
    path.chmod(0o644)
    log_in()
    assert (stat.S_IMODE(path.stat().st_mode), list(path.parent.iterdir())) == (0o600, [path])
    servers = {SAVED: {"token": "saved", "team": "vision"}}
    assert json.loads(path.read_text()) == {"format": 1, "current": SAVED, "servers": servers}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_survives_an_editor(encoding):
    log_in()
    path = saved_logins.location()
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert credentials.find(None, None, None)[1] == "saved"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('{"format": 2}', "Upgrade Runyard"),
        ("", "is damaged"),
        ("[]", "is damaged"),
        ('{"format": 1, "servers": {"a": {"token": 1}}}', "is damaged"),
    ],
)
def test_a_file_that_cannot_be_understood_is_named(text, advice):
    log_in()
    saved_logins.location().write_text(text)
    with pytest.raises(RunyardError, match=f"credentials.json.*{advice}"):
        credentials.find(None, None, None)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"HOME": "/h"}, "/h/.config/runyard/credentials.json"),
        ({"HOME": "/h", "XDG_CONFIG_HOME": "/x"}, "/x/runyard/credentials.json"),
        ({"HOME": "/h", "XDG_CONFIG_HOME": "relative"}, "/h/.config/runyard/credentials.json"),
        ({}, "None"),
    ],
)
def test_the_file_is_in_the_users_config_folder(monkeypatch, environment, expected):
    for name in ("RUNYARD_CONFIG_DIR", "XDG_CONFIG_HOME", "APPDATA", "HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert str(saved_logins.location()) == expected
