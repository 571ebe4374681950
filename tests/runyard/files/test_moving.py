"""Uploads and downloads between the client and a real server."""

import hashlib
import os
import random
import shlex
import signal
import threading
import uuid

import pytest

from runyard import Client, RunyardError, SpecError
from runyard.client import ServerUnreachable, connection
from runyard.errors import DiskFull
from tests.support import needs
from tests.support.server import BIN, Server
from tests.support.trees import ODD_NAMES, read_tree, write_tree
from tests.support.waiting import wait_for
from tests.support.wire import Wire

MIB = 1 << 20


def noise(size):
    return random.Random(os.environ["PYTEST_CURRENT_TEST"] + str(size)).randbytes(size)


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex[:8]}"


@pytest.fixture
def wire(server):
    wire = Wire(server.port)
    with Client(wire.url, server.token) as wire.client:
        yield wire
    wire.close()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "RECONNECT_SECONDS", 0)


@pytest.mark.parametrize("kind", ["dataset", "model", "workspace"])
def test_files_come_back_as_they_went(server, tmp_path, name, kind):
    files = {
        "empty": b"",
        "run.sh": b"ls",
        "line\nbreak": b"\n",
        "x" * 255: noise(MIB + 1),
        "edge": noise(MIB),
    }
    files |= {odd: odd.encode() for odd in ODD_NAMES} | {f"large/{odd}": noise(MIB + 2) for odd in ODD_NAMES}
    source = write_tree(tmp_path / "in", files)
    scripts = {"run.sh", "x" * 255}
    for script in scripts:
        (source / script).chmod(0o755)
    client = server.client
    client.create_workspace(name)
    send = {
        "dataset": client.push_dataset,
        "model": client.upload_model_version,
        "workspace": client.upload_to_workspace,
    }
    send[kind](name, source)
    getattr(client, f"download_{kind}")(name, tmp_path / "out")
    assert read_tree(tmp_path / "out") == files
    assert {path for path in files if os.access(tmp_path / "out" / path, os.X_OK)} == scripts


def test_only_what_changed_travels_and_old_versions_stay(wire, tmp_path, name):
    files = {"large": noise(3 * MIB), "same": noise(500_000), "edited": b"one", "dropped": b"x"}
    source = write_tree(tmp_path / "in", files)
    wire.client.push_dataset(name, source)
    wire.client.download_dataset(name, tmp_path / "out")
    (source / "edited").write_bytes(b"two")
    (source / "dropped").unlink()
    wire.carried.update(up=0, down=0)
    assert wire.client.push_dataset(name, source)["files"] == 3
    wire.client.download_dataset(name, tmp_path / "out")
    assert max(wire.carried.values()) < 20_000
    assert (tmp_path / "out" / "edited").read_bytes() == b"two"
    wire.client.download_dataset(f"{name}:1", tmp_path / "first")
    assert read_tree(tmp_path / "first") == files
    wire.client.delete_dataset(f"{name}:1")
    wire.client.download_dataset(name, tmp_path / "second")
    assert read_tree(tmp_path / "second") == read_tree(source)


def test_a_file_that_a_job_changed_in_place_is_sent_again(server, tmp_path, name):
    source = write_tree(tmp_path / "in", {"a": noise(2 * MIB), "b": b"b"})
    server.client.create_workspace(name)
    assert server.client.upload_to_workspace(name, source) == ["a", "b"]
    assert server.client.upload_to_workspace(name, source) == []
    server.run("printf 12345678 | dd of=/w/a conv=notrunc", workspaces=[{"name": name, "mount": "/w"}])
    assert server.client.upload_to_workspace(name, source) == ["a"]


def test_a_dropped_connection_is_taken_up_where_it_stopped(wire, tmp_path, name):
    source = write_tree(tmp_path / "in", {"a": noise(40 * MIB)})
    seen = []
    wire.cut.update(up=30 * MIB, down=30 * MIB)
    wire.client.push_dataset(name, source, progress=lambda done, total: seen.append((done, total)))
    wire.client.download_dataset(name, tmp_path / "out")
    assert not wire.cut
    assert max(wire.carried.values()) < 55 * MIB
    assert read_tree(tmp_path / "out") == read_tree(source)
    assert max(seen) == seen[-1] == (40 * MIB, 40 * MIB)


def test_a_second_run_goes_on_from_the_first(wire, tmp_path, name, impatient):
    source = write_tree(tmp_path / "in", {"a": noise(20 * MIB), "b": noise(30 * MIB)})
    wire.cut.update(up=40 * MIB)
    with pytest.raises(ServerUnreachable):
        wire.client.push_dataset(name, source)
    assert name not in [dataset["name"] for dataset in wire.client.datasets()]
    wire.cut.update(down=40 * MIB)
    connection.RECONNECT_SECONDS = 30  # the server may still be reading the first connection
    assert wire.client.push_dataset(name, source)["version"] == 1
    connection.RECONNECT_SECONDS = 0
    with pytest.raises(ServerUnreachable):
        wire.client.download_dataset(name, tmp_path / "out")
    assert not (tmp_path / "out" / "b").exists()
    wire.client.download_dataset(name, tmp_path / "out")
    assert max(wire.carried.values()) < 62 * MIB
    assert read_tree(tmp_path / "out") == read_tree(source)


