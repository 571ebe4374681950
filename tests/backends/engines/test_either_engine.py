"""What a user does in the same way on Slurm and on Kubernetes."""

import hashlib
import os
import signal
from contextlib import contextmanager

import pytest

from jobs.executors.engines.executor import EngineExecutor
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.opening import open_engine
from runyard.errors import SpecError
from tests.support.engines import ACCOUNT, kubernetes_server, objects, slurm_server
from tests.support.git import GitServer
from tests.support.ports import App, visitor
from tests.support.waiting import wait_for
from tests.support.wheels import OFFLINE, make_wheel
from training.supervisor.spool import Spool

pytestmark = pytest.mark.full

HOSTILE = 'it\'s "x" $(touch /tmp/ran) `id` %j $(HOME)\n#SBATCH --partition=closed\n---\nkind: Secret'
TRAIN = """
import os, time, torch, torch.distributed as dist
from runyard import track
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(60):
    x = torch.randn(16, 1)
    loss = ((model(x) - 3 * x) ** 2).mean()
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    track.log({"loss": loss.item()}, step=step)
    while step == 30 and not os.path.exists("/results/go"):
        time.sleep(0.05)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} weight {model.module.weight.item():.2f}")
dist.destroy_process_group()
"""


class OnSlurm:
    title = "Slurm"

    def __init__(self, request):
        self.bed = request.getfixturevalue("slurm")
        self.outage, self.queries = self.bed.controller_down, self.bed.calls
        self.never, self.reason = {"partition": "closed"}, "PartitionDown"

    def server(self, folder):
        return slurm_server(self.bed, folder)

    @contextmanager
    def reaching(self, port):
        with self.bed.forwarding(port):
            yield f"127.0.0.1:{port}"

    def cancel(self, handle):
        self.bed("scancel", handle)

    def live_jobs(self):
        return self.bed.jobs()

    def listings(self, handle):
        return self.bed("scontrol", "show", "job", handle) + self.bed(
            "scontrol", "write", "batch_script", handle, "-"
        )


class OnKubernetes:
    title = "Kubernetes"

    def __init__(self, request):
        self.bed = request.getfixturevalue("kubernetes")
        self.outage, self.reaching = self.bed.api_server_down, self.bed.forwarding
        self.never, self.reason = {"node_selector": {"pool": "none"}}, "didn't match Pod's node affinity"

    def server(self, folder):
        return kubernetes_server(self.bed, folder)

    def cancel(self, handle):
        self.bed.kubectl("delete", "job", handle, "-n", "runyard", "--wait=false")

    def queries(self):
        return len(self.bed.requests_of(ACCOUNT))

    def live_jobs(self):
        return objects(self.bed, "jobs,pods,services,secrets,networkpolicies")

    def listings(self, handle):
        return str(objects(self.bed, "jobs,pods"))


@pytest.fixture(scope="module", params=[OnSlurm, OnKubernetes], ids=["slurm", "kubernetes"])
def engine(request):
    return request.param(request)


@pytest.fixture(scope="module")
def far(engine, tmp_path_factory):
    with engine.server(tmp_path_factory.mktemp("far")) as server:
        server.instance("never", **engine.never)
        yield server


@pytest.fixture(autouse=True)
def nothing_is_left(far, engine):
    yield
    far.end_all_jobs()
    wait_for(lambda: not engine.live_jobs())


def test_the_connection_test_passes(far):
    answer = far.client.test_engine("far")
    assert answer["ok"] and len(answer["checks"]) >= 3, answer


