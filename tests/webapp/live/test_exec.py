"""`job exec` from the command line and the client, through a real server."""

import fcntl
import hashlib
import io
import json
import os
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from runyard.errors import CannotRun, RunyardError
from tests.support.people import newcomer
from tests.support.server import BIN
from tests.support.waiting import wait_for


def running(server, client=None, **spec):
    job = (client or server.client).submit({"name": "test", "command": "sleep 600", **spec})["id"]
    wait_for(lambda: server.state(job) == "running")
    return job


def start_cli(server, *arguments, **options):
    env = server.env | {"RUNYARD_HOME": str(server.home), "TERM": "vt100"}
    return subprocess.Popen([BIN / "runyard", "job", "exec", *map(str, arguments)], env=env, **options)


def has_sleeper(server, job):
    return b"sleep\x00777" in server.client.exec(job, "cat /proc/[0-9]*/cmdline").stdout


def test_the_cli_passes_bytes_arguments_and_the_exit_code(server):
    job, data = running(server, env={"WHO": "é"}), os.urandom(3 << 20)
    line = 'cat; echo "$WHO $1" >&2; exit 7'
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with start_cli(server, job, "--", "sh", "-c", line, "sh", "--token=a b", **pipes) as cli:
        out, errors = cli.communicate(data)
    assert (out == data, errors.decode(), cli.returncode) == (True, "é --token=a b\n", 7)
    entry = next(server.client.audit(action="job.exec"))
    assert (entry["subject"], entry["detail"]) == (f"{job} test", "sh")

    missing = server.cli("job", "exec", job, "--", "nope", stdin="")
    assert (missing.returncode, missing.stderr) == (127, 'Error: The job has no program "nope".\n')


def test_the_cli_takes_a_number_or_last(server):
    job = running(server)
    assert (
        server.cli("job", "exec", "--last", "--", "printenv", "RUNYARD_JOB_ID", stdin="").stdout == f"{job}\n"
    )
    for wrong in ([job, "--last"], ["--", "true"]):
        refused = server.cli("job", "exec", *wrong, stdin="")
        assert (refused.returncode, "Give a job's ID or --last." in refused.stderr) == (2, True)


def test_the_client_runs_lines_and_shells_and_leaves_input_unread(server):
    job, client = running(server), server.client
    assert client.exec(job, "pwd; exit 2").returncode == 2
    assert client.exec(job, stdin=b"echo $RUNYARD_JOB_ID").stdout == f"{job}\n".encode()
    with open("/dev/zero", "rb") as endless:
        assert client.exec(job, ["head", "-c", "5"], stdin=endless).stdout == bytes(5)
    sink = io.BytesIO()
    assert client.exec(job, ["tty"], stdout=sink, terminal=True).stdout == b""
    assert sink.getvalue().startswith(b"/dev/pts/")
    with pytest.raises(CannotRun, match="Permission denied"):
        client.exec(job, ["/etc/passwd"])
    for command, words in [(["a\0b"], "command.0"), (["x" * 70000], "64 KiB"), (["\udcff"], "UTF-8")]:
        with pytest.raises(RunyardError, match=words):
            client.exec(job, command)


def test_input_that_fails_is_not_taken_for_complete(server):
    class Failing(io.RawIOBase):
        def read(self, size):
            raise OSError("the disk is gone")

    with pytest.raises(OSError, match="disk is gone"):
        server.client.exec(running(server), ["cat"], stdin=Failing())


@contextmanager
def in_terminal(server, *arguments):
    master, device = os.openpty()
    termios.tcsetwinsize(device, (31, 101))
    before, seen = termios.tcgetattr(device), bytearray()

    def expect(text, after=b""):
        os.write(master, after)
        while text not in seen:
            assert select.select([master], [], [], 60)[0], seen
            seen.extend(os.read(master, 4096))

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    take = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # noqa: E731
    with start_cli(server, *arguments, **streams, start_new_session=True, preexec_fn=take) as cli:
        try:
            wait_for(lambda: termios.tcgetattr(device) != before)
            yield cli, expect, device
        finally:
            cli.kill()
    assert termios.tcgetattr(device) == before
    os.close(master)
    os.close(device)


