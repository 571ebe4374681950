"""Each start of torchrun takes seconds, so these tests check several things at a time."""

import json

import pytest

from tests.support.replicas import open_bench, survivors

ALL_REDUCE = """
import os, sys, torch, torch.distributed as dist
import jobs, training, webapp
from runyard import track
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1.0)
dist.all_reduce(total)
for step in range(200):
    print(f"\\rbar of {dist.get_rank()}: {step}", end="", file=sys.stderr)
print(f"\\nsum {total.item()} port {os.environ['MASTER_PORT']} {training.OWNER} {jobs.OWNER} {sys.argv[1:]}")
track.log({"sum": total}, step=1)
dist.destroy_process_group()
"""
OWN_MODULES = dict.fromkeys(["training.py", "jobs/__init__.py", "webapp.py"], "OWNER = 'user'")


@pytest.mark.full
def test_two_jobs_at_once_all_reduce_with_their_own_ports_modules_and_rank_logs(tmp_path):
    args = ["--", "--n", "a b", "-m", "$HOME"]
    with (
        open_bench(tmp_path / "a", "bubblewrap") as first,
        open_bench(tmp_path / "b", "namespaces") as second,
    ):
        replicas = [
            bench.start(
                script="sub/train.py",
                args=args,
                processes=2,
                files={"sub/train.py": ALL_REDUCE, "sub/jobs.py": "OWNER = 'script'", **OWN_MODULES},
            )
            for bench in (first, second)
        ]
        for replica in replicas:
            replica.succeed()
            for rank in (0, 1):
                assert replica.log(rank=rank).splitlines()[-2:] == [
                    f"bar of {rank}: 199",
                    f"sum 3.0 port {replica.launch.master_port} user script {args}",
                ]
            assert replica.curves() == {"sum": [(1, 3)]}


@pytest.mark.parametrize(
    ("crash", "code", "message"),
    [
        ("sys.exit(42)", 42, "Rank 1 exited with code 42."),
        ("os.kill(os.getpid(), 9)", 137, "Rank 1 was ended by signal 9 (SIGKILL)."),
    ],
)
def test_a_crashing_rank_gives_the_job_its_exit_code(bench, crash, code, message):
    script = (
        f"import os, sys, time\nif os.environ['RANK'] == '1':\n    print('dying'); {crash}\ntime.sleep(600)"
    )
    replica = bench.start(script="/results/train.py", processes=2, files={"train.py": script})
    record = replica.wait()
    assert (record.cause, record.exit_code, record.message) == ("exit", code, message)
    assert replica.log(rank=1) == "dying\n"


def test_a_stop_signals_each_rank_once_and_ends_its_detached_children(bench):
    script = """
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"signalled\\n"))
if not os.fork():
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("ready")
time.sleep(600)
"""
    replica = bench.start(script="train.py", processes=2, files={"train.py": script}, grace_seconds=1.5)
    processes = replica.until_printed("ready", times=2).processes()
    assert replica.stop().wait().cause == "stopped"
    assert survivors(processes) == []
    assert replica.log(rank=0) == replica.log(rank=1) == "ready\nsignalled\n"


def test_a_module_gets_its_params_and_our_training_package_despite_the_users(bench):
    probe = "import sys, training.supervisor.launch\nprint(sys.argv[1]); print(sys.argv[2])"
    data = bench.mount("/data")
    replica = bench.start(
        module="probe",
        params={"train_data": "/data/train.txt", "steps": 3},
        mounts=[data],
        files={
            "library/probe.py": probe,
            "torch.py": "raise SystemExit(9)",
            "own/training.py": "",
            **OWN_MODULES,
        },
        env={"PYTHONPATH": "own:library"},
    )
    replica.succeed()
    flag, params = replica.log(rank=0).splitlines()
    assert (flag, json.loads(params)) == ("--params", {"train_data": f"{data.source}/train.txt", "steps": 3})


def test_torchrun_typed_in_a_command_uses_the_jobs_port(bench):
    replica = bench.start("torchrun --no-python printenv MASTER_PORT")
    assert str(replica.launch.master_port) in replica.succeed().splitlines()


@pytest.mark.full
def test_a_recipes_error_is_the_jobs_message(bench):
    params = {"train_data": "/results/gone"}
    record = bench.start(module="training.recipes.glue", processes=2, params=params).wait()
    assert record.exit_code == 1 and record.message.startswith("train_data: there is no file or folder")
