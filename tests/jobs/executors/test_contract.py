"""What every executor must do. A new backend adds a line to BACKENDS."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs.executors.base import Phase, Status
from tests.support.engines import kubernetes_bench, slurm_bench
from tests.support.replicas import MODES, open_bench, survivors
from tests.support.waiting import wait_for
from training.supervisor.launch import Mount, Secrets

BACKENDS = {
    **{f"local-{mode}": lambda _, folder, mode=mode: open_bench(folder, mode) for mode in MODES},
    "slurm": slurm_bench,
    "kubernetes": kubernetes_bench,
}
# Ignores SIGTERM, as does a child in a session of its own with no parent and no environment.
STUBBORN = """
trap '' TERM
(env -i setsid /bin/sh -c 'echo ready; exec sleep 600' &)
echo ready
"""


@pytest.fixture(
    params=[name if "local" in name else pytest.param(name, marks=pytest.mark.full) for name in BACKENDS]
)
def bench(request, tmp_path):
    with BACKENDS[request.param](request, tmp_path) as bench:
        yield bench


def outcome(replica):
    record = replica.wait()
    return record.cause, record.exit_code


def test_a_replica_is_absent_then_alive_then_ended(bench):
    replica = bench.prepare("until [ -e go ]; do sleep 0.02; done; echo out; echo error >&2")
    assert replica.status() == Status(Phase.ABSENT)
    assert replica.start().status() == Status(Phase.ALIVE)
    (replica.results / "go").touch()
    assert replica.succeed() == "out\nerror\n"
    assert replica.status().phase is Phase.ENDED
    assert len(replica.events("started")) == 1


def test_render_touches_nothing_and_shows_no_secret(bench):
    replica = bench.prepare("true", secrets=Secrets({"TOKEN": "hush-hush"}))
    rendered = bench.executor.render(replica.spool, replica.launch)
    assert rendered and "hush-hush" not in "".join(rendered)
    assert [path.name for path in replica.spool.folder.parent.iterdir()] == ["results"]


def test_a_new_executor_polls_replicas_in_order(bench):
    ended, absent, alive = bench.start("exit 3"), bench.prepare("true"), bench.start("sleep 600")
    ended.wait()
    statuses = bench.new_executor().poll([ended.spool, absent.spool, alive.spool])
    assert [status.phase for status in statuses] == [Phase.ENDED, Phase.ABSENT, Phase.ALIVE]
    assert (statuses[0].exit.exit_code, statuses[0].exit.message) == (3, "The command exited with code 3.")


def test_death_by_signal_names_the_signal(bench):
    replica = bench.start("kill -9 $$")
    assert outcome(replica) == ("exit", 137)
    assert "SIGKILL" in replica.wait().message


def test_racing_starts_run_the_command_once(bench):
    replica = bench.prepare("echo ran >> runs")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: replica.start(), range(8)))
    replica.succeed()
    bench.executor.cleanup(replica.spool)
    assert replica.start().status().phase is Phase.ENDED
    assert (replica.results / "runs").read_text() == "ran\n"


def test_a_replica_stopped_before_its_start_never_starts(bench):
    replica = bench.prepare("touch ran").stop().start()
    assert replica.status().phase is Phase.ENDED
    assert outcome(replica) == ("stopped", None)
    assert not (replica.results / "ran").exists()


def test_a_stop_that_races_starts_always_ends_the_replica(bench):
    for first in range(3):
        replica = bench.prepare("echo ran >> runs; exec sleep 600", files={"runs": ""})
        calls = [replica.start, replica.start]
        calls.insert(first, replica.stop)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda call: call(), calls))
        assert replica.wait().cause == "stopped"
        assert (replica.results / "runs").read_text() in ("", "ran\n")


def test_a_stopped_job_that_exits_zero_is_stopped_and_its_last_words_are_kept(bench):
    replica = bench.start("trap 'seq 100; exit 0' TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null")
    assert outcome(replica.until_printed("ready").stop().stop()) == ("stopped", 0)
    assert replica.log().endswith("".join(f"{number}\n" for number in range(1, 101)))


def test_a_child_keeps_its_grace_when_the_shell_above_it_dies_at_once(bench):
    child = "trap 'sleep 0.4; echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done"
    replica = bench.start("setsid sh child.sh & wait", files={"child.sh": child})
    assert outcome(replica.until_printed("ready").stop()) == ("stopped", 143)
    assert replica.log().endswith("saved\n")


def test_nothing_survives_the_grace_period(bench):
    replica = bench.start(STUBBORN + "sleep 600", grace_seconds=0.2).until_printed("ready", times=2)
    processes = replica.processes()
    assert outcome(replica.stop()) == ("stopped", 137)
    assert survivors(processes) == []


def test_nothing_survives_a_normal_exit(bench):
    replica = bench.start(STUBBORN + "until [ -e go ]; do sleep 0.02; done", grace_seconds=0.2)
    processes = replica.until_printed("ready", times=2).processes()
    (replica.results / "go").touch()
    assert outcome(replica) == ("exit", 0)
    assert survivors(processes) == []


def test_an_exit_before_the_stop_stays_an_exit(bench):
    # The leftover is signalled only once the command has exited, and then keeps the replica alive.
    leftover = "trap 'echo orphaned' TERM; touch armed; until [ -e go ]; do sleep 0.02; done; sleep 0.1"
    command = "sh leftover.sh & until [ -e armed ]; do sleep 0.02; done; exit 5"
    replica = bench.start(command, files={"leftover.sh": leftover}).until_printed("orphaned").stop()
    (replica.results / "go").touch()
    assert outcome(replica) == ("exit", 5)


def test_passing_the_time_limit_ends_the_job(bench):
    replica = bench.start("sleep 600", max_runtime=0.1)
    assert outcome(replica) == ("time_limit", 143)


@pytest.mark.parametrize("victims", ["supervisor", "supervisor and keeper", "keeper"])
def test_killing_the_supervisor_ends_every_process_before_the_job_is_lost(bench, victims):
    # With nobody left above it, only a sandbox can find a process that also cleared its environment.
    unmarked = bench.mode == "none" and victims == "supervisor and keeper"
    command = STUBBORN.replace("env -i", "env") if unmarked else STUBBORN
    replica = bench.start(command + "printf 'half a line'; sleep 600").until_printed("ready", times=2)
    replica.until(lambda: any("half a line" in line for line in replica.screen()) or "half" in replica.log())
    supervisor, processes = replica.supervisor(), replica.processes()
    chosen = {"supervisor": supervisor, "keeper": supervisor.children()[0]}
    targets = [chosen[name] for name in victims.split(" and ")]
    for target in targets:
        target.suspend()
    for target in reversed(targets):
        target.kill()
    assert outcome(replica) == ("lost", None)
    assert survivors(processes) == []
    assert replica.log().count("half a line") == 1
    assert replica.screen() == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"mounts": [Mount("/no/such/dataset", "/data", False, "DATA")]}, "/no/such/dataset"),
        ({"workdir": "/proc/no/folder"}, "/proc/no/folder"),
        ({"command": None, "script": "missing.py"}, "missing.py"),
        ({"env": {"BAD": "a\0b"}}, "null byte"),
    ],
)
def test_a_job_that_cannot_be_set_up_says_why(bench, fields, named):
    replica = bench.start(**{"command": "true"} | fields)
    assert outcome(replica) == ("setup", None)
    assert named in replica.wait().message
    assert replica.events("started") == []


def test_mounts_are_found_through_their_variables_and_a_workdir_is_made_in_one(bench):
    mounts = [bench.mount("/data"), bench.mount("/workspace/mount", writable=True, variable="WORK")]
    command = 'cat "$DATA/file" > copy; cat "$WORK/new/copy"; echo done > "$RUNYARD_RESULTS/out"'
    replica = bench.start(command, mounts=mounts, workdir="/workspace/mount/new")
    assert replica.succeed() == "content\n"
    assert (replica.results / "out").read_text() == "done\n"


def test_cleanup_removes_scratch_files_only_after_the_end(bench):
    command = 'mkdir -p ~/a/b; ln -s "$RUNYARD_RESULTS" ~/link; chmod 0 ~/a; echo ready; exec sleep 600'
    replica = bench.start(command, files={"kept": ""}).until_printed("ready")
    bench.executor.cleanup(replica.spool)
    assert replica.scratch_exists()
    record = replica.stop().wait()
    bench.executor.cleanup(replica.spool)
    wait_for(lambda: not replica.scratch_exists())
    assert (replica.log(), replica.status().exit) == ("ready\n", record)
    assert (replica.results / "kept").exists()


def test_replicas_find_each_other_and_end_apart(bench):
    command = 'echo "$MASTER_ADDR:$MASTER_PORT"; [ $NODE_RANK = 0 ] || exit 4; exec sleep 600'
    first, second = (replica.start() for replica in bench.prepare_two(command))
    assert outcome(second) == ("exit", 4)
    assert first.until_printed(second.log()).status().phase is Phase.ALIVE
    assert outcome(first.stop()) == ("stopped", 143)


def test_a_secret_reaches_the_job_and_the_door_leads_in(bench):
    secrets = Secrets({"TOKEN": "it's\n#SBATCH $(hush)"}, masked=["hush"])
    replica = bench.start('echo "$TOKEN"; exec sleep 600', secrets=secrets).until_printed("#SBATCH")
    assert "hush" not in replica.log()
    stream, answer = replica.knock(exec=["sh", "-c", 'printf %s "$TOKEN" > seen'])
    with stream:
        assert answer == {"ok": True}
        assert b'"code": 0' in stream.read()
    assert (replica.results / "seen").read_text() == secrets.env["TOKEN"]