def test_a_terminal_is_raw_follows_its_size_and_is_put_back(server):
    job = running(server)
    with in_terminal(server, job) as (cli, expect, device):
        expect(b"vt100 31 101", after=b"echo $TERM $(stty size)\r")
        termios.tcsetwinsize(device, (40, 120))
        expect(b"40 120", after=b"stty size\r")
        expect(b"sleep 777", after=b"sleep 777\r")
        wait_for(lambda: has_sleeper(server, job))
        expect(b"^C", after=b"\x03")
        expect(b"code 130", after=b"echo code $?; exit 4\r")
        assert cli.wait(60) == 4
    with in_terminal(server, job) as (cli, _, _):
        cli.terminate()
        assert cli.wait(60) == 143


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.full)])
def test_the_command_ends_with_a_client_whose_pipes_are_both_full(server, number):
    job = running(server)
    with (
        open("/dev/zero", "rb") as endless,
        start_cli(
            server, job, "--", "sh", "-c", "sleep 777 & yes", stdin=endless, stdout=subprocess.PIPE
        ) as cli,
    ):
        wait_for(lambda: has_sleeper(server, job))
        cli.send_signal(number)
        wait_for(lambda: not has_sleeper(server, job))
    assert server.state(job) == "running"


@pytest.mark.full
def test_a_reader_that_stalls_for_longer_than_a_ping_loses_nothing(server):
    job, size = running(server), 20 << 20
    with start_cli(
        server, job, "--", "head", "-c", size, "/dev/zero", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as cli:
        with pytest.raises(subprocess.TimeoutExpired):
            cli.wait(45)
        assert hashlib.md5(cli.stdout.read()).digest() == hashlib.md5(bytes(size)).digest()
    assert cli.returncode == 0


def test_a_job_that_does_not_run_says_so(server):
    job = running(server, instance="cpu.4")
    queued = server.submit("true")
    with pytest.raises(RunyardError, match="still queued"):
        server.client.exec(queued, ["true"])
    with server.socket(f"/ws/jobs/{job}/exec/") as socket:
        socket.send(json.dumps({"type": "start", "command": ["cat"]}))
        assert json.loads(socket.recv(60)) == {"type": "started"}
        server.client.kill(job)
        assert "job ended" in json.loads(socket.recv(60))["message"]
    assert server.wait(job)["state"] == "killed"
    with pytest.raises(RunyardError, match=r"has ended \(killed\)"):
        server.client.exec(job, ["true"])
    with pytest.raises(RunyardError, match="no job 99999"):
        server.client.exec(99999, ["true"])


def test_only_those_whom_access_allows_enter_and_only_while_it_does(server):
    member, viewer = newcomer(server, "default"), newcomer(server, "default", "viewer")
    private, shared = running(server), running(server, access="team")
    for client, job, words in [(member, private, "owner, admin"), (viewer, shared, "not to its viewers")]:
        with pytest.raises(RunyardError, match=words):
            client.exec(job, ["true"])

    class Demoting(io.BytesIO):
        def write(self, data):
            server.client.set_role(member.me()["username"], "viewer", team="default")

    with pytest.raises(RunyardError, match="no longer"):
        member.exec(shared, "echo in; sleep 777", stdout=Demoting())
    wait_for(lambda: not has_sleeper(server, shared))


def test_a_cookie_counts_only_from_the_dashboards_origin(server):
    job = running(server, ports=[8888])
    with httpx.Client(trust_env=False) as browser:
        browser.get(server.sign_in_link())
        cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}
    with server.socket(f"/ws/jobs/{job}/exec/", cookie, origin=server.url) as socket:
        socket.send("{}")
        assert "not a valid `start`" in json.loads(socket.recv(60))["message"]
    jobs_own = server.client.job(job)["ports"][0]["url"].rstrip("/")
    with pytest.raises(InvalidStatus, match="403"):
        server.socket(f"/ws/jobs/{job}/exec/", cookie, origin=jobs_own)
