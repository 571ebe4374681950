"""Three nodes in network namespaces of their own, on PostgreSQL and Redis."""

import json
import subprocess
import time

import httpx
import psutil
import pytest
from playwright.sync_api import expect
from websockets.sync.client import connect

from benchmarks.cluster.network import HUB_ADDRESS
from benchmarks.cluster.testbed import PROGRAM
from runyard.client import FINAL_STATES
from tests.browser.conftest import browser, sign_in  # noqa: F401
from tests.support import needs
from tests.support.production import new_cluster
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

SETTINGS = {
    "RUNYARD_NODE_LOST_SECONDS": "8",
    "RUNYARD_NODE_GONE_SECONDS": "3600",
    "RUNYARD_GRACE_SECONDS": "2",
}
ALL_REDUCE = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"sum {total.item()} on replica {os.environ['NODE_RANK']}")
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with new_cluster(tmp_path_factory.mktemp("cluster"), settings=SETTINGS) as cluster:
        yield cluster
        assert [
            each.log.read_text() for each in cluster.processes if "Traceback" in each.log.read_text()
        ] == []


@pytest.fixture
def cluster(shared_cluster):
    client = shared_cluster.client
    wait_for(lambda: {node["state"] for node in client.fleet()} == {"online"})
    yield shared_cluster
    for job in [client.kill(job["id"]) for job in client.jobs() if job["state"] not in FINAL_STATES]:
        client.wait(job["id"], 60)


def submit(cluster, command, **spec):
    return cluster.client.submit({"name": "test", "command": command, **spec})["id"]


def text(cluster, job_id, **whose):
    return "".join(cluster.client.logs(job_id, **whose))


def running(cluster, job_id, attempt=1):
    """The index of its first replica's node."""

    def look():
        job = cluster.client.job(job_id)
        assert job["state"] not in FINAL_STATES, job["diagnosis"]
        return (job["state"], job["attempts"]) == ("running", attempt) and job

    return int(wait_for(look)["replicas"][0]["node"].removeprefix("node-"))


@pytest.mark.timeout(900)
def test_three_replicas_from_the_form_train_as_one_process_does(cluster, sign_in):  # noqa: F811
    client = cluster.client
    client.push_dataset("wikitext2", needs.data("wikitext2"))
    params = {
        "train_data": "/input/wikitext2/wiki.valid.raw",
        "max_steps": 20,
        "batch_size": 12,
        "max_length": 64,
    }
    params["dropout"] = 0  # each rank would draw masks of its own
    page = sign_in(cluster)
    page.goto("/jobs/new/?dataset=wikitext2")
    page.get_by_role("tab", name="Multi-node").click()
    page.get_by_label("Multi-node Type").select_option("PyTorch")
    page.get_by_label("Replica Count").fill("3")
    page.get_by_label("Total Runtime").fill("86400")
    for name, value in params.items():
        page.locator(f'[name="params.causal-lm.{name}"]').evaluate(
            "(box, text) => box.value = text", str(value)
        )
    page.get_by_label("Job name").fill("three")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#replicas tbody tr")).to_have_count(3)
    three = client.wait(int(page.url.split("/")[-2]), 600)
    assert three["state"] == "succeeded", text(cluster, three["id"])
    assert (three["spec"]["replicas"], three["spec"]["max_runtime"]) == (3, 86400)
    assert len({replica["node"] for replica in three["replicas"]}) == 3

    one = client.wait(client.submit(three["spec"] | {"replicas": 1})["id"], 600)
    together, alone = (client.metric(job["id"], "train/loss") for job in (three, one))
    assert together["steps"] == alone["steps"] and together["values"][-1] < together["values"][0]
    assert together["values"] == pytest.approx(alone["values"], rel=1e-4)
    assert {series["replica"] for series in client.telemetry(three["id"])["series"]} == {0, 1, 2}


