"""Real rclone against a real server. Where FUSE does not work, a mount must fail with a clear error."""

import errno
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from runyard import Client
from runyard.errors import RunyardError
from runyard.mounts import fuse
from runyard.mounts.mount import Mount
from runyard.mounts.rclone import Remote
from tests.support import needs
from tests.support.server import BIN, Server
from tests.support.waiting import wait_for

FILES = {"a.txt": "a", "empty": "", "two words/café <b>&amp; 100%25 #?.txt": "odd", "x/y/z": "z" * 3_000_000}


def fill(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def new_workspace(server):
    before = set(server.home.glob("workspaces/*"))
    made = server.client.create_workspace(f"mounted-{os.urandom(4).hex()}")
    (root,) = set(server.home.glob("workspaces/*")) - before
    return SimpleNamespace(name=made["name"], root=root, dav=f"/api/v1/workspaces/{made['id']}/dav/")


def rclone_behind(folder):
    (process,) = (
        each
        for each in psutil.process_iter(["cmdline"])
        if ["runyard:", str(folder)] == (each.info["cmdline"] or [])[2:4]
    )
    return process


@pytest.fixture(scope="module")
def fuse_works(tmp_path_factory):
    """Found out without our code, so that a fault of ours cannot pass for a machine without FUSE."""
    folder = tmp_path_factory.mktemp("probe")
    command = [needs.program("rclone"), "mount", "--config=/dev/null", ":memory:", folder]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as probe:
        try:
            wait_for(lambda: os.path.ismount(folder) or probe.poll() is not None)
            return os.path.ismount(folder)
        finally:
            subprocess.run([needs.program("fusermount3"), "-uzq", folder], stderr=subprocess.DEVNULL)
            probe.terminate()


@pytest.fixture
def workspace(server):
    return new_workspace(server)


@pytest.fixture
def folder(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setitem(server.env, "XDG_STATE_HOME", str(tmp_path / "state"))
    yield (folder := tmp_path / "my mount")
    with suppress(RunyardError):
        Mount(folder).unmount(force=True)
    assert not fuse.is_mounted(folder)


@pytest.fixture
def can_mount(fuse_works, server, workspace, folder):
    if not fuse_works:
        refused = server.cli("workspace", "mount", workspace.name, folder)
        assert refused.returncode == 1 and "Mounting needs FUSE" in refused.stderr, refused.stderr
    return fuse_works


def test_rclone_reads_and_writes_without_fuse(server, workspace, tmp_path):
    remote = Remote(workspace.name, server.url + workspace.dav, "", True, server.headers["Authorization"])
    (tmp_path / "rclone.conf").write_text(remote.config())

    def rclone(*arguments, stdin=None):
        command = [needs.program("rclone"), f"--config={tmp_path}/rclone.conf", *map(str, arguments)]
        return subprocess.run(
            command, env=remote.environment(), input=stdin, stdout=subprocess.PIPE, check=True
        ).stdout

    fill(tmp_path / "up", FILES)
    os.utime(tmp_path / "up/a.txt", (1e9, 1e9))
    rclone("copy", tmp_path / "up", "runyard:first")
    rclone("moveto", "runyard:first", "runyard:moved")
    assert files_in(workspace.root / "moved") == FILES
    assert int((workspace.root / "moved/a.txt").stat().st_mtime) == 1e9
    rclone("copy", "runyard:moved", tmp_path / "down")
    assert files_in(tmp_path / "down") == FILES
    rclone("rcat", "runyard:piped", stdin=b"0123456789" * 100_000)  # of unknown length, so chunked
    assert rclone("cat", "--offset=999997", "runyard:piped") == b"789"
    rclone("purge", "runyard:moved")
    assert os.listdir(workspace.root) == ["piped"]


def test_a_lost_connection_leaves_the_old_file(server, workspace):
    fill(workspace.root, {"a": "old"})
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"PUT {workspace.dav}a HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n"
        connection.sendall(f"{head}Content-Length: 9000000\r\n\r\n".encode() + b"x" * 8_000_000)
        wait_for(lambda: len(os.listdir(workspace.root)) == 2)  # the new file, under another name
    assert server.http.put(workspace.dav + "%E9", content=b"x").status_code == 400
    wait_for(lambda: os.listdir(workspace.root) == ["a"])
    assert (workspace.root / "a").read_text() == "old"


def test_a_mount_shows_what_jobs_write_and_unmounting_sends_what_is_pending(
    server, workspace, folder, can_mount
):
    if not can_mount:
        return
    fill(workspace.root, {"run.sh": "old", "status": "busy"})
    (workspace.root / "run.sh").chmod(0o755)
    mounted = server.cli("workspace", "mount", "--mode", "RW", workspace.name, folder)
    assert mounted.returncode == 0, mounted.stderr
    assert files_in(folder) == {"run.sh": "old", "status": "busy"}
    assert server.token not in " ".join(rclone_behind(folder).cmdline())
    assert server.token not in str(files_in(folder.parent / "state"))
    with pytest.raises(RunyardError, match="is mounted at"):
        server.client.mount_workspace(workspace.name, folder)

    fill(workspace.root, {"status": "done", "from-job": "new"})
    wait_for(lambda: (folder / "from-job").exists() and (folder / "status").read_text() == "done", 20)
    with (folder / "run.sh").open("a") as script:
        script.write(" and new")
        script.flush()
        assert f"(process {os.getpid()})" in server.cli("workspace", "unmount", folder).stderr
    (folder / "from-job").rename(folder / "renamed")
    (folder / "status").unlink()
    fill(folder, FILES)
    server.client.unmount_workspace(folder)
    assert files_in(workspace.root) == FILES | {"run.sh": "old and new", "renamed": "new"}
    assert os.access(workspace.root / "run.sh", os.X_OK)
    assert os.listdir(folder) == [] and not list(folder.parent.glob("state/**/vfs"))
    assert "No workspace is mounted" in server.cli("workspace", "unmount", folder).stderr


def test_a_read_only_mount_in_the_foreground_ends_on_ctrl_c(server, workspace, folder, can_mount):
    if not can_mount:
        return
    fill(workspace.root, {"a": "a"})
    command = [BIN / "runyard", "workspace", "mount", workspace.name, folder, "--mode", "ro", "--foreground"]
    with subprocess.Popen(
        command, env=server.env | {"RUNYARD_HOME": str(server.home)}, stdout=subprocess.PIPE
    ) as running:
        try:
            assert b"read only" in running.stdout.readline()
            assert files_in(folder) == {"a": "a"}
            with pytest.raises(OSError) as refusal:
                (folder / "a").write_text("b")
            assert refusal.value.errno == errno.EROFS
        finally:
            running.send_signal(signal.SIGINT)
        assert running.wait(60) == 0
    assert os.listdir(folder) == []


def test_what_a_crash_leaves_unsent_goes_to_that_workspace_alone(server, workspace, folder, can_mount):
    if not can_mount:
        return
    mount = server.client.mount_workspace(workspace.name, folder)
    rclone = rclone_behind(folder)
    with suppress(OSError), (folder / "notes").open("w") as notes:  # closing fails once rclone is gone
        notes.write("precious")
        notes.flush()
        rclone.kill()
        wait_for(lambda: not rclone.is_running())
    with pytest.raises(RunyardError, match="the server lacks 1 file, such as notes"):
        mount.unmount()
    other = new_workspace(server)
    with server.client.mount_workspace(other.name, folder):
        assert os.listdir(folder) == []
    with server.client.mount_workspace(workspace.name, folder):
        pass
    assert (files_in(workspace.root), files_in(other.root)) == ({"notes": "precious"}, {})


@pytest.mark.full
def test_a_full_disk_keeps_both_the_old_file_and_the_new(tmp_path, folder, can_mount):
    if not can_mount:
        return
    with Server(tmp_path / "home") as server:
        workspace = new_workspace(server)
        fill(workspace.root, {"a": "old"})
        server.stop()
        server.env["RUNYARD_DISK_RESERVE"] = str(2 * shutil.disk_usage(tmp_path).total)
        server.start()
        mount = server.client.mount_workspace(workspace.name, folder)
        (folder / "a").write_text("newer")
        with pytest.raises(RunyardError, match=r"stays mounted.*a: The server's disk is full"):
            mount.unmount()
        assert (files_in(workspace.root), files_in(folder)) == ({"a": "old"}, {"a": "newer"})
        with pytest.raises(RunyardError, match="the server lacks 1 file"):
            mount.unmount(force=True)
        server.stop()
        del server.env["RUNYARD_DISK_RESERVE"]
        server.start()
        with server.client.mount_workspace(workspace.name, folder):
            pass
        assert files_in(workspace.root) == {"a": "newer"}


def test_what_stands_in_the_way_of_a_mount_is_named(server, workspace, folder, tmp_path, monkeypatch):
    def refusal(where=folder, **options):
        with pytest.raises(RunyardError) as refused:
            server.client.mount_workspace(workspace.name, where, **options)
        return str(refused.value)

    fill(tmp_path, {"full/a": "a"})
    assert "neither rw nor ro" in refusal(mode="rx")
    assert "is not empty" in refusal(tmp_path / "full")
    assert "is a file" in refusal(tmp_path / "full/a")
    monkeypatch.setattr(fuse, "DEVICE", tmp_path / "no-device")
    assert "FUSE, which cannot be used here" in refusal()
    rclone = needs.program("rclone")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs rclone" in refusal()
    Path(tmp_path, "rclone").symlink_to(rclone)
    assert "Install the package fuse3" in refusal()
    assert not folder.exists()


def test_a_read_only_share_cannot_be_mounted_for_writing(server, workspace, folder):
    made = server.manage(
        "shell",
        "--no-imports",
        "-c",
        f"""
from jobs.accounts.actions import create_token
from jobs.accounts.models import Membership, User
from jobs.storage.actions.workspaces import share
from jobs.storage.models import Workspace
workspace = Workspace.objects.get(name="{workspace.name}")
guest = User.objects.create_user("{workspace.name}")
Membership.objects.create(user=guest, team=workspace.team, role="member")
share(workspace.owner, workspace, mode="ro")
print(create_token(guest, "test"))""",
    )
    with Client(server.url, made.stdout.strip()) as guest, pytest.raises(RunyardError, match="--mode ro"):
        guest.mount_workspace(workspace.name, folder)
