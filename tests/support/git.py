"""Real git repositories, served on loopback by `git http-backend` and by sshd."""

import base64
import getpass
import os
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import needs
from tests.support.replicas import free_port
from tests.support.waiting import wait_for

_PLAIN_GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class Repository:
    def __init__(self, folder, url=None):
        needs.program("git")
        self.folder, self.url = Path(folder), url
        self.folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", "--template=")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=_PLAIN_GIT, text=True).strip()

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None):
        """Commits these files and every other change, and returns the commit."""
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def add_submodule(self, path, url, commit):
        (self.folder / path).mkdir(parents=True)
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        for key, value in (("path", path), ("url", url)):
            self.git("config", "-f", ".gitmodules", f"submodule.{path}.{key}", value)


class GitServer(ThreadingHTTPServer):
    """Paths under /private/ need `username` and `token`. `redirects` maps a repository's path to a URL."""

    daemon_threads = True
    username, token = "reader", "tok-3f9a'1c $x%s\\n"

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Backend)
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.requests, self.redirects = [], {}
        # Version 0 sends no commit but the tips of branches and tags.
        self.protocol = 2

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client hung up

    def repository(self, path="team/repo", files=None):
        """With `files`, it has a first commit on main."""
        repository = Repository(self.folder / path, f"{self.url}/{path}")
        if files:
            repository.commit(files)
        return repository


class _Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        server, login = self.server, self.headers["Authorization"]
        server.requests.append(SimpleNamespace(target=self.path, login=login))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, _, query = self.path.partition("?")
        expected = base64.b64encode(f"{server.username}:{server.token}".encode()).decode()
        if path.startswith("/private/") and login != f"Basic {expected}":
            return self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        if moved := server.redirects.get(path.removesuffix("/info/refs")):
            return self._answer(301, {"Location": f"{moved}/info/refs?{query}"})
        env = _PLAIN_GIT | {
            "GIT_PROJECT_ROOT": str(server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": f"version={server.protocol}",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    do_POST = do_GET

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def key_pair(path, kind="ed25519", *options):
    command = [needs.program("ssh-keygen"), "-q", "-t", kind, "-N", "", "-C", "", "-f", path, *options]
    subprocess.run(command, check=True)
    return SimpleNamespace(private=path.read_text(), public=Path(f"{path}.pub").read_text().strip())


@pytest.fixture
def git_server(tmp_path):
    with GitServer(tmp_path / "git-server") as server:
        yield server


@pytest.fixture(scope="session")
def ssh_server(tmp_path_factory):
    """Lets `key` run git as this user. A repository's URL is `url` and its absolute path."""
    program, folder, port = needs.program("/usr/sbin/sshd"), tmp_path_factory.mktemp("sshd"), free_port()
    host_key, key = key_pair(folder / "host"), key_pair(folder / "user")
    options = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "ForceCommand": 'git-shell -c "$SSH_ORIGINAL_COMMAND"',
        "AuthenticationMethods": "publickey",
        "AcceptEnv": "GIT_PROTOCOL",
        "StrictModes": "no",
        "PidFile": "none",
    }
    (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in options.items()))
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Debian's service makes it, and sshd insists on it

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, "-D", "-f", folder / "config", "-E", folder / "log"]) as process:
        try:
            wait_for(listens)
            url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
            yield SimpleNamespace(url=url, key=key.private, host_key=host_key.public)
        finally:
            process.terminate()
