"""Secrets and connections from the CLI to a real job, with a real MinIO and a real git."""

import base64
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runyard.errors import RunyardError
from tests.support import needs

TOKEN = "tok-51d0c8a3e97b4f26"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END KEY-----"


def files_holding(server, text):
    found = []
    for path in [server.log, *server.home.rglob("*")]:
        with suppress(OSError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
    return found


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_secret_printed_in_two_writes_is_masked_on_disk_in_the_socket_and_in_the_download(server):
    succeeded(server.cli("secret", "create", "split", stdin=TOKEN + "\n"))
    server.client.create_secret("pem", PEM, team="default")
    command = (
        'echo ${#KEY}; printf "key=${KEY:0:12}"; until [ -e go ]; do sleep 0.02; done; '
        'echo "${KEY:12}"; echo "$PEM"; echo "$PEM" | sed -n 2p; echo end'
    )
    job = server.submit(command, secrets={"KEY": "split", "PEM": "pem"})
    heard = []
    with server.socket(f"/ws/jobs/{job}/") as socket:
        for message in socket:
            heard.append(message)
            if any(line["text"].startswith("key=") for line in json.loads(message).get("live", [])):
                break
        assert files_holding(server, TOKEN[:12]) == []
        (server.results(job) / "go").touch()
        heard = "".join([*heard, *socket])
    assert server.http.get(f"/api/v1/jobs/{job}/logs/").text == "20\nkey=***\n***\n***\nend\n"
    assert "key=***" in heard
    for part in (TOKEN[:12], TOKEN[12:], PEM.split()[2]):
        assert part not in heard and files_holding(server, part) == []


def test_a_queued_job_whose_secret_is_deleted_fails_and_says_why(server):
    server.client.create_secret("brief", "some-value")
    blocker = server.submit("sleep 600", instance="cpu.4")
    job = server.submit("true", secrets={"KEY": "brief"})
    server.client.delete_secret("brief")
    server.client.kill(blocker)
    ended = server.wait(job)
    assert (ended["state"], ended["reason"]) == ("failed", "setup")
    assert 'The secret "brief" was deleted while the job waited' in ended["diagnosis"]["summary"]


def test_a_job_reads_from_minio_with_no_credentials_in_its_spec(server, minio):
    bucket = minio.bucket({"a.txt": b"from the bucket"})
    flags = ["--endpoint", minio.endpoint, "--region", minio.region, "--username", minio.username]
    succeeded(server.cli("connection", "create", "minio", f"s3://{bucket}", *flags, stdin=minio.password))
    code = (
        "import boto3, os, sys; _, _, bucket, key = sys.argv[1].split('/'); "
        "print(boto3.client('s3').get_object(Bucket=bucket, Key=key)['Body'].read().decode()); "
        "print(os.environ['AWS_SECRET_ACCESS_KEY'])"
    )
    job = server.run(f'python -c "{code}" s3://{bucket}/a.txt', env={"NO_PROXY": "*", "no_proxy": "*"})
    assert server.text(job["id"]) == "from the bucket\n***\n"
    assert job["resolved"]["connections"] == ["minio"]
    assert files_holding(server, minio.password) == []


class GuardedFiles(SimpleHTTPRequestHandler):
    def do_GET(self):
        sent = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        self.server.seen.add((self.path.split("/")[1], sent))
        if self.path.startswith("/team/moved.git"):
            self.refuse(302, "Location", self.server.moved_to + self.path.removeprefix("/team/moved.git"))
        elif sent == self.server.expected:
            super().do_GET()
        else:
            self.refuse(401, "WWW-Authenticate", 'Basic realm="git"')

    def refuse(self, status, header, value):
        self.send_response(status)
        self.send_header(header, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def git_host(folder, expected):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(GuardedFiles, directory=folder)) as host:
        host.seen, host.expected, host.url = set(), expected, f"http://127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=[0.02]).start()
        try:
            yield host
        finally:
            host.shutdown()


def test_git_clones_with_the_password_and_sends_it_nowhere_else(server, tmp_path):
    password, source = "p@ss 'w\"ord $x\\n%s", tmp_path / "source"
    source.mkdir()
    (source / "note").write_text("from the repository\n")
    git = partial(subprocess.run, cwd=source, check=True, capture_output=True)
    program = [needs.program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    bare = tmp_path / "team/code.git"
    for step in (["init"], ["add", "."], ["commit", "-m", "Add"], ["clone", "--bare", ".", bare]):
        git([*program, *step])
    git([*program, "-C", bare, "update-server-info"])

    with git_host(tmp_path, f"me:{password}") as host, git_host(tmp_path, f"me:{password}") as other:
        host.moved_to = f"{other.url}/team/code.git"
        server.client.create_connection("all", "git", f"{host.url}/team", password="for-other-repositories")
        server.client.create_connection(
            "code", "git", f"{host.url}/team/code", username="me", password=password
        )
        refused = " ".join(f"{host.url}/{path}.git" for path in ("team2/code", "team/moved", "team/else"))
        command = (
            f"git clone -q {host.url}/team/code.git && cat code/note && git config own.setting; "
            f"for url in {refused}; do git clone -q $url 2>/dev/null || echo refused; done"
        )
        own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "own.setting", "GIT_CONFIG_VALUE_0": "kept"}
        job = server.run(command, env=own | {"no_proxy": "*", "GIT_TERMINAL_PROMPT": "0"})
    assert server.text(job["id"]) == "from the repository\nkept\n" + "refused\n" * 3
    assert {seen for seen in host.seen if seen[1]} == {
        ("team", f"me:{password}"),
        ("team", "x-access-token:for-other-repositories"),
    }
    assert other.seen == {("team", "")}
    assert files_holding(server, password) == []


@pytest.mark.full
def test_the_key_rotates_from_the_shell_and_the_api_while_secrets_are_written_and_used(server):
    server.client.create_secret("steady", "steady-value")
    with ThreadPoolExecutor() as pool:
        shell = pool.submit(lambda: [succeeded(server.manage("rotatekey")) for _ in range(3)])
        api = pool.submit(lambda: [server.client.rotate_key() for _ in range(20)])
        names = []
        while not (shell.done() and api.done()):
            names.append(server.client.create_secret(f"racing-{len(names)}", "racing-value")["name"])
            assert server.run("true", secrets={"KEY": "steady"})["state"] == "succeeded"
        assert "with a new key" in shell.result()[0] and api.result()
    secrets = {f"KEY_{index}": name for index, name in enumerate(names)}
    job = server.run("env | grep -c '^KEY_.*=racing.value$'", secrets=secrets)
    assert server.text(job["id"]) == f"{len(names)}\n"
    assert len((server.home / "encryption.keys").read_text().split()) == 1


@pytest.mark.full
def test_the_commands_for_secrets(server):
    succeeded(server.cli("secret", "create", "cli", "--team", "default", stdin="first-value"))
    assert "a secret of the team default" in server.cli("secret", "replace", "cli", stdin="x").stderr
    assert "already has" in server.cli("secret", "create", "cli", "--team", "default", stdin="x").stderr
    succeeded(server.cli("secret", "replace", "cli", "--team", "default", stdin="a\nb\n"))
    assert json.loads(succeeded(server.cli("secret", "rotate-key", "--json")))["encrypted"] > 0
    flags = ["--name", "cli", "--secret", "KEY=cli", "--command", 'printf %s "$KEY" | od -An -tx1', "--wait"]
    succeeded(server.cli("job", "run", *flags))
    assert server.text(next(server.client.jobs())["id"]) == " 61 0a 62\n"
    assert ["cli", "default"] in [
        line.split()[:2] for line in succeeded(server.cli("secret", "list")).splitlines()
    ]
    succeeded(server.cli("secret", "delete", "cli", "--team", "default"))
    with pytest.raises(RunyardError, match='There is no secret "cli"'):
        server.client.secret("cli", team="default")


@pytest.mark.full
def test_the_commands_for_connections(server):
    cli = partial(server.cli, "connection")
    assert cli("create", "cli", "https://a.example", stdin="x").returncode == 2
    succeeded(cli("create", "cli", "s3://cli", "--endpoint", "https://a.example", "--public"))
    succeeded(cli("update", "cli", "--username", "id", stdin="some-key\n"))
    succeeded(cli("update", "cli", "--region", "eu-west-1", stdin=""))
    assert "No password" in cli("update", "cli", "--endpoint", "https://b.example", stdin="").stderr
    (row,) = [row for row in json.loads(succeeded(cli("list", "--json"))) if row["name"] == "cli"]
    assert (row["endpoint"], row["region"], row["has_credentials"]) == (
        "https://a.example",
        "eu-west-1",
        True,
    )
    succeeded(cli("delete", "cli"))
    assert "s3://cli" not in succeeded(cli("list"))
