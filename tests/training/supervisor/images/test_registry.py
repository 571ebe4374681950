"""Ask a registry that hands out tokens and lists several platforms, as Docker Hub does."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from training.supervisor.images import login, names
from training.supervisor.images.registry import Registry
from training.supervisor.launch import SetupError

HERE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
PLATFORMS = [{"digest": each, "platform": {"os": "linux", "architecture": each}} for each in ("s390x", HERE)]
LOGIN = {login.USERNAME: "robot", login.PASSWORD: "hush"}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers.get("Authorization")
        if self.path == "/token?service=hub&scope=repository%3Aapp%3Apull":
            self.answer(
                200, {"token": "good" if given == f"Basic {login.encoded('robot', 'hush')}" else "bad"}
            )
        elif self.path == "/storage":
            self.answer(400 if given else 200, {"config": {"Cmd": ["train"]}})
        elif given != "Bearer good":
            realm = f"http://127.0.0.1:{self.server.server_port}/token"
            self.answer(401, {}, ("WWW-Authenticate", f'Bearer realm="{realm}",service="hub"'))
        elif self.path == "/v2/app/blobs/settings":
            self.answer(307, {}, ("Location", "/storage"))
        else:
            known = {"1": {"manifests": PLATFORMS}, HERE: {"config": {"digest": "settings"}}}
            found = known.get(self.path.removeprefix("/v2/app/manifests/"))
            self.answer(200 if found else 404, found)

    def answer(self, status, body, *headers):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def handle(self):
        if self.rfile.peek(1)[:1] == b"G":
            super().handle()
        else:  # a try with TLS
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    def log_message(self, *_):
        pass


def test_a_token_is_fetched_and_does_not_follow_a_redirect():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()

        def look_up(tag, secrets):
            return Registry(names.parse(f"127.0.0.1:{hub.server_port}/app:{tag}"), secrets, []).look_up()

        assert look_up("1", LOGIN)["settings"] == {"Cmd": ["train"]}
        with pytest.raises(SetupError, match="If it is private"):
            look_up("1", {})
        with pytest.raises(SetupError, match="has no image"):
            look_up("2", LOGIN)
        hub.shutdown()
