"""A job's way out. Each test's node is a network namespace with its own servers and no other neighbour."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jobs.executors.local import LocalExecutor
from tests.support import needs
from tests.support.replicas import SANDBOXES, open_bench, survivors
from tests.support.waiting import wait_for
from training.supervisor import interpreter, networking, outbound

NODE = """
mount --bind "$1" /etc/resolv.conf
ip link set lo up
ip link add name lan type veth peer name unplugged
ip address add 203.0.113.1/24 dev lan
ip link set lan up
ip link set unplugged up
ip route add default via 203.0.113.2
exec "$2" -c "$3"
"""
# A resolver on loopback, as systemd's is, and two servers that greet.
SERVERS = r"""
import select, socket, sys
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.53", 53))
servers = [socket.create_server(place) for place in [("203.0.113.1", 8000), ("127.0.0.1", 9000)]]
print("ready", flush=True)
while sys.stdin not in (ready := select.select([sys.stdin, resolver, *servers], [], [])[0]):
    if ready[0] is resolver:
        query, asker = resolver.recvfrom(512)
        known = query[12:].startswith(b"\x05files\x04corp\x07example\0\0\1")
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([known]) + bytes(4)
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("203.0.113.1")
        resolver.sendto(head + query[12:] + record * known, asker)
    else:
        with ready[0].accept()[0] as visitor:
            visitor.sendall(b"hello")
"""
TRIES = """
import socket, time
def greeting(host, port):
    try:
        return socket.create_connection((host, port), 1).recv(5).decode() or "closed"
    except OSError:
        return "closed"
