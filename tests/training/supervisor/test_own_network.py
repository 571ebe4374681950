"""A job with ports has a network of its own, and only the door leads into it."""

import socket

import pytest

from tests.support.replicas import free_port, survivors
from tests.support.waiting import wait_for
from training.supervisor import outbound

GREETER = """
import os, selectors, socket
selector = selectors.DefaultSelector()
for place in os.environ["PLACES"].split():
    host, _, port = place.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    selector.register(socket.create_server((host, int(port)), family=family), selectors.EVENT_READ)
while True:
    for key, _ in selector.select():
        with key.fileobj.accept()[0] as visitor:
            print("visited")
            visitor.sendall(f"{os.environ['RUNYARD_JOB_NAME']} {visitor.getsockname()[1]}".encode())
"""


def greeter(bench, *places, **fields):
    ports = [int(place.rpartition(":")[2]) for place in places]
    fields = {"ports": ports, "own_network": True, **fields}
    return bench.python(GREETER, env={"PLACES": " ".join(places)}, **fields).until_answering(*ports)


def greeting(replica, port):
    stream, answer = replica.knock(port=port)
    with stream:
        return stream.read().decode() if answer.get("ok") else answer["error"]


def test_the_door_reaches_every_kind_of_listener_and_the_hosts_port_stays_closed(sandbox):
    port = free_port()
    job = greeter(sandbox, f"0.0.0.0:{port}", "127.0.0.1:80", "::1:6006")
    assert [greeting(job, each) for each in (port, 80, 6006)] == [f"test {port}", "test 80", "test 6006"]
    assert "does not expose" in greeting(job, 7)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    job.stop().wait()
    assert job.log() == "visited\n" * 3  # looking for the ports made no connection


def test_two_jobs_use_one_port_and_no_other_job_reaches_it(sandbox):
    port = free_port()
    first, second = (greeter(sandbox, f"0.0.0.0:{port}", name=name) for name in ("first", "second"))
    assert (greeting(first, port), greeting(second, port)) == (f"first {port}", f"second {port}")
    look = f"(echo >/dev/tcp/127.0.0.1/{port}) 2>&1 | grep -om1 refused; "
    look += f"test -e {first.spool.door} || echo no door"
    for fields in ({}, {"ports": [port], "own_network": True}):
        assert sandbox.start(look, **fields).succeed() == "refused\nno door\n"


def test_a_port_that_closes_stops_answering(each_mode):
    port = free_port()
    source = f"import os, socket, time\nlistener = socket.create_server(('', {port}))\n"
    source += "while not os.path.exists('close'): time.sleep(0.01)\nlistener.close()\ntime.sleep(600)"
    job = each_mode.python(source, ports=[port], own_network=each_mode.mode != "none").until_answering(port)
    (job.results / "close").touch()
    job.until_answering()
    assert greeting(job, port) == f"Nothing listens on port {port}."


def test_the_operators_interface_names_give_way_and_the_hostname_resolves(sandbox, monkeypatch):
    for name in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"):
        monkeypatch.setenv(name, "ib0")
    source = "import os, socket\nsocket.create_server((socket.gethostname(), 8888))\n"
    source += "print(os.environ['NCCL_SOCKET_IFNAME'], os.environ['GLOO_SOCKET_IFNAME'])"
    assert sandbox.python(source, ports=[8888], own_network=True).succeed() == "lo lo\n"


@pytest.mark.full
def test_ranks_meet_inside(sandbox):
    script = "import torch, torch.distributed as d\nd.init_process_group('gloo')\n"
    script += "x = torch.ones(1)\nd.all_reduce(x)\nprint('sum', int(x))\nd.destroy_process_group()"
    job = sandbox.start(files={"a.py": script}, script="a.py", processes=2, ports=[6006], own_network=True)
    assert job.succeed().count("sum 2") == 2


@pytest.mark.full
def test_traffic_is_counted_inside(sandbox):
    source = "import socket\nvisitor = socket.create_server(('', 8888)).accept()[0]\n"
    source += "visitor.sendall(bytes(1 << 20))\nvisitor.recv(1)"
    job = sandbox.python(source, ports=[8888], own_network=True).until_answering(8888)
    with job.knock(port=8888)[0] as stream:
        stream.read(1 << 20)
        job.until(
            lambda: any(e["devices"]["job"]["network_send_bytes_per_second"] for e in job.events("sample"))
        )


def test_a_killed_dialler_is_a_notice_and_the_job_goes_on(sandbox):
    job = greeter(sandbox, "0.0.0.0:8888")
    (dialler,) = [child for child in job.supervisor().children() if not child.children()]
    dialler.kill()
    job.until(lambda: "closed its ports" in job.notices())
    assert job.stop().wait().cause == "stopped"


def test_nothing_outlives_a_killed_supervisor(sandbox):
    job = greeter(sandbox, "0.0.0.0:8888")
    processes = job.processes()
    job.supervisor().kill()
    assert job.wait().cause == "lost"
    wait_for(lambda: not survivors(processes))


def test_a_missing_way_out_and_a_proxy_on_loopback_are_notices(sandbox, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3128")
    job = sandbox.start("true", ports=[8888], own_network=True, outbound="no-such-program")
    job.succeed()
    assert "offline: no-such-program is not installed" in job.notices()
    assert "https_proxy" in job.notices()


def test_only_addresses_on_loopback_are_pointed_out():
    on_loopback = {
        "HTTP_PROXY": "localhost:3128",
        "MLFLOW_TRACKING_URI": "http://[::1]:5000",
        "PIP_EXTRA_INDEX_URL": "https://a.example.com/simple http://user:word@127.0.0.2/simple",
    }
    others = {
        "NO_PROXY": "localhost",
        "HF_ENDPOINT": "https://localhost.example.com",
        "MASTER_ADDR": "127.0.0.1",
    }
    assert outbound.pointing_at_loopback(on_loopback | others) == sorted(on_loopback)


def test_without_a_sandbox_the_job_is_refused_and_not_left_open(bench):
    record = bench.start("true", ports=[8888], own_network=True).wait()
    assert record.cause == "setup"
    assert "network of its own" in record.message
