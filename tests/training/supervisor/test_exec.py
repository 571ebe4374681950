"""Commands run in a live job through its door."""

import json
import os
from contextlib import suppress

import psutil
import pytest

from tests.support.replicas import open_bench, survivors
from tests.support.waiting import wait_for
from training.supervisor import frames

WAITS = "echo up; until [ -e done ]; do sleep 0.02; done"


class Visitor:
    def __init__(self, job, *argv, terminal=None):
        self.stream, self.answer = job.knock(exec=argv, terminal=terminal)
        self.received = {frames.STDOUT: b"", frames.STDERR: b""}
        self.last = None

    def send(self, data):
        self.stream.write(data)
        self.stream.flush()

    def type(self, data):
        self.send(frames.frame(frames.STDIN, data))

    def read(self, until=None):
        """Up to that output, or to the last message."""
        while not self.last and not (until and until in self.received[frames.STDOUT]):
            channel, size = frames.HEADER.unpack(self.stream.read(frames.HEADER.size))
            payload = self.stream.read(size)
            if channel != frames.CONTROL:
                self.received[channel] += payload
            elif (message := json.loads(payload))["type"] != "ack":
                self.last = message
                self.stream.close()
        return self.received[frames.STDOUT]


def sleepers(job, count):
    def find():
        with suppress(psutil.Error):
            found = [each for each in job.processes() if each.cmdline() == ["sleep", "600"]]
            return len(found) == count and found

    return wait_for(find)


def test_a_command_has_the_jobs_mounts_variables_folder_and_network(each_mode):
    isolated = each_mode.mode != "none"
    look = 'cat "$DATA/file"; echo $A; pwd; readlink /proc/self/ns/net; grep CapEff /proc/self/status'
    mounts = [each_mode.mount("/data")]
    job = each_mode.start(f"{look}; {WAITS}", mounts=mounts, env={"A": "b"}, own_network=isolated)
    job.until_printed("up")
    visitor = Visitor(job, "sh", "-c", f"{look}; cat >&2; exit 3")
    visitor.type(bytes(range(256)))
    visitor.send(frames.control("eof"))
    assert visitor.read().decode() + "up\n" == job.log()
    assert job.log().startswith("content\nb\n")
    assert (visitor.received[frames.STDERR], visitor.last) == (bytes(range(256)), {"type": "exit", "code": 3})


def test_the_shell_gets_a_real_terminal(each_mode):
    job = each_mode.start(WAITS).until_printed("up")
    shell = Visitor(job, terminal={"rows": 30, "columns": 100, "name": "vt100"})
    shell.type(b"echo $TERM $(stty size) $(tty)\n")
    assert b"vt100 30 100 /dev/pts/" in shell.read(until=b"100 /dev/pts/")
    shell.send(frames.control("resize", rows=40, columns=120))
    shell.type(b"sleep 600\n")
    sleepers(job, 1)
    shell.type(b"\x03")
    shell.read(until=b"^C")
    shell.type(b"echo $? $(stty size); exit 5\n")
    assert b"130 40 120" in shell.read()
    assert shell.last == {"type": "exit", "code": 5}


@pytest.mark.parametrize("end", ["exit", "stopped"])
def test_what_exec_started_neither_holds_up_the_jobs_end_nor_changes_it(each_mode, end):
    # With this much grace, anything that held the job up would hang the test.
    job = each_mode.start(WAITS, grace_seconds=3600).until_printed("up")
    detached = Visitor(job, "sh", "-c", "trap '' TERM HUP; setsid sleep 600 &")
    detached.read()
    stubborn = Visitor(job, "sh", "-c", "trap '' TERM HUP; sleep 600; :")
    processes = sleepers(job, 2)
    if end == "exit":
        (job.results / "done").touch()
    else:
        job.stop()
    record = job.wait()
    assert (record.cause, record.exit_code) == (end, 0 if end == "exit" else 143)
    assert not survivors(processes)
    stubborn.read()
    assert stubborn.last == {"type": "error", "message": "The job ended, and the command with it."}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("exec"), "namespaces") as bench:
        yield bench.start(WAITS, files={"notes.txt": ""}).until_printed("up")


def test_acks_that_follow_the_last_message_do_not_reset_the_connection(job):
    visitor = Visitor(job, "echo", "last words")
    assert b"last words" in visitor.stream.read()
    for _ in range(1000):
        visitor.send(frames.control("ack", bytes=1))
    visitor.stream.close()


@pytest.mark.parametrize("trap", [":", pytest.param("trap '' HUP", marks=pytest.mark.full)])
def test_a_command_ends_when_its_visitor_leaves_even_with_input_unread(job, trap):
    visitor = Visitor(job, "sh", "-c", f"{trap}; sleep 600 & sleep 600; :")
    processes = sleepers(job, 2)
    for _ in range(8):
        visitor.type(bytes(frames.MAX_PAYLOAD_BYTES))
    visitor.stream.close()
    wait_for(lambda: not survivors(processes))
    assert not job.status().exit


def test_output_stops_at_the_window_until_it_is_acknowledged(job):
    size = 3 * frames.WINDOW_BYTES
    visitor = Visitor(job, "sh", "-c", f"head -c {size} /dev/zero; touch written")
    visitor.read(until=bytes(frames.WINDOW_BYTES))
    assert Visitor(job, "ls").read() == b"notes.txt\n"
    visitor.send(frames.control("ack", bytes=size))
    assert len(visitor.read()) == size
    os.unlink(job.results / "written")


@pytest.mark.parametrize(
    ("program", "code", "words"),
    [("nope", 127, 'no program "nope"'), ("ls -l", 127, "sh -c"), ("./notes.txt", 126, "Permission denied")],
)
def test_a_program_that_cannot_run_is_named(job, program, code, words):
    visitor = Visitor(job, program)
    visitor.stream.close()
    assert visitor.answer["code"] == code
    assert words in visitor.answer["error"]


def test_death_by_a_signal_reads_as_in_a_shell(job):
    visitor = Visitor(job, "sh", "-c", "kill -PIPE $$")
    visitor.read()
    assert visitor.last == {"type": "exit", "code": 141}


@pytest.mark.parametrize(
    "message", [frames.frame(9, b""), frames.frame(frames.CONTROL, b"[]"), frames.control("ack", bytes="x")]
)
def test_a_bad_message_ends_only_the_visit(job, message):
    visitor = Visitor(job, "cat")
    visitor.send(message)
    visitor.read()
    assert "not understood" in visitor.last["message"]
    assert not job.status().exit
