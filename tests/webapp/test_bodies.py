"""Large bodies, sent over a bare socket."""

import random
import socket

import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for

LARGE = random.Random(0).randbytes(9_000_001)


def begin_put(server, name, *more_headers):
    route = f"/api/v1/workspaces/{server.client.create_workspace(name)['id']}/files/a"
    lines = [
        f"PUT {route} HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {server.token}",
        f"Content-Length: {len(LARGE)}",
        *more_headers,
    ]
    sender = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    sender.sendall("\r\n".join([*lines, "", ""]).encode())
    return sender, route


@pytest.mark.parametrize("first", [1, 70_000, 5_000_000])
def test_a_large_body_arrives_whole_and_nothing_after_it_is_taken_for_a_request(server, first):
    sender, route = begin_put(server, f"bare-{first}", "Expect: 100-continue")
    with sender, sender.makefile("rb") as answer:
        assert (answer.readline(), answer.readline()) == (b"HTTP/1.1 100 Continue\r\n", b"\r\n")
        sender.sendall(LARGE[:first])
        sender.sendall(LARGE[first:])
        head = answer.read()
    assert head.startswith(b"HTTP/1.1 204") and b"connection: close" in head
    assert server.http.get(route).content == LARGE


def test_a_large_body_that_ends_early_is_not_a_file(server):
    sender, route = begin_put(server, "bare-short")
    with sender:
        sender.sendall(LARGE[:-1])
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(100).startswith(b"HTTP/1.1 409")
    assert server.http.get(route).status_code == 404


@pytest.mark.full
def test_a_stalled_sender_does_not_keep_the_server_from_stopping(tmp_path):
    with Server(tmp_path / "home") as server:
        sender, _ = begin_put(server, "stalled")
        with sender:
            sender.sendall(LARGE[:2_000_000])
            wait_for(lambda: list(server.home.glob("workspaces/*/*")))
            assert server.stop() == 0
        assert list(server.home.glob("workspaces/*/*")) == []
