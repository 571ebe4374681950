"""Secrets and connections from the CLI to a real job, with a real MinIO."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from runyard.errors import RunyardError

TOKEN = "tok-51d0c8a3e97b4f26"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END KEY-----"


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
        assert server.files_holding(TOKEN[:12]) == []
        (server.results(job) / "go").touch()
        heard = "".join([*heard, *socket])
    assert server.http.get(f"/api/v1/jobs/{job}/logs/").text == "20\nkey=***\n***\n***\nend\n"
    assert "key=***" in heard
    for part in (TOKEN[:12], TOKEN[12:], PEM.split()[2]):
        assert part not in heard and server.files_holding(part) == []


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
    assert server.files_holding(minio.password) == []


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