def test_a_server_on_the_first_replica_stays_behind_sign_in_and_fans_out_to_all(cluster):
    job_id = submit(cluster, "python -m http.server 8888", replicas=3, run_on="first", ports=[8888])
    node = running(cluster, job_id)
    (cluster.home / f"jobs/{job_id}/results/sum.py").write_text(ALL_REDUCE)
    url = httpx.URL(cluster.client.job(job_id)["ports"][0]["url"])
    headers = {"Host": url.netloc.decode(), "Authorization": f"Bearer {cluster.token}"}
    wait_for(lambda: httpx.get(f"{cluster.url}/sum.py", headers=headers, trust_env=False).text == ALL_REDUCE)
    with cluster.network.hub.new_socket() as stranger, pytest.raises(ConnectionRefusedError):
        stranger.connect((f"10.99.0.{10 + node}", 8888))

    done = cluster.client.exec(job_id, "bcprun --nnodes 3 --npernode 1 --cmd 'python sum.py'")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.decode().splitlines()) == [
        f"[replica {n}] sum 6 on replica {n}" for n in range(3)
    ]
    wait_for(lambda: "sum 6 on replica 2" in text(cluster, job_id, replica=2))
    done = cluster.client.exec(job_id, "fanout -n 2 torchrun --nproc-per-node 1 sum.py")
    assert done.stdout.count(b"sum 3") == 2, done.stderr
    assert cluster.client.exec(job_id, "echo $NODE_RANK", replica=2).stdout == b"2\n"


def test_a_node_that_is_cut_off_loses_its_job_to_another_and_cannot_write(cluster):
    command = """
        mkdir -p checkpoint-5 && echo {} > checkpoint-5/trainer_state.json; echo "from [$RUNYARD_RESUME_FROM]"
        trap '' TERM; while :; do echo $RUNYARD_ATTEMPT >> /results/writers; echo tick; sleep 0.05; done
    """
    job_id = submit(cluster, command, preempt="resumable")
    node = running(cluster, job_id)
    cluster.network.set_cable(node, False)
    wait_for(lambda: cluster.client.job(job_id)["stale_since"])
    assert running(cluster, job_id, attempt=2) != node
    frozen = text(cluster, job_id, attempt=1)
    cluster.network.set_cable(node, True)
    wait_for(lambda: not list(cluster.folder.glob(f"node-{node}/replicas/*")))
    assert text(cluster, job_id, attempt=1) == frozen
    assert text(cluster, job_id).startswith("from [/results/checkpoint-5]")
    writers = (cluster.home / f"jobs/{job_id}/results/writers").read_text().split()
    assert writers == sorted(writers) and set(writers) == {"1", "2"}
    assert ("queued", "lost") in [
        (event["state"], event["reason"]) for event in cluster.client.job(job_id)["history"]
    ]


def test_an_old_attempt_that_nobody_can_stop_still_cannot_write_its_results(cluster):
    command = "while :; do echo $RUNYARD_ATTEMPT >> /results/writers; sleep 0.05; done"
    job_id = submit(cluster, command, preempt="resumable")
    node = running(cluster, job_id)
    (pid_file,) = cluster.folder.glob(f"node-{node}/replicas/*/supervisor.pid")
    supervisor = psutil.Process(int(pid_file.read_text()))
    supervisor.suspend()
    cluster.nodes[node].kill()
    try:
        running(cluster, job_id, attempt=2)
        writers = cluster.home / f"jobs/{job_id}/results/writers"
        wait_for(lambda: writers.read_text().count("2") > 20)
        assert supervisor.children() and writers.read_text().split() == sorted(writers.read_text().split())
    finally:
        supervisor.resume()
        cluster.nodes[node].start()


def test_a_long_outage_of_the_server_costs_no_job_its_attempt(cluster):
    job_id = submit(cluster, "for n in $(seq 100); do echo $n; sleep 0.1; done", preempt="resumable")
    running(cluster, job_id)
    cluster.web[0].kill()
    time.sleep(12)  # longer than a node may be silent
    cluster.web[0].start()
    job = cluster.client.wait(job_id, 60)
    assert (job["state"], job["attempts"]) == ("succeeded", 1)
    assert text(cluster, job_id).split() == [str(n + 1) for n in range(100)]


def test_redelivered_messages_and_a_restarted_agent_start_nothing_twice(cluster):
    job_id = submit(cluster, "echo >> starts; while [ ! -e go ]; do sleep 0.1; done")
    node = running(cluster, job_id)
    (spool,) = cluster.folder.glob(f"node-{node}/replicas/*")
    queue = f"node-{cluster.client.fleet()[node]['id']}"
    send = "import celery, sys; app = celery.Celery(broker=sys.argv[1])\n"
    send += f"for _ in range(5): app.send_task('jobs.launch', [{spool.name}], queue='{queue}')"
    cluster.nodes[node].kill()
    enter = cluster.network.hub.enter
    subprocess.run([*enter, PROGRAM.with_name("python"), "-c", send, cluster.redis.url], check=True)
    waiting = [*enter, "redis-cli", "-u", cluster.redis.url.replace("//:", "//default:"), "llen", queue]
    assert int(subprocess.run(waiting, capture_output=True).stdout) >= 5
    cluster.nodes[node].start()
    wait_for(lambda: int(subprocess.run(waiting, capture_output=True).stdout) == 0)
    (cluster.home / f"jobs/{job_id}/results/go").touch()
    assert cluster.client.wait(job_id, 60)["state"] == "succeeded"
    assert (cluster.home / f"jobs/{job_id}/results/starts").read_text() == "\n"


