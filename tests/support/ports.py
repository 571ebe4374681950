"""Jobs that serve a port, and their visitors."""

import shlex
import socket
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.support.people import PASSWORD
from tests.support.replicas import free_port
from tests.support.waiting import wait_for

WEB_APP = f"exec python -c {shlex.quote(Path(__file__).with_name('web_app.py').read_text())}"


class _ToLoopback(httpx.HTTPTransport):
    """Resolves every name to this machine, as browsers do for *.localhost."""

    def handle_request(self, request):
        url = request.url.copy_with(host="127.0.0.1")
        moved = httpx.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=request.extensions
        )
        return super().handle_request(moved)


def visitor(url="", token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(
        base_url=url, headers=headers, transport=_ToLoopback(verify=False), timeout=60, **options
    )


def sign_in(http, dashboard, username):
    http.get(f"{dashboard}/sign-in/")
    answer = post_form(http, f"{dashboard}/sign-in/", username=username, password=PASSWORD)
    assert answer.status_code == 302


def post_form(http, url, **fields):
    host = httpx.URL(url).host
    token = next(one.value for one in http.cookies.jar if "csrf" in one.name and one.domain.startswith(host))
    return http.post(url, data=fields | {"csrfmiddlewaretoken": token})


class App:
    """`web_app`, or another command in which PORT stands for the port."""

    def __init__(self, server, client=None, command=f"{WEB_APP} PORT", **spec):
        self.server, self.client, self.port = server, client or server.client, free_port()
        command = str(self.port).join(command.rsplit("PORT", 1))
        job = self.client.submit({"name": "app", "command": command, "ports": [self.port], **spec})
        self.id, self.url = job["id"], job["ports"][0]["url"]
        self.origin = self.url.removesuffix("/")

    def wait(self):
        def answers():
            job = self.client.job(self.id)
            assert not job["ended_at"], "".join(self.client.logs(self.id))
            return job["ports"][0]["answering"]

        wait_for(answers, 120)
        return self

    def socket(self, headers, path="/socket", **options):
        line = socket.create_connection(("127.0.0.1", self.server.port))
        url = f"ws://{httpx.URL(self.url).netloc.decode()}{path}"
        return connect(url, sock=line, additional_headers=headers, max_size=None, **options)