ways_to_loopback = ("127.0.0.1", "198.51.100.2", "198.51.100.3")
print(greeting("files", 8000), *(greeting(host, 9000) for host in ways_to_loopback))
listener = socket.create_server(("", 8888))
time.sleep(600)
"""
# Root without the right to mount takes an ordinary user's path, through a user namespace.
POWERS = {"root": [], "user namespace": ["setpriv", "--bounding-set", "-sys_admin"]}


class Prefixed(LocalExecutor):
    def __init__(self, prefix):
        self.prefix = prefix

    def render(self, spool, launch):
        return [*self.prefix, *super().render(spool, launch)]


def need_root():
    if os.getuid() != 0 or not os.path.exists("/dev/net/tun"):
        pytest.skip("needs root and /dev/net/tun")


@pytest.fixture(scope="module")
def on_node(tmp_path_factory):
    """The words that run a command on the node."""
    need_root()
    needs.program("ip")
    resolvers = tmp_path_factory.mktemp("node") / "resolv.conf"
    resolvers.write_text("nameserver 127.0.0.53\nsearch corp.example\n")
    command = ["unshare", "--net", "--mount", "sh", "-ec", NODE, "sh", resolvers, sys.executable, SERVERS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        assert node.stdout.readline() == b"ready\n"
        yield ["nsenter", "--net", "--mount", f"--target={node.pid}"]


@pytest.fixture(params=outbound.PROGRAMS)
def program(request):
    needs.program(request.param)
    return request.param


def is_open(on_node, port):
    return subprocess.run([*on_node, "bash", "-c", f": 2>&- >/dev/tcp/127.0.0.1/{port}"]).returncode == 0


@pytest.mark.parametrize(
    ("mode", "powers"),
    [
        pytest.param(mode, powers, marks=pytest.mark.full if index or powers == "root" else ())
        for index, mode in enumerate(SANDBOXES)
        for powers in POWERS
    ],
)
def test_a_job_reaches_out_by_name_from_its_first_moment_but_not_the_nodes_loopback(
    tmp_path, on_node, program, mode, powers
):
    with open_bench(tmp_path, mode, Prefixed(on_node + POWERS[powers])) as bench:
        job = bench.python(TRIES, ports=[8888], own_network=True, outbound=program).until_answering(8888)
        assert (job.until_printed("\n").log(), job.notices()) == ("hello closed closed closed\n", "")
        assert (is_open(on_node, 9000), is_open(on_node, 8888)) == (True, False)
        processes = job.processes()
        job.stop().wait()
        assert (survivors(processes), job.notices()) == ([], "")


@pytest.mark.full
@pytest.mark.parametrize("victim", ["supervisor", "helper"])
def test_a_helpers_death_is_a_notice_and_the_supervisors_leaves_nothing(tmp_path, on_node, program, victim):
    with open_bench(tmp_path, "namespaces", Prefixed(on_node)) as bench:
        job = bench.start("echo up; sleep 600", ports=[8888], own_network=True, outbound=program)
        processes = job.until_printed("up").processes()
        (helper,) = [
            each for each in processes if each.name().startswith(program[:4]) or "passt" in each.name()
        ]
        if victim == "helper":
            helper.kill()
            job.until(lambda: f"offline from now on: {program} ended" in job.notices())
            assert job.stop().wait().cause == "stopped"
        else:
            job.supervisor().kill()  # and no server looks, which would clean up after it
        wait_for(lambda: not survivors(processes))


@pytest.mark.full
def test_the_trial_passes_over_a_program_that_fails(tmp_path, on_node):
    (tmp_path / "slirp4netns").write_text("#!/bin/sh\necho 'seccomp failed' >&2")
    (tmp_path / "slirp4netns").chmod(0o755)
    code = "import json; from training.supervisor.networking import detect\n"
    code += "print(json.dumps([vars(detect('namespaces', wanted)) for wanted in (None, 'slirp4netns')]))"
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    free, forced = json.loads(subprocess.check_output([*on_node, sys.executable, "-c", code], env=env))
    assert free == {"own_network": True, "outbound": "pasta", "network_advice": ""}
    assert (forced["own_network"], forced["outbound"]) == (True, "")
    assert "slirp4netns ended (seccomp failed)" in forced["network_advice"]


@pytest.mark.parametrize(("way_out", "flag"), [("", "1"), ("slirp4netns", "")])
def test_the_hubs_client_is_told_when_there_is_no_way_out(tmp_path, monkeypatch, way_out, flag):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    with open_bench(tmp_path, SANDBOXES[0]) as bench:
        job = bench.start('echo "[$HF_HUB_OFFLINE]"', ports=[80], own_network=True, outbound=way_out)
        assert job.succeed() == f"[{flag}]\n"


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    assert not networking.detect("none").own_network
    with pytest.raises(ValueError, match="slirp4netns, pasta, none"):
        networking.detect("none", "vpnkit")
    monkeypatch.setenv("PATH", str(tmp_path))
    found = networking.detect("namespaces")
    assert (found.own_network, found.outbound) == (True, "")
    assert "install slirp4netns or pasta" in found.network_advice


class AsNobody(LocalExecutor):
    """With the system's Python and a copy of the supervisor, since ours may lie under root's home."""

    def __init__(self, folder, on_node):
        self.folder, self.on_node = folder, on_node
        shutil.copytree(interpreter.PACKAGES["training"], folder / "code/training")
        shutil.copytree(interpreter.PACKAGES["runyard"], folder / "code/runyard")

    def render(self, spool, launch):
        subprocess.run(["chown", "-R", "65534:65534", self.folder], check=True)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        main = self.folder / "code/training/supervisor/__main__.py"
        return [*self.on_node, *nobody, needs.program("/usr/bin/python3"), "-EP", main, spool.folder]


@pytest.mark.parametrize("mode", SANDBOXES)
def test_an_ordinary_user_gets_the_network_the_door_and_exec(on_node, mode):
    may_open_tun = os.stat("/dev/net/tun").st_mode & 0o006 == 0o006
    with (
        tempfile.TemporaryDirectory() as folder,
        open_bench(Path(folder), mode, AsNobody(Path(folder), on_node)) as bench,
    ):
        job = bench.start(
            "exec python -m http.server 80", ports=[80], own_network=True, outbound="slirp4netns"
        )
        with job.until_answering(80).knock(port=80)[0] as stream:
            stream.write(b"GET / HTTP/1.0\r\n\r\n")
            stream.flush()
            assert b"200 OK" in stream.readline()
        with job.knock(exec=["id", "-u"], terminal={"rows": 1, "columns": 1, "name": "dumb"})[0] as stream:
            assert b"65534" in stream.read()
        assert not is_open(on_node, 80)
        assert ("offline" in job.notices() and "/dev/net/tun" in job.notices()) != may_open_tun
