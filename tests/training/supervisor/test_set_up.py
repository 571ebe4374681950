"""Set-up as a whole, with a step that runs the job's STEP variable as a command."""

import sys

import pytest

from jobs.executors.local import LocalExecutor
from tests.support.replicas import MODES, open_bench, survivors
from training.supervisor import interpreter
from training.supervisor.launch import Secrets

SUPERVISOR = """
import os, sys
from dataclasses import replace
sys.path.append(sys.argv[2])
from training.supervisor import set_up, steps, supervise
from training.supervisor.launch import SetupError

def provide(step):
    launch = step.launch
    set_up.SILENCE_SECONDS = float(launch.env.get("SILENCE", 3600))
    with step.phase("code"):
        if launch.name == "outside":
            finished = step.run(["/bin/sh", "-c", launch.env["STEP"]], {**os.environ, **launch.secrets.env})
        else:
            finished = step.run_inside(replace(launch, command=launch.env["STEP"]))
        if finished.code:
            raise SetupError(finished.output.strip())

steps.needed_by = lambda launch: [provide]
supervise.main(sys.argv[1])
"""
LINGERING = "sleep 600 & echo waiting; wait"


class WithStep(LocalExecutor):
    def render(self, spool, launch):
        return [sys.executable, "-c", SUPERVISOR, str(spool.folder), f"{interpreter.SUPERVISOR}/../.."]


@pytest.fixture(params=["outside", *MODES])
def start(request, tmp_path):
    with open_bench(tmp_path, request.param.replace("outside", "none"), WithStep()) as bench:
        yield lambda step, env=(), **fields: bench.start(
            "echo job", name=request.param, env={"STEP": step, **dict(env)}, **fields
        )


def test_its_output_is_a_phase_of_the_log_before_the_jobs(start):
    replica = start("printf 'step\\nunfinished'")
    assert replica.succeed() == "step\nunfinished\njob\n"
    assert replica.log(phase="code") == "step\nunfinished\n"
    assert [event["name"] for event in replica.events("phase")] == ["code"]


def test_a_failure_names_its_phase_and_no_secret(start):
    secrets = Secrets({"TOKEN": "hunter2-hunter2"}, ["hunter2-hunter2"])
    replica = start("echo refused $TOKEN; exit 1", secrets=secrets)
    record = replica.wait()
    assert (record.cause, record.phase, record.message) == ("setup", "code", "refused ***")
    assert replica.log() == "refused ***\n"
    assert replica.events("started") == []


@pytest.mark.parametrize("cause", ["stopped", "lost"])
def test_a_kill_of_the_job_or_its_supervisor_leaves_no_process(start, cause):
    replica = start(LINGERING).until_printed("waiting")
    processes = replica.processes()
    replica.stop() if cause == "stopped" else replica.supervisor().kill()
    assert replica.wait().cause == cause
    assert survivors(processes) == []
    assert replica.log() == replica.log(phase="code") == "waiting\n"


def test_the_time_limit_ends_it(start):
    record = start(LINGERING, max_runtime=0.1).wait()
    assert (record.cause, record.message) == (
        "time_limit",
        "The job passed its time limit of 0.1 s in set-up (code).",
    )


def test_long_silence_ends_it(start):
    record = start(LINGERING, env={"SILENCE": "0.1"}).wait()
    assert (record.cause, record.phase) == ("setup", "code")
    assert "printed nothing" in record.message