@pytest.mark.parametrize("size", [500_000, 3 * MIB])
def test_damage_on_the_way_is_never_stored(wire, tmp_path, name, size):
    source = write_tree(tmp_path / "in", {"a": noise(size)})
    wire.flip["up"] = 200_000
    with pytest.raises(SpecError, match="does not match its checksum"):
        wire.client.push_dataset(name, source)
    assert wire.client.push_dataset(name, source)["version"] == 1
    wire.flip["down"] = 200_000
    wire.client.download_dataset(name, tmp_path / "out")
    assert not wire.flip
    assert read_tree(tmp_path / "out") == read_tree(source)


def test_a_file_that_rotted_on_the_server_is_not_handed_over(server, tmp_path, name):
    content = noise(2 * MIB)
    server.client.push_dataset(name, write_tree(tmp_path / "in", {name: content}))
    (stored,) = (server.home / "datasets").glob(f"*/{name}")
    before = stored.stat()
    stored.write_bytes(content[::-1])
    os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))
    if not os.listxattr(stored):
        pytest.skip("this file system keeps no extended attributes")
    with pytest.raises(RunyardError, match="damaged"):
        server.client.download_dataset(name, tmp_path / "out")
    assert read_tree(tmp_path / "out") == {}


@pytest.mark.full
def test_an_upload_outlasts_a_crash_of_the_server(tmp_path):
    source = write_tree(tmp_path / "in", {"a": noise(40 * MIB)})
    with Server(tmp_path / "home") as server:
        restart = threading.Thread(target=server.start)

        def crash_once(done, total):
            if done > 30 * MIB and restart.ident is None:
                server.stop(signal.SIGKILL)
                restart.start()

        server.client.push_dataset("d", source, progress=crash_once)
        restart.join()
        server.client.download_dataset("d", tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(source)


def test_a_put_that_is_cut_short_leaves_the_old_file(server, wire, tmp_path, name):
    route = f"workspaces/{server.client.create_workspace(name)['id']}/files/a"
    server.http.put(f"/api/v1/{route}", content=iter([b"o", b"ld"])).raise_for_status()
    wire.cut["up"] = MIB
    with pytest.raises(ServerUnreachable):
        wire.client._request("PUT", route, content=iter([noise(30 * MIB)]))
    wait_for(lambda: [entry["path"] for entry in server.client.workspace_files(name)] == ["a"])
    assert server.http.get(f"/api/v1/{route}").content == b"old"


def test_a_script_can_send_parts_with_sha256_and_fetch_ranges(server, name):
    file = f"/api/v1/workspaces/{server.client.create_workspace(name)['id']}/files/a"
    whole = {"size": 6, "checksum": f"sha256:{hashlib.sha256(b'abcdef').hexdigest()}"}
    assert server.http.put(file, params=whole, content=b"abc").json() == {"path": "a", "offset": 3}
    assert server.http.get(file).status_code == 404
    assert server.http.put(file, params=whole | {"offset": 4}, content=b"ef").status_code == 409
    assert server.http.put(file, params=whole | {"offset": 3}, content=b"def").status_code == 204
    for wanted, answer in {
        "2-3": b"cd",
        "4-": b"ef",
        "-1": b"f",
        "3-99": b"def",
        "0-1,3-4": b"abcdef",
    }.items():
        assert server.http.get(file, headers={"Range": f"bytes={wanted}"}).content == answer
    assert server.http.get(file, headers={"Range": "bytes=6-"}).status_code == 416
    assert server.http.get(file, headers={"Range": "bytes=2-", "If-Range": '"old"'}).content == b"abcdef"


@pytest.mark.full
@pytest.mark.parametrize("reserve", ["0", "1MiB"])
def test_a_full_disk_is_named_and_costs_nothing(tmp_path, reserve):
    """The datasets and workspaces are on a real file system of 4 MiB."""
    home, wrapper = tmp_path / "home", tmp_path / "small-disk"
    mounts = [
        f"mkdir -p {folder} && mount -t tmpfs -o size=4m none {folder}"
        for folder in (home / "datasets", home / "workspaces")
    ]
    inner = shlex.quote(" && ".join([*mounts, f'exec {BIN / "runyard-server"} "$@"']))
    wrapper.write_text(f'#!/bin/sh\nexec {needs.program("unshare")} -rm sh -c {inner} - "$@"\n')
    wrapper.chmod(0o755)
    with Server(home, executable=wrapper, env={"RUNYARD_DISK_RESERVE": reserve}) as server:
        with pytest.raises(DiskFull, match="disk is full"):
            server.client.push_dataset("d", write_tree(tmp_path / "large", {"a": noise(5 * MIB)}))
        assert list(server.client.datasets()) == []
        assert (
            server.client.push_dataset("d", write_tree(tmp_path / "fits", {"a": noise(2 * MIB)}))["version"]
            == 1
        )
        file = f"/api/v1/workspaces/{server.client.create_workspace('w')['id']}/files/a"
        server.http.put(file, content=b"old").raise_for_status()
        refused = server.http.put(file, content=iter([noise(5 * MIB)]))
        assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (507, True)
        server.client.download_workspace("w", tmp_path / "out")
        assert read_tree(tmp_path / "out") == {"a": b"old"}


@pytest.mark.parametrize("path", ["..", "a/../../1", "", "/"])
def test_a_path_cannot_name_more_than_a_part_of_a_workspace(server, name, path):
    server.client.create_workspace(name)
    with pytest.raises(SpecError):
        server.client.delete_from_workspace(name, path)
    assert server.client.workspace(name)
