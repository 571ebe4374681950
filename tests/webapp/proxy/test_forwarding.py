import hashlib
import json
import socket

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from runyard.errors import RunyardError
from tests.support.ports import App, visitor
from tests.support.waiting import wait_for
from tests.support.web_app import BLOCK


@pytest.fixture(scope="module")
def app(shared_server):
    yield App(shared_server).wait()
    shared_server.end_all_jobs()


@pytest.fixture
def http(app):
    with visitor(app.url, app.server.token) as http:
        yield http


def received(answer, name):
    return [value for key, value in answer.json()["headers"] if key == name]


def answer_with(http, *headers, status=200):
    return http.get("/", params={"header": headers, "status": status})


@pytest.mark.parametrize(
    "target",
    ["/a%2Fb//c/../%C3%A9;x?q=%20+%ff&q=&r", "//twice", "/static/logo.svg", "/api/v1/jobs/", "/sign-in/"],
)
def test_every_path_is_the_jobs_and_arrives_as_it_was_sent(http, target):
    assert http.get("/", extensions={"target": target.encode()}).json()["target"] == target


def test_repeated_headers_stay_apart_in_both_directions(http):
    answer = http.get("/?header=X-A:1&header=X-A:2", headers=[("X-B", "1"), ("X-B", "2")])
    assert (answer.headers.get_list("x-a"), received(answer, "x-b")) == (["1", "2"], ["1", "2"])
    assert len(answer.headers.get_list("date")) == 1


def test_the_app_sees_its_own_localhost_and_is_told_the_real_host(app, http):
    sent = {"Origin": app.origin, "Referer": f"{app.url}lab?a", "X-Forwarded-Host": "forged"}
    answer, inside = http.post("/", headers=sent), f"localhost:{app.port}"
    assert [received(answer, name) for name in ("host", "origin", "referer", "x-forwarded-host")] == [
        [inside],
        [f"http://{inside}"],
        [f"http://{inside}/lab?a"],
        [app.origin.removeprefix("http://")],
    ]


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/lab?a=b", "/lab?a=b"),
        ("http://localhost:PORT/lab?a=b", "ORIGIN/lab?a=b"),
        ("http://127.0.0.1:PORT", "ORIGIN"),
        ("//0.0.0.0:PORT/x", "ORIGIN/x"),
        ("http://localhost:PORT1/", "http://localhost:PORT1/"),
        ("https://example.com/?to=http://localhost:PORT/", "https://example.com/?to=http://localhost:PORT/"),
    ],
)
def test_a_redirect_to_the_apps_own_address_leads_to_its_origin(app, http, location, expected):
    answer = answer_with(http, f"Location:{location}".replace("PORT", str(app.port)), status=302)
    assert answer.headers["location"] == expected.replace("PORT", str(app.port)).replace("ORIGIN", app.origin)


def test_the_apps_cookies_are_kept_to_its_host_and_cannot_replace_ours(http):
    cookies = [
        "a=1; Domain=localhost; Path=/",
        "b=2;dOmain = example.com",
        "runyard_port_1=x",
        "__Host-runyard_session_1=x; Secure",
        "=runyard_port_1=x",
    ]
    answer = answer_with(http, *(f"Set-Cookie:{one}" for one in cookies), 'Clear-Site-Data:"cookies"')
    assert answer.headers.get_list("set-cookie") == ["a=1; Path=/", "b=2"]
    assert "clear-site-data" not in answer.headers


def test_head_ranges_and_answers_without_a_body(app, http):
    (app.server.results(app.id) / "ten").write_text("0123456789")
    head = http.head("/files/ten")
    assert (head.headers["content-length"], head.content) == ("10", b"")
    part = http.get("/files/ten", headers={"Range": "bytes=2-4"})
    assert (part.status_code, part.headers["content-range"], part.text) == (206, "bytes 2-4/10", "234")
    assert http.get("/files/ten", headers={"If-None-Match": head.headers["etag"]}).status_code == 304
    assert answer_with(http, status=204).status_code == 204


@pytest.mark.parametrize(
    ("raw", "status", "body"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nuntil the end", 200, b"until the end"),
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na", 200, b"a"),
        (b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", 304, b""),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
            200,
            b"a",
        ),
        (b"SSH-2.0-OpenSSH\r\n", 502, None),
        (b"HTTP/1.1 999 Odd\r\n\r\n", 502, None),
        (b"HTTP/1.1 200 OK\r\nX: \x01\r\n\r\n", 502, None),
        (b"HTTP/1.1 101 Unasked\r\nUpgrade: websocket\r\n\r\n", 502, None),
        (b"", 502, None),
    ],
)
def test_unusual_answers_pass_and_broken_ones_are_named(http, raw, status, body):
    answer = http.get("/raw", params={"hex": raw.hex()})
    assert answer.status_code == status
    assert "did not answer in HTTP" in answer.text if body is None else answer.content == body


