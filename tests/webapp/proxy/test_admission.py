import json
from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.people import newcomer, unique
from tests.support.ports import WEB_APP, App, post_form, sign_in, visitor
from tests.support.waiting import wait_for


def person(server, team, role="member"):
    client = newcomer(server, team, role)
    return SimpleNamespace(
        client=client, token=client.create_token("ports")["token"], name=client.me()["username"]
    )


@pytest.fixture(scope="module")
def team(shared_server):
    name, other = (shared_server.client.create_team(unique("team"))["name"] for _ in range(2))
    people = {role: person(shared_server, name) for role in ("owner", "teammate")}
    people |= {"viewer": person(shared_server, name, "viewer"), "outsider": person(shared_server, other)}
    yield SimpleNamespace(name=name, **people)
    shared_server.end_all_jobs()


@pytest.fixture(scope="module")
def apps(shared_server, team):
    started = {access: App(shared_server, team.owner.client, access=access) for access in ("owner", "team")}
    return {access: app.wait() for access, app in started.items()}


@pytest.fixture(scope="module")
def app(apps):
    return apps["owner"]


@pytest.fixture(scope="module")
def session(app, team):
    with visitor() as http:
        sign_in(http, app.server.url, team.owner.name)
        return http.cookies


@pytest.fixture
def browser(app, session):
    """Signed in to the dashboard, and not yet at any port."""
    with visitor(app.url, cookies=session) as http:
        yield http


def ticket_url(browser, url="/"):
    while "ticket=" not in url:
        url = browser.get(url).headers["location"]
    return url


def cookie_header(browser, app):
    return {"Cookie": browser.build_request("GET", app.url).headers["cookie"]}


def socket_status(app, headers):
    try:
        with app.socket(headers):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


@pytest.mark.parametrize(
    ("access", "expected"), [("owner", [200, 403, 403, 404, 403]), ("team", [200, 200, 403, 404, 200])]
)
def test_a_port_opens_for_whom_access_allows(apps, team, access, expected):
    app = apps[access]
    tokens = [one.token for one in (team.owner, team.teammate, team.viewer, team.outsider)] + [
        app.server.token
    ]
    assert [visitor(token=token).get(app.url).status_code for token in tokens] == expected
    sockets = [socket_status(app, {"Authorization": f"Bearer {token}"}) for token in tokens]
    assert sockets == [101 if status == 200 else status for status in expected]


def test_without_valid_credentials_nothing_reaches_the_job(app, team):
    with visitor(app.url, team.owner.token) as owner:
        before = owner.get("/counts").json()["requests"]
        assert [visitor(token=token).get(app.url).status_code for token in ("ry_x", "x", None)] == [
            401,
            401,
            302,
        ]
        assert (visitor().post(app.url).status_code, socket_status(app, {})) == (401, 401)
        assert owner.get("/counts").json()["requests"] == before


def test_an_outsider_cannot_tell_a_job_from_none(app, team):
    urls = [app.url, app.url.replace(f"-{app.id}.", "-99999."), app.url.replace(f"//{app.port}-", "//1-")]
    for token, status in [(team.outsider.token, 404), (None, 302)]:
        answers = [visitor(token=token).get(url) for url in urls]
        assert {(answer.status_code, answer.text) for answer in answers} == {(status, answers[0].text)}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_deep_link_opens_under_either_name_of_the_dashboard(app, team, host):
    with visitor(app.url) as http:
        sign_in(http, f"http://{host}:{app.server.port}", team.owner.name)
        assert http.get("/a%2Fb/c?d=%26&e=+", follow_redirects=True).json()["target"] == "/a%2Fb/c?d=%26&e=+"


def test_a_stranger_is_led_to_sign_in(app):
    answer = visitor().get(app.url, follow_redirects=True)
    assert str(answer.url).startswith(f"{app.server.url}/sign-in/?next=/jobs/{app.id}/ports/{app.port}/")


def test_a_ticket_works_once_for_its_origin_in_the_browser_that_asked(apps, app, browser):
    url, other = ticket_url(browser), apps["team"]
    stranger = visitor()
    stranger.get(app.url)
    assert stranger.get(url).status_code == 403
    assert (
        visitor().get(url.replace(app.url, other.url), headers=cookie_header(browser, app)).status_code == 403
    )
    assert [browser.get(url).status_code for _ in range(2)] == [302, 403]
    assert browser.post("/").status_code == 200
    assert visitor().post(other.url, headers=cookie_header(browser, app)).status_code == 401


@pytest.mark.parametrize(
    "host", ["example.com", "{port}-{id}.example.com", "1-{id}.localhost", "{port}-0.localhost"]
)
def test_a_ticket_is_sent_to_no_other_host(app, browser, host):
    query = {"host": host.format(port=app.port, id=app.id), "browser": "0" * 64}
    assert browser.get(f"{app.server.url}/jobs/{app.id}/ports/{app.port}/", params=query).status_code == 400


