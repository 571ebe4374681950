import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.server import strict_json
from tests.support.waiting import wait_for

COUNTER = """python -c "
import time
from runyard import track
for n in range(5000):
    print(n)
    track.log({'n': n}, step=n)
    if n % 100 == 0: time.sleep(0.05)
"
"""


def lines(messages):
    return "".join(block["text"] for message in messages for block in message.get("settled", [])).split()


def steps(messages):
    return [step for message in messages for series in message.get("metrics", []) for step in series["steps"]]


def test_reconnecting_again_and_again_leaves_no_gap_and_no_repeat(server):
    job, cursor, messages = server.submit(COUNTER), "0", []
    while not any(message.get("job", {}).get("state") == "succeeded" for message in messages):
        with server.socket(f"/ws/jobs/{job}/?cursor={cursor}") as socket:
            for _, text in zip(range(5), socket, strict=False):
                messages.append(strict_json(text))
                cursor = messages[-1].get("cursor", cursor)
    assert messages[-1]["type"] == "state"
    assert steps(messages) == list(range(5000))
    assert lines(messages) == [str(n) for n in range(5000)]


def test_recent_starts_with_thinned_series_and_the_end_of_the_log(server):
    job = server.run(COUNTER + "seq 200000")["id"]
    with server.socket(f"/ws/jobs/{job}/?cursor=recent") as socket:
        messages = [strict_json(text) for text in socket]
    assert messages[0]["log_skipped"]
    assert (messages[0]["metrics"][0]["count"], steps(messages)[-1]) == (5000, 4999)
    assert len(steps(messages)) <= 2000
    tail = lines(messages)
    assert tail == [str(n) for n in range(200001 - len(tail), 200001)]


def test_a_progress_bar_arrives_as_a_live_line(server):
    job = server.submit("printf '\\r10%%'; sleep 0.3; printf '\\r20%%'; sleep 600")
    with server.socket(f"/ws/jobs/{job}/") as socket:
        messages = []
        while [line["text"] for message in messages[-1:] for line in message.get("live", [])] != ["20%\n"]:
            messages.append(strict_json(socket.recv(60)))
    assert lines(messages) == []


def test_a_bad_cursor_closes_the_socket_with_the_cause(server):
    job = server.run("echo hi")["id"]
    with (
        server.socket(f"/ws/jobs/{job}/?cursor=0-3") as socket,
        pytest.raises(ConnectionClosed, match=r"4400.*cursor"),
    ):
        socket.recv(60)


@pytest.mark.parametrize("path", ["/ws/jobs/", "/ws/jobs/{}/"])
def test_sockets_need_a_token_or_a_cookie_from_our_own_pages(server, path):
    path = path.format(server.run("true")["id"])
    cookies = httpx.get(server.sign_in_link(), trust_env=False).cookies
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
    with server.socket(path, cookie, origin=server.url) as socket:
        assert strict_json(socket.recv(60))["type"]
    for headers, origin in [
        ({}, None),
        ({"Authorization": "Bearer no"}, None),
        (cookie, "http://127.0.0.1:1"),
    ]:
        with pytest.raises(InvalidStatus, match="403"), server.socket(path, headers, origin=origin):
            pass


def test_an_outsider_cannot_watch(server):
    job = server.run("true")["id"]
    server.manage("shell", "-c", "User.objects.create_user('socket-outsider')")
    headers = {"Authorization": f"Bearer {server.manage('createtoken', 'socket-outsider').stdout.strip()}"}
    assert server.http.get("/api/v1/jobs/", headers=headers).json()["results"] == []
    with pytest.raises(InvalidStatus, match="403"), server.socket(f"/ws/jobs/{job}/", headers):
        pass


def test_signing_out_closes_the_socket(server):
    job = server.submit("sleep 600")
    with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
        browser.get(server.sign_in_link())
        cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}
        csrf = next(value for name, value in browser.cookies.items() if "csrf" in name)
        with server.socket(f"/ws/jobs/{job}/", cookie) as socket:
            socket.recv(60)
            browser.post("/sign-out/", headers={"X-CSRFToken": csrf})
            with pytest.raises(ConnectionClosed, match="4404"):
                list(socket)


def test_a_long_history_comes_in_messages_that_a_default_client_accepts(server):
    source = "for n in range(30000): track.log({name: 1 / (n + 3) for name in 'abcd'}, n)"
    job = server.run(f'python -c "from runyard import track\n{source}"')["id"]
    with server.socket(f"/ws/jobs/{job}/") as socket:
        messages = [strict_json(text) for text in socket]
    series = [one for message in messages for one in message.get("metrics", []) if one["name"] == "c"]
    assert [step for one in series for step in one["steps"]] == list(range(30000))
    assert all(one["count"] == one["steps"][-1] + 1 for one in series)
    with server.socket(f"/ws/jobs/{job}/?cursor={messages[3]['cursor']}") as socket:
        assert sorted(steps(messages[:4] + [strict_json(text) for text in socket])) == sorted(steps(messages))


@pytest.mark.parametrize("skips", [False, True])
def test_a_client_that_stops_reading_holds_nothing_up_and_then_catches_up(server, skips):
    source = "for n in range(150000): track.log({name: 1 / (n + 3) for name in 'abcd'}, n)"
    job = server.submit(
        f'until [ -e go ]; do sleep 0.05; done; python -c "from runyard import track\n{source}"'
    )
    with server.socket(f"/ws/jobs/{job}/?skip={str(skips).lower()}", max_queue=1, compression=None) as socket:
        wait_for(lambda: server.state(job) == "running")
        (server.results(job) / "go").touch()
        server.wait(job)
        messages = [strict_json(text) for text in socket]
    found = [
        step
        for message in messages
        for one in message.get("metrics", [])
        if one["name"] == "c"
        for step in one["steps"]
    ]
    if skips:
        assert found == sorted(set(found))
        assert len(found) == 150000 or any("curves" in message.get("what", []) for message in messages)
    else:
        assert found == list(range(150000))