def test_an_answer_that_breaks_off_does_not_look_complete(http):
    with pytest.raises(httpx.RemoteProtocolError):
        http.get("/events?then=break")


def test_events_arrive_before_the_answer_ends_and_the_app_hears_the_visitor_leave(http):
    before = http.get("/counts").json()["left"]
    with http.stream("GET", "/events") as answer:
        assert next(answer.iter_lines()) == "data: first"
    wait_for(lambda: http.get("/counts").json()["left"] > before)


@pytest.mark.parametrize("method", ["PUT", "POST"])
@pytest.mark.parametrize("content", [lambda: BLOCK * 9, lambda: iter([BLOCK] * 9)], ids=["sized", "chunked"])
def test_a_large_upload_arrives_whole(http, method, content):
    assert (
        http.request(method, "/", content=content()).json()["sha256"] == hashlib.sha256(BLOCK * 9).hexdigest()
    )


def test_an_app_may_refuse_an_upload_before_it_has_read_it(http):
    assert http.put("/refuse", content=BLOCK * 9).status_code == 413


def test_a_download_goes_no_faster_than_its_reader(app, http):
    server = psutil.Process(app.server.process.pid)
    before, sent = server.memory_info().rss, []
    with http.stream("GET", "/blocks/200") as answer:
        wait_for(lambda: sent.append(http.get("/counts").json()["blocks"]) or sent[-4:] == sent[-1:] * 4)
        assert sent[-1] < 100
        assert sum(map(len, answer.iter_raw())) == 200 * len(BLOCK)
    assert server.memory_info().rss - before < 50 << 20


def test_an_upload_goes_no_faster_than_the_app_reads(app, http):
    head = f"PUT /hold HTTP/1.1\r\nHost: {http.base_url.netloc.decode()}\r\nContent-Length: {200 << 20}\r\n"
    with socket.create_connection(("127.0.0.1", app.server.port), timeout=0.5) as line:
        line.sendall(f"{head}Authorization: Bearer {app.server.token}\r\n\r\n".encode())
        with pytest.raises(TimeoutError):
            for _ in range(100):
                line.sendall(BLOCK)
        http.post("/counts")


def test_a_websocket_keeps_its_subprotocol_large_messages_and_close_codes(app, http):
    with app.socket(app.server.headers, subprotocols=["one", "two"]) as line:
        assert line.subprotocol == "two"
        for message in ("é", BLOCK * 20):
            line.send(message)
            assert line.recv(60) == message
        line.send("headers")
        assert "Authorization" not in json.loads(line.recv(60))
        line.send("close")
        with pytest.raises(ConnectionClosed) as closed:
            line.recv(60)
    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (4321, "as asked")
    with app.socket(app.server.headers) as line:
        line.close(4000, "bye")
    wait_for(lambda: http.get("/counts").json().get("close") == [4000, "bye"])


def test_a_websocket_that_the_app_refuses_gets_the_apps_answer(app):
    with pytest.raises(InvalidStatus) as refused:
        app.socket(app.server.headers, "/ws/jobs/?status=418")
    assert refused.value.response.status_code == 418


def test_the_dashboards_own_sockets_still_refuse_large_messages(app):
    with app.server.socket("/ws/jobs/") as line, pytest.raises(ConnectionClosed) as closed:
        line.send(BLOCK[: 1 << 17])
        while True:
            line.recv(60)
    assert closed.value.rcvd.code == 1009


def test_the_client_opens_a_port_and_keeps_its_token_from_where_a_redirect_leads(app):
    with (
        app.server.client.open_port(app.id, app.port) as http,
        socket.create_server(("127.0.0.1", 0)) as elsewhere,
    ):
        assert http.get("/a").json()["target"] == "/a"
        redirect = {"status": 302, "header": f"Location:http://127.0.0.1:{elsewhere.getsockname()[1]}/b"}
        onward = http.get("/", params=redirect).next_request
        onward.extensions["timeout"] = {"read": 0.01}
        with pytest.raises(httpx.ReadTimeout):
            http.send(onward)
        with elsewhere.accept()[0] as line:
            request = line.recv(1 << 16).decode()
    assert request.startswith("GET /b ") and app.server.token not in request
    with pytest.raises(RunyardError, match=f"Choose from: {app.port}"):
        app.server.client.open_port(app.id, 1)


def test_forwarding_names_a_local_port_that_is_taken(app):
    with pytest.raises(RunyardError, match="Address already in use"):
        app.server.client.forward_ports(app.id, local_port=app.server.port)