def test_mounts_code_secrets_and_results(far, engine, tmp_path):
    (tmp_path / "a.txt").write_text("data\n")
    far.client.push_dataset("corpus", tmp_path / "a.txt")
    far.client.create_workspace("notes")
    far.client.create_secret("key", "hush-4f9c1e")
    (code := tmp_path / "code").mkdir()
    (code / "run.sh").write_text(
        'cat /data/a.txt; touch /data/x 2>/dev/null || echo read-only; echo "$KEY"; echo kept > /notes/n\n'
        f'[ -e {far.home}/format ] || echo hidden; printf %s "$TEXT" > /results/text\n'
        "mkdir out; echo model > out/m; echo more > /saved/m; until [ -e /results/go ]; do sleep 0.1; done"
    )
    job_id = far.running(
        "sh run.sh",
        name=HOSTILE.replace("\n", " "),
        code={"upload": far.client.push_code(code)["digest"]},
        datasets=[{"name": "corpus", "mount": "/data"}],
        workspaces=[{"name": "notes", "mount": "/notes", "mode": "rw"}],
        secrets={"KEY": "key"},
        env={"TEXT": HOSTILE},
        outputs=["./out", "/saved"],
    )
    far.wait_for_text(job_id, "hidden")
    wait_for(lambda: "cpu_percent" in str(far.client.telemetry(job_id)))
    assert "hush" not in engine.listings(far.handle(job_id)) + far.client.submissions(job_id)[0]["text"]
    assert far.files_holding("hush-4f9c1e") == []
    (far.results(job_id) / "go").touch()
    job = far.wait(job_id)
    assert far.printed(job).splitlines()[-4:] == ["data", "read-only", "***", "hidden"]
    results = {name: (far.results(job_id) / name).read_text() for name in ("text", "out/m", "saved/m")}
    assert results == {"text": HOSTILE, "out/m": "model\n", "saved/m": "more\n"}
    assert [entry["path"] for entry in far.client.workspace_files("notes")] == ["n"]
    assert job["replicas"][0]["node"] in ("n1", "n2", "n3", "node")


def test_a_private_repository_and_its_requirements(far, engine, tmp_path):
    with GitServer(tmp_path) as git, engine.reaching(git.server_port) as host:
        repository = git.repository("private/repo")
        wheel = make_wheel(tmp_path / "private/repo", "gadget", "2.5")
        commit = repository.commit({"requirements.txt": f"./{wheel.name}\n"})
        url = f"http://{host}/private"
        far.client.create_connection("git", "git", url, username=git.username, password=git.token)
        code = {"repository": f"{url}/repo", "requirements": "requirements.txt"}
        command = "gadget-tool; grep -rs tok-3f9[a] /run/runyard* || echo no login"
        first, second = (far.run(command, code=code, env=OFFLINE) for _ in range(2))
    assert first["resolved"]["code"]["commit"] == commit
    assert "Built the environment" in far.printed(first) and "Using the cached" in far.printed(second)
    assert "\n2.5 " in far.printed(second) and far.printed(second).endswith("no login\n")