@pytest.mark.parametrize("target", ["//example.com", "@example.com", "https://example.com", "/\r\nX: é"])
def test_entering_leads_to_no_other_host(app, browser, target):
    start = str(httpx.URL("/.runyard/start", params={"next": target, "dashboard": "http://example.com"}))
    assert browser.get(start).headers["location"].startswith("http://localhost:")
    assert browser.get(ticket_url(browser, start)).headers["location"].startswith(app.url)


def test_the_job_gets_its_own_credentials_and_none_of_ours(app, team, browser, session):
    url = ticket_url(browser)
    browser.get(url)
    ours = "; ".join(f"{one.name}={one.value}" for one in browser.cookies.jar)
    for referer, authorization in [(url, "token abc"), (f"{app.server.url}/sign-in/secret/", "Bearer abc")]:
        sent = {"Cookie": f"a=1; {ours}; b=2", "Authorization": authorization, "Referer": referer}
        seen = dict(browser.get("/", headers=sent | {"Accept": "text/html"}).json()["headers"])
        assert (seen["cookie"], seen["authorization"], seen.get("referer")) == (
            "a=1; b=2",
            authorization,
            None,
        )
    assert team.owner.token not in visitor(token=team.owner.token).get(app.url).text
    both = visitor().get(app.url, headers={"X-Runyard-Token": team.owner.token, "Authorization": "token abc"})
    assert "token abc" in both.text and team.owner.token not in both.text
    assert json.loads(both.text)["method"] == "GET"


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("POST", {"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Dest": "document", "Origin": "null"}, 200),
        ("POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, 403),
        *(
            ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": one}, 403)
            for one in ("empty", "iframe")
        ),
        ("POST", {"Origin": "null"}, 403),
        ("GET", {"Origin": "http://1-1.localhost"}, 403),
        ("GET", {"Referer": "http://1-1.localhost/"}, 403),
    ],
)
def test_other_pages_can_lead_here_but_not_use_the_cookie(browser, method, headers, status):
    browser.get("/", follow_redirects=True)
    assert browser.request(method, "/", headers=headers).status_code == status


def test_a_websocket_with_the_cookie_opens_only_from_its_own_origin(apps, app, browser):
    browser.get("/", follow_redirects=True)
    origins = [app.origin, apps["team"].origin, app.server.url, "null"]
    assert [socket_status(app, cookie_header(browser, app) | {"Origin": one}) for one in origins] == [
        101,
        *[403] * 3,
    ]


@pytest.mark.parametrize("how", ["sign out", "revoke", "remove", "end"])
def test_access_that_is_withdrawn_ends_open_connections(shared_server, apps, team, how):
    app, user = apps["team"], person(shared_server, team.name)
    if how == "end":
        app = App(shared_server, user.client).wait()
    token = user.client.create_token("brief")
    with visitor(app.url, None if how == "sign out" else token["token"]) as http:
        headers = {"Authorization": f"Bearer {token['token']}"}
        if how == "sign out":
            sign_in(http, shared_server.url, user.name)
            http.get("/", follow_redirects=True)
            headers = cookie_header(http, app)
        with app.socket(headers) as line, http.stream("GET", "/events") as events:
            line.send("a")
            assert (line.recv(60), events.status_code) == ("a", 200)
            {
                "sign out": lambda: post_form(http, f"{shared_server.url}/sign-out/"),
                "revoke": lambda: user.client.revoke_token(token["id"]),
                "remove": lambda: shared_server.client.remove_member(user.name, team=team.name),
                "end": lambda: shared_server.wait(user.client.kill(app.id)["id"]),
            }[how]()
            assert http.post("/").status_code == {"remove": 404, "end": 410}.get(how, 401)
            with pytest.raises(ConnectionClosed):
                line.recv(60)
            with pytest.raises(httpx.RemoteProtocolError):
                events.read()


def test_a_port_says_what_it_waits_for(shared_server, apps):
    blocker = shared_server.submit("sleep 600", instance="cpu.2")
    app = App(shared_server, command=f"until [ -e go ]; do sleep 0.1; done; {WEB_APP} PORT")
    with visitor(app.url, shared_server.token) as http:
        queued = http.get("/")
        assert (queued.status_code, queued.headers["retry-after"]) == (503, "1")
        assert "still queued" in queued.json()["detail"]
        shared_server.client.kill(blocker)
        wait_for(lambda: shared_server.state(app.id) == "running")
        assert f"Nothing listens on port {app.port}" in http.get("/", headers={"Accept": "text/html"}).text
        assert shared_server.client.job(app.id)["ports"][0]["answering"] is False
        (shared_server.results(app.id) / "go").touch()
        app.wait()
        assert http.get("/").status_code == 200
    assert f"{app.url}  (answering)" in shared_server.cli("job", "info", app.id).stdout
    shared_server.client.kill(app.id)
