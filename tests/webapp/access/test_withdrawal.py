"""What is open closes when its user loses the right to it."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from runyard import Client
from runyard.errors import RunyardError
from tests.support.people import secret_of, unique
from tests.support.ports import WEB_APP, App, visitor

ALL = {"job socket", "list socket", "exec", "port socket", "port stream", "followed log"}
CLOSED_BY = {
    "token": ALL,
    "deactivation": ALL,
    "membership": ALL - {"list socket"},  # which says only that something has changed
    "role": {"exec", "port socket", "port stream"},  # a viewer may watch, but not enter
}


def member(server):
    """Without a password, whose hashing would take most of this test's time."""
    user = server.client.create_user(unique("user"), team="default")
    with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
        browser.get(f"/sign-in/{secret_of(user['sign_in_link'])}/")
        csrf = next(value for name, value in browser.cookies.items() if "csrf" in name)
        token = browser.post("/api/v1/tokens/", json={"name": "t"}, headers={"X-CSRFToken": csrf}).json()
    return SimpleNamespace(name=user["username"], token=token["token"], token_id=token["id"])


def open_everything(server, app, user, stack):
    headers = {"Authorization": f"Bearer {user.token}"}
    user.client = stack.enter_context(Client(server.url, user.token))
    lines = {
        name: stack.enter_context(server.socket(f"/ws/jobs/{path}", headers, max_queue=None))
        for name, path in [("job socket", f"{app.id}/"), ("list socket", ""), ("exec", f"{app.id}/exec/")]
    }
    lines["exec"].send(json.dumps({"type": "start", "command": ["cat"]}))
    lines["port socket"] = stack.enter_context(app.socket(headers))
    lines["port socket"].send("{}")
    first_words = [json.loads(line.recv(60)).get("type") for line in lines.values()]
    assert first_words == ["state", "changed", "started", None]
    http = stack.enter_context(visitor(app.url, user.token))
    lines["port stream"] = stack.enter_context(http.stream("GET", "/events"))
    lines["followed log"] = user.client.logs(app.id, follow=True)
    assert (lines["port stream"].status_code, "tick" in next(lines["followed log"])) == (200, True)
    return lines


def expect_closed(name, line):
    if name == "exec":
        assert "may no longer run commands" in json.loads(line.recv(60))["message"]
    elif name == "port stream":
        with pytest.raises(httpx.RemoteProtocolError):
            line.read()
    elif name == "followed log":
        with pytest.raises(RunyardError, match=r"revoked|There is no job"):
            next(line)
    else:
        with pytest.raises(ConnectionClosed, match=None if name == "port socket" else "4404"):
            for _ in range(1000):
                line.recv(60)


@pytest.mark.full
def test_each_loss_closes_what_it_should_and_nothing_else(server):
    command = f"while echo tick; do sleep 0.1; done & {WEB_APP} PORT"
    app, users = App(server, command=command, access="team"), {loss: member(server) for loss in CLOSED_BY}
    app.wait()
    server.wait_for_text(app.id, "tick")
    with ExitStack() as stack:
        opened = {loss: open_everything(server, app, user, stack) for loss, user in users.items()}
        users["token"].client.revoke_token(users["token"].token_id)
        server.client.update_user(users["deactivation"].name, active=False)
        server.client.remove_member(users["membership"].name, team="default")
        server.client.set_role(users["role"].name, "viewer", team="default")
        for loss, closed in CLOSED_BY.items():
            for name in sorted(closed):
                expect_closed(name, opened[loss][name])

        # What stays open still hears of the job's end.
        assert server.state(app.id) == "running"
        server.client.kill(app.id)
        assert json.loads(list(opened["role"]["job socket"])[-1])["job"]["state"] == "killed"
        assert "tick" in "".join(opened["role"]["followed log"])
        for loss in ("membership", "role"):
            assert json.loads(opened[loss]["list socket"].recv(60)) == {"type": "changed"}
            assert opened[loss]["list socket"].ping().wait(60)