def test_two_nodes_train_together_with_live_loss(far, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    job_id = far.submit(
        script="train.py", replicas=2, code={"upload": far.client.push_code(tmp_path)["digest"]}
    )
    far.until(job_id, lambda job: job["ended_at"] or "loss" in far.client.metric_names(job_id))
    wait_for(lambda: far.client.metric(job_id, "loss")["steps"][-1] == 30)
    assert far.state(job_id) == "running"
    (far.results(job_id) / "go").touch()
    far.printed(far.wait(job_id))
    for rank in range(2):
        assert f"rank {rank} of 2 weight 3.00" in "".join(far.client.logs(job_id, replica=rank))
    losses = far.client.metric(job_id, "loss")["values"]
    assert len(losses) == 60 and losses[-1] < losses[0] / 100


def test_the_first_replica_fans_out_and_a_failing_one_is_named(far):
    job = far.run("fanout 'echo $NODE_RANK'", replicas=2, run_on="first")
    assert sorted(far.printed(job).splitlines()) == ["[replica 0] 0", "[replica 1] 1"]
    job_id = far.submit("[ $NODE_RANK = 0 ] || exit 3; exec sleep 600", replicas=2)
    assert far.end(job_id) == ("failed", "exit", "Replica 1: The command exited with code 3.")


def test_ports_exec_and_kill(far):
    app = App(far, cluster="far").wait()
    body = os.urandom(20 << 20)
    with visitor(app.url, far.token) as http, visitor(app.url) as stranger:
        assert http.post("/echo", content=body).json()["sha256"] == hashlib.sha256(body).hexdigest()
        assert stranger.get("/").status_code in (302, 401)
    with app.socket(far.headers) as socket:
        socket.send(body[: 1 << 20])
        assert socket.recv(30) == body[: 1 << 20]
    done = far.client.exec(app.id, "cat; exit 7", stdin=body)
    assert (done.returncode, done.stdout == body) == (7, True)
    assert far.client.exec(app.id, "echo $RUNYARD_OWN_NETWORK").stdout == b"1\n"
    far.client.kill(app.id)
    assert far.end(app.id)[:2] == ("killed", "user")


def test_a_time_limit_and_a_retry(far):
    limited = far.submit("sleep 600", max_runtime=1)
    retried = far.submit("[ $RUNYARD_ATTEMPT = 2 ]", retries=1)
    assert far.end(limited)[:2] == ("failed", "time_limit")
    assert far.end(retried)[0] == "succeeded"
    assert [each["attempt"] for each in far.client.submissions(retried)] == [2, 1]


def test_a_waiting_job_shows_the_engines_reason_holds_quota_and_costs_nothing(far, engine):
    far.client.set_instance_price("never", 3600, cluster="far")
    far.client.set_quota("default", cpus=1)
    try:
        first = far.submit("true", instance="never")
        assert far.waiting(first, engine.reason)["cost"]["amount"] == 0
        second = far.submit("true")
        assert far.waiting(second, "quota of default")["state"] == "queued"
        with pytest.raises(SpecError, match="quota"):
            far.submit("true", replicas=2)
        far.client.kill(first)
        assert (far.end(first)[:2], far.end(second)[0]) == (("killed", "user"), "succeeded")
    finally:
        far.client.set_quota("default", cpus=None)


def test_a_job_that_is_cancelled_in_the_engine_is_killed_and_says_so(far, engine):
    polite = far.running("trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.1; done", retries=1)
    pair, waiting = far.running(replicas=2), far.submit("true", instance="never")
    far.wait_for_text(polite, "ready")
    for job_id in (polite, pair, waiting):
        engine.cancel(far.handle(job_id))
    for job_id in (polite, pair, waiting):
        state, reason, message = far.end(job_id)
        assert (state, reason) == ("killed", "admin") and message.endswith(f" in {engine.title}.")
    assert "bye" in far.text(polite)


def test_jobs_are_stale_while_the_engine_is_away_and_recover(far, engine):
    job_id = far.running(
        "until [ -e go ]; do sleep 0.1; done; echo heard; until [ -e end ]; do sleep 0.1; done"
    )
    with engine.outage():
        assert far.until(job_id, lambda job: job["stale_since"])["state"] == "running"
        later = far.submit("true")
        assert far.waiting(later, f"{engine.title} cannot be reached")["state"] == "queued"
        assert not far.client.test_engine("far")["ok"]
        (far.results(job_id) / "go").touch()
        far.wait_for_text(job_id, "heard")
    assert far.until(job_id, lambda job: not job["stale_since"])["state"] == "running"
    (far.results(job_id) / "end").touch()
    assert [far.end(each)[0] for each in (job_id, later)] == ["succeeded"] * 2


def test_a_server_that_dies_before_it_has_recorded_the_handle_starts_no_second_copy(far, engine):
    running = far.running("echo ran >> runs; until [ -e end ]; do sleep 0.1; done")
    waiting = far.submit("true", instance="never")
    far.waiting(waiting, engine.reason)
    handle, before = far.handle(waiting), len(engine.live_jobs())
    far.stop(signal.SIGKILL)
    for job_id in (running, waiting):
        (far.home / f"jobs/{job_id}/attempt-1/engine/handle").unlink()
    far.start()
    assert (far.handle(waiting), len(engine.live_jobs())) == (handle, before)
    (far.results(running) / "end").touch()
    assert far.end(running)[0] == "succeeded"
    assert (far.results(running) / "runs").read_text() == "ran\n"


def test_two_hundred_waiting_jobs_cost_one_query_for_each_poll(far, engine, monkeypatch):
    far.submit("true", instance="never", sweep={"values": {"N": list(range(200))}})
    ids = [job["id"] for job in far.client.jobs() if not job["ended_at"]]
    wait_for(lambda: far.client.clusters()[-1]["engine"]["waiting_jobs"] == len(ids) == 200, timeout=200)
    far.waiting(max(ids), engine.reason)
    settings = far.client.engine("far")
    spools = [Spool(far.home / f"jobs/{job_id}/attempt-1/replica-0") for job_id in ids]
    tag = Gang.of(spools[0]).name.split("-")[1]
    monkeypatch.setenv("SLURM_CONF", far.env.get("SLURM_CONF", ""))
    far.stop()
    try:
        executor = EngineExecutor(open_engine(settings["executor"], settings["settings"], tag, far.home))
        before = engine.queries()
        polls = [executor.poll(spools) for _ in range(5)]
        assert engine.queries() - before == len(polls)
        assert all(engine.reason in status.waiting for status in polls[-1])
    finally:
        far.start()