def test_points_go_from_the_scheduler_through_redis_to_a_socket(cluster):
    command = (
        'for n in $(seq 60); do echo "{\\"step\\": $n, \\"x\\": $n}" >> $RUNYARD_METRICS; sleep 0.1; done'
    )
    job_id = submit(cluster, command)
    url = f"{cluster.url.replace('http', 'ws')}/ws/jobs/{job_id}/"
    listen = [*cluster.network.hub.enter, "redis-cli", "-u", cluster.redis.url.replace("//:", "//default:")]
    with subprocess.Popen([*listen, "psubscribe", "runyard.*"], stdout=subprocess.PIPE, text=True) as spy:
        with connect(
            url, additional_headers={"Authorization": f"Bearer {cluster.token}"}, proxy=None
        ) as socket:
            updates = [each for message in map(json.loads, socket) for each in message.get("metrics", [])]
        spy.terminate()
        assert '\\"name\\":\\"x\\"' in spy.stdout.read().replace(" ", "")
    assert [step for each in updates for step in each["steps"]] == list(range(1, 61))


def test_a_drained_node_finishes_its_job_and_gets_no_other(cluster, sign_in):  # noqa: F811
    first = submit(cluster, "while [ ! -e go ]; do sleep 0.1; done")
    name = f"node-{running(cluster, first)}"
    page = sign_in(cluster)
    page.goto("/console/clusters/")
    row = page.get_by_role("row").filter(has_text=name)
    row.get_by_role("button", name="Drain").click()
    expect(row).to_contain_text("drained")
    (cluster.home / f"jobs/{first}/results/go").touch()
    assert cluster.client.wait(first, 60)["state"] == "succeeded"
    second = submit(cluster, "true", replicas=3)
    assert cluster.client.job(second)["queue"]["blocker"] == "nodes_away"
    row.get_by_role("button", name="Undrain").click()
    assert cluster.client.wait(second, 60)["state"] == "succeeded"


def test_a_node_joins_only_with_the_shared_home_and_only_once(cluster, tmp_path):
    def join(token, *before):
        command = [*cluster.network.nodes[0].enter, *before, PROGRAM, "node", "--home", tmp_path / "node"]
        env = cluster.nodes[0].env | {
            "RUNYARD_NODE_TOKEN": token,
            "RUNYARD_URL": f"http://{HUB_ADDRESS}:8000",
        }
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60).stderr

    hiding_the_home = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs none {cluster.home} && exec "$@"',
        "-",
    ]
    token = cluster.client.add_node("unmounted")["token"]
    assert f"The server's home is not at {cluster.home} on this machine" in join(token, *hiding_the_home)
    cluster.client.remove_node("unmounted")
    assert "unknown or revoked" in join(token)
    assert "Another machine is running as node-0" in join(cluster.nodes[0].env["RUNYARD_NODE_TOKEN"])


def test_a_revoked_token_ends_the_agent_and_the_new_one_finds_its_job_running(cluster):
    job_id = submit(cluster, "while [ ! -e go ]; do sleep 0.1; done; echo through")
    node = running(cluster, job_id)
    agent = cluster.nodes[node]
    agent.env["RUNYARD_NODE_TOKEN"] = cluster.client.replace_node_token(f"node-{node}")
    assert agent.process.wait(30) == 1 and "unknown or revoked" in agent.log.read_text()
    agent.start()
    assert cluster.client.exec(job_id, "echo in").stdout == b"in\n"
    (cluster.home / f"jobs/{job_id}/results/go").touch()
    assert cluster.client.wait(job_id, 60)["state"] == "succeeded"


def test_workers_take_tasks_again_after_redis_has_restarted(cluster):
    job_id = cluster.client.wait(submit(cluster, "echo kept > a"), 60)["id"]
    cluster.redis.kill()
    assert cluster.client.wait(submit(cluster, "true"), 60)["state"] == "succeeded"
    cluster.redis.start()
    transfer = cluster.client.results_to_dataset(job_id, "copied")  # nothing but a worker runs a transfer
    wait_for(lambda: cluster.client.transfer(transfer["id"])["state"] == "succeeded", 90)
