import json
import os
import pty
import subprocess

import pytest
from typer.testing import CliRunner

from runyard import Client
from runyard.cli.main import app
from runyard.client import saved_logins
from runyard.errors import Conflict, RunyardError
from tests.support.people import PASSWORD, newcomer, unique
from tests.support.server import BIN


@pytest.fixture
def runyard(tmp_path, monkeypatch):
    """The CLI in this process, on a machine where no server has run."""
    monkeypatch.setenv("RUNYARD_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("RUNYARD_HOME", str(tmp_path))

    def runyard(*arguments, stdin=None):
        done = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return runyard


@pytest.fixture
def team(server):
    return server.client.create_team(unique("team"))["name"]


@pytest.fixture
def as_admin(runyard, server):
    runyard("login", server.url, stdin=f"{server.token}\r\n")


def test_a_newcomer_joins_changes_their_password_and_logs_out_and_in(runyard, server, team):
    name = unique("user")
    runyard("team", "join", server.client.invite(team=team)["url"], "--new-user", name, stdin=PASSWORD)
    assert f"{team} (member)" in runyard("whoami")
    runyard("password", stdin=f"{PASSWORD}\n{PASSWORD} too\n")
    with Client() as before:
        runyard("logout")
        with pytest.raises(RunyardError, match="revoked"):
            before.me()
    with pytest.raises(RunyardError, match="is wrong"):
        runyard("login", server.url, "-u", name, stdin=PASSWORD)
    assert saved_logins.read() == saved_logins.Logins()
    runyard("login", server.url, "-u", name, stdin=f"{PASSWORD} too\n")
    assert runyard("whoami", "--json")["username"] == name


@pytest.mark.full
def test_at_a_terminal_a_pasted_token_is_not_echoed(runyard, server):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    login = subprocess.Popen([BIN / "runyard", "login", server.url], **streams)
    os.close(theirs)
    screen = ""
    with open(ours, "r+b", buffering=0) as terminal:  # closing it also ends a command that still waits
        for prompt, answer in [("paste a token)", "\n"), ("Token:", f"{server.token}\n")]:
            while prompt not in screen:
                screen += terminal.read(1000).decode()
            terminal.write(answer.encode())
        login.wait(60)
        screen += terminal.read(1000).decode()
    assert (login.returncode, server.token in screen) == (0, False)
    assert saved_logins.read().servers[server.url].token == server.token


@pytest.mark.parametrize("pasted", ["ry_made-up", "café", ""])
def test_a_bad_token_leaves_the_login_as_it_was(runyard, as_admin, server, pasted):
    with pytest.raises(RunyardError, match="token"):
        runyard("login", "--with-token", stdin=pasted)
    assert saved_logins.read().servers[server.url].token == server.token


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_token_file_is_read_however_it_was_saved(runyard, server, encoding):
    assert "as admin" in runyard("login", server.url, stdin=f"\r\n{server.token} \r\n\r\n".encode(encoding))


def test_logout_can_spare_the_token_and_copes_with_a_dead_one(runyard, server):
    token = server.client.create_token(unique("spare"))
    runyard("login", server.url, stdin=token["token"])
    runyard("logout", "--keep-token")
    runyard("login", server.url, stdin=token["token"])
    server.client.revoke_token(token["id"])
    runyard("logout")
    with pytest.raises(RunyardError, match="No login is saved"):
        runyard("logout")


def test_switching_decides_where_work_goes(runyard, as_admin, team):
    def team_of_new_job():
        return runyard("job", "run", "--name", "a", "--command", "true", "--json")["team"]

    runyard("team", "switch", team)
    with pytest.raises(RunyardError, match='Did you mean "default"'):
        runyard("team", "switch", "defalt")
    assert (team_of_new_job(), f"{team} *" in runyard("team", "list")) == (team, True)
    runyard("team", "switch", "--clear")
    assert team_of_new_job() == "default"


def test_an_admin_manages_a_team(runyard, as_admin, server):
    team = runyard("team", "create", unique("team"), "--json")["name"]
    runyard("team", "switch", team)
    link = runyard("team", "invite", "--role", "viewer", "--max-uses", 2)
    with newcomer(server, "default") as person:
        name = person.me()["username"]
        assert person.join_team(link.replace("127.0.0.1", "another-name.invalid"))["role"] == "viewer"
    assert "1 of 2" in runyard("team", "invitations")
    runyard("team", "revoke-invitation", runyard("team", "invitations", "--json")[0]["id"])
    assert runyard("team", "invitations", "--json") == []
    with pytest.raises(Conflict, match="last admin"):
        runyard("team", "leave", team)
    runyard("team", "remove", name)
    runyard("team", "add", name)
    runyard("team", "set-role", name, "admin")
    runyard("team", "leave", team)
    assert runyard("whoami", "--json")["default_team"] is None
    assert runyard("team", "members", "--team", team).split()[3:] == [name, "admin", team]
    entries = runyard("audit", "--team", team, "--action", "member", "--since", "2020-01-01", "--json")
    assert [entry["action"][7:] for entry in entries] == ["leave", "set_role", "add", "remove", "join"]
    assert len(runyard("audit", "--limit", 2).splitlines()) == 3
    runyard("team", "delete", team)
    assert team not in runyard("team", "list")


@pytest.mark.parametrize("name", ["..", "", "../.."])
def test_a_name_cannot_lead_to_another_route(server, team, name):
    with pytest.raises(RunyardError, match="is not a name"):
        server.client.remove_member(name, team=team)


def test_tokens_are_made_listed_and_revoked(runyard, as_admin, server):
    name = unique("token")
    secret = runyard("token", "create", name, "--expires-in", "1h")
    twin = runyard("token", "create", name, "--json")
    with pytest.raises(RunyardError, match="Give the ID"):
        runyard("token", "revoke", name)
    runyard("token", "revoke", twin["id"])
    with Client(server.url, secret) as client:
        assert client.me()["token"]["name"] == name
    assert name in runyard("token", "list")
    runyard("token", "revoke", name)
    assert name not in runyard("token", "list")


def test_a_developers_login_does_not_reach_the_tests_servers(server, tmp_path):
    file = tmp_path / "runyard" / "credentials.json"
    file.parent.mkdir()
    file.write_text("damaged")
    assert server.url in server.cli("whoami", env={"XDG_CONFIG_HOME": str(tmp_path)}).stdout
