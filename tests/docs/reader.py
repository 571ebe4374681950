"""Someone who types the manual's commands."""

import io
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import takewhile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from runyard import Client
from runyard.client import FINAL_STATES
from tests.docs import manual
from tests.support import command_lines
from tests.support.people import unique
from tests.support.server import Server
from tests.support.waiting import wait_for

# The examples' jobs exist beforehand, under their own numbers.
RUNNING_JOB, SQUAD_JOB, LAST_JOB = 12, 13, 15
SHELL_SYNTAX = re.compile(r"[<>|&;$]")


class Reader:
    """The node is drained unless a command waits for its job, so a job is accepted and costs nothing."""

    def __init__(self, server, folder, places, password):
        self.server, self.client, self.folder = server, server.client, folder
        self.places, self.password = places, password
        self.node = self.client.fleet()[0]["name"]
        self.newest_job = LAST_JOB

    def run(self, command, *, interrupt=False, in_job=False):
        """With `interrupt`, Ctrl-C is pressed once the command begins to wait for its job."""
        text = self.localised(command.text)
        if f"--job {SQUAD_JOB}" in text or "workspace download bert" in text:
            assert self.server.wait(SQUAD_JOB)["state"] == "succeeded", self.server.text(SQUAD_JOB)
        if "workspace download bert" in text:  # what the lab's scripts, which are not run, leave there
            trained = self.server.results(SQUAD_JOB) / "model"
            self.client.upload_to_workspace("bert", trained, into="SQuAD/TIMESTAMP/model")
        with self._watching_waits(interrupt):
            if in_job:
                done = self.client.exec(
                    RUNNING_JOB, ["python", "-c", text] if command.language == "python" else text
                )
                assert done.returncode == 0, done.stdout + done.stderr
            elif command.language == "python":
                with redirect_stdout(io.StringIO()), suppress(*[KeyboardInterrupt] * interrupt):
                    exec(text, {})
            else:
                output = self._type(text, interrupt)
                assert command.output in (None, output), output
        self._check_and_end_new_jobs()

    def localised(self, text):
        if text.startswith("runyard-server"):  # a synopsis is run with all of its [options]
            text = re.sub(r"(?<= )\[([^]]+)\]", r"\1", text)
        return manual.localised(text, self.places)

    def _type(self, line, interrupt):
        if re.search(r"runyard-server up\b", line):
            return self._start_a_server(line)
        typed = self._answer_to(line)
        if line.startswith("runyard ") and not SHELL_SYNTAX.search(line):
            return _call_in_process(shlex.split(line)[1:], typed, interrupt)
        return in_a_shell(line, input=typed)

    def _answer_to(self, line):
        if line.startswith("runyard login"):
            return self.client.create_token("typed")["token"]
        if "changepassword" in line:
            return f"{self.password}\n" * 2
        return "exit" if " exec " in line else self.password

    def _start_a_server(self, line):
        """Beside the one that is running, so on another port and by default in another home."""
        flags = shlex.split(re.sub(r"--port \d+", "", line.partition("runyard-server up")[2]))
        home = self.folder.parent / "other-home"
        if "--home" in flags:
            at = flags.index("--home")
            home, flags = Path(flags[at + 1]).absolute(), flags[:at] + flags[at + 2 :]
        with Server(home, *flags) as other:
            return other.output()

    @contextmanager
    def _watching_waits(self, interrupt):
        waited = []

        def watched(method):
            def call(client, *arguments, **options):
                if client is not self.client and options.get("follow", method.__name__ != "logs"):
                    waited.append(method)
                    if interrupt:
                        raise KeyboardInterrupt
                    self.client.drain_node(self.node, False)
                return method(client, *arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for name in ("wait", "wait_for_pipeline", "logs"):
                patch.setattr(Client, name, watched(getattr(Client, name)))
            try:
                yield
            finally:
                if waited:
                    self.client.drain_node(self.node)
        assert waited or not interrupt, "It waits for nothing."

    def _check_and_end_new_jobs(self):
        """The preflight stands in for the run of a job that has not started."""
        pipelines = [each["id"] for each in self.client.pipelines() if each["state"] == "running"]
        wait_for(lambda: all(map(self._has_a_queued_step, pipelines)))
        jobs = list(takewhile(lambda job: job["id"] > self.newest_job, self.client.jobs()))
        self.newest_job = max([self.newest_job, *(job["id"] for job in jobs)])
        unfinished = [job for job in jobs if job["state"] not in FINAL_STATES]
        specs = [self.client.job(job["id"])["spec"] for job in unfinished[:1]]  # a sweep's others are alike
        warnings = [each for spec in specs for each in self.client.check(spec)["warnings"]]
        for job in unfinished:
            self.client.kill(job["id"])
        for job in unfinished:
            self.server.wait(job["id"])
        for pipeline in pipelines:
            self.client.wait_for_pipeline(pipeline, timeout=60)
        assert [job["state"] for job in jobs if job["state"] == "failed"] == []
        assert [each for each in warnings if each["check"] != "disk_space"] == []

    def _has_a_queued_step(self, pipeline):
        return any(step["state"] == "queued" for step in self.client.pipeline(pipeline)["steps"])


def in_a_shell(line, **options):
    # In a session of its own, so that a prompt for a password finds no terminal.
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=200,
        **options,
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def type_at(client, lines):
    """Runs `runyard` commands against the client's server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNYARD_URL", client.url)
        patch.setenv("RUNYARD_TOKEN", client.create_token(unique("typed"))["token"])
        for line in lines:
            program, *words = shlex.split(line)
            assert program == "runyard"
            _call_in_process(words, "", interrupt=False)


def _call_in_process(words, typed, interrupt):
    """Most of a second quicker than a process, and than building the command's tree again."""
    on_sigterm = signal.getsignal(signal.SIGTERM)  # `job exec` sets its own
    with CliRunner().isolation(input=typed) as (stdout, _, both), pytest.raises(SystemExit) as end:
        try:
            command_lines.ROOT.main(words, "runyard")
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
            sys.stdout.flush()
            sys.stderr.flush()
            output, everything = stdout.getvalue().decode(), both.getvalue().decode()
    assert end.value.code in ((0, 130) if interrupt else (0,)), everything
    return output
