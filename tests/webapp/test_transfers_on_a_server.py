"""A real server with its real workers, driven by the CLI and the client."""

import json
import random
import signal

import pytest

from jobs.transfers.runner import MAX_AT_ONCE
from runyard.errors import RunyardError
from tests.support.file_server import FileServer
from tests.support.server import Server
from tests.support.waiting import wait_for

DATA = random.Random(0).randbytes(200_000)


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    env = {"RUNYARD_IMPORT_ALLOW": "127.0.0.1", "no_proxy": "127.0.0.1"}
    with Server(tmp_path_factory.mktemp("transfers") / "home", env=env) as server:
        yield server


@pytest.fixture
def web():
    with FileServer() as web:
        yield web


def stalled_import(server, web, name):
    transfer = server.client.import_dataset(name, web.put(f"/{name}", DATA, stall=100_000))["id"]
    wait_for(lambda: server.client.transfer(transfer)["done_bytes"] == 100_000)
    return transfer


@pytest.mark.full
def test_busy_transfers_delay_neither_a_launch_nor_a_stop(own_server, web):
    client = own_server.client
    busy = [stalled_import(own_server, web, f"busy-{number}") for number in range(MAX_AT_ONCE)]
    waiting = client.import_dataset("waiting", web.put("/waiting", DATA))["id"]
    assert own_server.run("true")["state"] == "succeeded"
    assert client.transfer(waiting)["state"] == "queued"

    assert own_server.stop() == 0  # while the web server still holds every download
    own_server.start()
    for transfer in [*busy, waiting]:
        assert client.wait_for_transfer(transfer)["result"]["size"] == len(DATA)
    assert len([sent for sent in web.sent("Range") if sent]) == MAX_AT_ONCE


@pytest.mark.full
def test_an_import_resumes_after_the_server_is_killed(own_server, web):
    transfer, counts = stalled_import(own_server, web, "killed"), []
    own_server.stop(signal.SIGKILL)
    own_server.start()
    result = own_server.client.wait_for_transfer(transfer, lambda *count: counts.append(count))["result"]
    assert (result["version"], counts[-1]) == (1, (len(DATA), len(DATA)))
    assert [path.read_bytes() for path in own_server.home.glob("datasets/*/killed")] == [DATA]
    assert web.sent("Range")[-1].startswith("bytes=")


@pytest.mark.full
def test_cancel_and_retry(own_server, web):
    transfer = stalled_import(own_server, web, "twice")
    assert own_server.cli("transfer", "cancel", transfer).stdout == f"Transfer {transfer} is cancelled.\n"
    with pytest.raises(RunyardError, match="was cancelled"):
        own_server.client.wait_for_transfer(transfer)
    web.go_on.set()
    assert own_server.cli("transfer", "retry", transfer).stdout == "Stored twice:1 (1 file, 195 KiB).\n"


@pytest.mark.full
def test_the_commands(own_server, web, minio):
    cli, bucket = own_server.cli, minio.bucket()
    keys = {"endpoint": minio.endpoint, "username": minio.username, "password": minio.password}
    connection = {"name": "store", "kind": "s3", "prefix": f"s3://{bucket}", **keys}
    own_server.http.post("/api/v1/connections/", json=connection).raise_for_status()
    script = "from runyard import track; track.checkpoint('saved', 7)"
    command = f'mkdir saved; printf abc > saved/weights; python -c "{script}"'
    job = own_server.run(command, export_results=f"s3://{bucket}/runs")["id"]
    [automatic] = own_server.client.transfers(job=job)
    own_server.client.wait_for_transfer(automatic["id"])

    assert cli("result", "to-model", job, "net").stdout == "Stored net:1 (1 file, 3 B).\n"
    assert (
        json.loads(cli("result", "to-dataset", job, "out", "--no-wait", "--json").stdout)["state"] == "queued"
    )
    exported = cli("result", "export", job, f"s3://{bucket}/part", "--path", "saved")
    assert exported.stdout == f"Exported to s3://{bucket}/part/ (1 file, 3 B).\n"
    assert minio.contents(bucket) == {f"runs/job-{job}/saved/weights": b"abc", "part/weights": b"abc"}

    failed = cli("dataset", "import", "lost", f"{web.url}/nothing")
    assert (failed.returncode, failed.stderr) == (1, "Error: 127.0.0.1 answered 404 Not Found.\n")
    row = cli("transfer", "list", "--state", "failed").stdout.splitlines()[1].split()
    assert row[1:3] == ["import", "failed"] and "answered 404" in cli("transfer", "info", row[0]).stdout
