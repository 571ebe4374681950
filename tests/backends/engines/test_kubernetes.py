"""What only Kubernetes does."""

import json
import os
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from runyard import Client
from tests.docs import elsewhere
from tests.docs.reader import type_at
from tests.support.containers import PASSWORD, USER, Contents, Registry
from tests.support.engines import DEPLOY, NAMESPACE, kubernetes_server, objects
from tests.support.production import free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def far(kubernetes, tmp_path_factory):
    with kubernetes_server(kubernetes, tmp_path_factory.mktemp("far")) as server:
        yield server


def pod_of(far, kubernetes, job_id, index=0):
    selector = f"runyard/attempt={far.handle(job_id)},batch.kubernetes.io/job-completion-index={index}"
    return wait_for(lambda: objects(kubernetes, "pods", "-l", selector))[0]


def suspend(kubernetes, name, suspended):
    kubernetes.kubectl(
        "patch", "job", name, "-n", NAMESPACE, "-p", json.dumps({"spec": {"suspend": suspended}})
    )


def test_instance_types_come_from_the_nodes_and_reach_the_pod(far, kubernetes):
    made = {each["name"]: each for each in far.client.import_instances("far")}
    options = made["h100.80g.1"]["options"]
    assert options["node_selector"] == {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
    two = far.instance("two", gpus=2, **options)
    first = far.running("echo $CUDA_VISIBLE_DEVICES; df -k /dev/shm; exec sleep 600", instance=two)
    pod = pod_of(far, kubernetes, first)["spec"]
    assert pod["containers"][0]["resources"]["requests"] == {
        "cpu": "1",
        "memory": "536870912",
        "nvidia.com/gpu": "2",
    }
    assert {"key": "nvidia.com/gpu", "operator": "Exists"} in pod["tolerations"]
    far.wait_for_text(first, " 524288 ")
    assert far.text(first).startswith("0,1\n")
    second = far.submit("true", instance=two)
    far.waiting(second, "Insufficient nvidia.com/gpu")
    far.client.kill(first)
    assert far.end(second)[0] == "succeeded"


def test_everything_is_owned_by_the_job(far, kubernetes):
    job_id = far.running(replicas=2, ports=[8888])
    job, *others = objects(
        kubernetes, "jobs,services,networkpolicies,secrets", "-l", f"runyard/attempt={far.handle(job_id)}"
    )
    assert (job["spec"]["completionMode"], job["spec"]["completions"]) == ("Indexed", 2)
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in others] == [job["metadata"]["uid"]] * 3
    service, policy, _ = others
    assert service["spec"]["clusterIP"] == "None"
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": policy["spec"]["podSelector"]}]}]
    assert (
        far.client.exec(job_id, "echo $NODE_RANK; ls /run/secrets /var/run/secrets", replica=1).stdout
        == b"1\n"
    )
    far.client.kill(job_id)
    wait_for(lambda: not objects(kubernetes, "jobs,pods,services,networkpolicies,secrets"))


def test_a_private_image_runs_its_own_command_and_a_failed_pull_says_why(far, kubernetes, tmp_path):
    with Registry(tmp_path, private=True) as registry:
        contents = Contents(
            {"app/x": ""}, entrypoint=["sh", "-c"], cmd=["echo $A in $PWD"], env={"A": "b"}, workdir="/app"
        )
        registry.push("team/app:1", contents)
        with kubernetes.forwarding(int(registry.address.partition(":")[2])) as host:
            far.client.update_engine("far", {"insecure_registries": host})
            image = f"{host}/team/app:1"
            job = far.run("true", image=image)
            assert (job["state"], job["reason"], job["phase"]) == ("failed", "setup", "image")
            assert "ErrImagePull" in job["diagnosis"]["summary"] or "BackOff" in job["diagnosis"]["summary"]
            far.client.create_connection("r", "registry", host, username=USER, password=PASSWORD)
            assert far.printed(far.run(image=image)).endswith("b in /app\n")
            job_id = far.running(image=image)
            pins = far.until(job_id, lambda job: "image" in job["resolved"])["resolved"]["image"]
            assert pins["digest"] == contents.digest
            far.client.kill(job_id)


def test_a_script_and_requirements_in_an_image_with_a_python_of_its_own(far, kubernetes, tmp_path):
    (tmp_path / "main.py").write_text(
        "import sys\nfrom runyard import track\ntrack.log({'x': 1})\nprint(sys.prefix)"
    )
    (tmp_path / "requirements.txt").write_text("")
    code = {"upload": far.client.push_code(tmp_path)["digest"], "requirements": "requirements.txt"}
    job = far.run(script="main.py", image=kubernetes.runyard_image, code=code)
    assert far.printed(job).endswith(".runyard-venv\n")
    assert far.client.metric_names(job["id"]) == ["x"]


def test_running_out_of_memory(far):
    job_id = far.submit("python -c 'b\"x\" * (1 << 30)'", instance=far.instance("small", memory="200MiB"))
    assert far.end(job_id)[:2] == ("failed", "out_of_memory")


def test_an_evicted_job_is_preempted_and_runs_again_if_it_may(far, kubernetes):
    command = "[ $RUNYARD_ATTEMPT = 2 ] || exec sleep 600"
    once, again = far.running(command, replicas=2), far.running(command, preempt="restartable")
    for job_id, index in ((once, 1), (again, 0)):
        name = pod_of(far, kubernetes, job_id, index)["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        kubernetes.kubectl(
            "create", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction", "-f-", stdin=eviction
        )
    state, reason, message = far.end(once)
    assert (state, reason) == ("failed", "preempted") and "evicted" in message
    assert far.end(again)[0] == "succeeded"


def test_a_pod_that_is_deleted_by_hand_ends_the_job(far, kubernetes):
    job_id = far.running(replicas=2)
    name = pod_of(far, kubernetes, job_id, 1)["metadata"]["name"]
    kubernetes.kubectl("delete", "pod", name, "-n", NAMESPACE, "--wait=false")
    state, reason, message = far.end(job_id)
    assert (state, reason) == ("killed", "admin") and "pod of the job was deleted" in message


def test_a_job_waits_for_kueue_which_may_take_its_admission_back(far, kubernetes):
    """The test does Kueue's part, which is to set and clear `suspend`."""
    job_id = far.submit("exec sleep 600", instance=far.instance("queued", queue="research"))
    far.waiting(job_id, "Waiting for Kueue to admit it from research")
    name = far.handle(job_id)
    assert (
        objects(kubernetes, "jobs", "-l", "kueue.x-k8s.io/queue-name=research")[0]["metadata"]["name"] == name
    )
    suspend(kubernetes, name, False)
    assert far.until(job_id, lambda job: job["state"] == "running")["waiting_for"] is None
    suspend(kubernetes, name, True)
    assert far.end(job_id) == ("failed", "preempted", "The job was suspended in Kueue.")


def test_a_pod_that_cannot_be_made_says_why(far, kubernetes):
    job_id = far.submit("true", instance=far.instance("odd", priority_class="missing"))
    far.waiting(job_id, "no PriorityClass with name missing")
    far.client.kill(job_id)
    assert far.end(job_id)[:2] == ("killed", "user")


def test_a_claim_that_is_not_the_home_is_named(far, kubernetes, tmp_path):
    far.end_all_jobs()
    claim = far.client.engine("far")["settings"]["claim"]
    far.client.update_engine("far", {"claim": "absent"})
    try:
        assert "not found" in far.client.test_engine("far")["checks"][-1]["detail"]
        far.client.update_engine("far", {"claim": kubernetes.claim(NAMESPACE, "other", tmp_path)})
        assert "does not hold the server's home" in far.end(far.submit("true"))[2]
    finally:
        far.client.update_engine("far", {"claim": claim})


def test_a_job_that_tampers_with_its_spool_reaches_nothing_of_the_servers(far):
    other = far.run("echo private")
    theirs = far.home / f"jobs/{other['id']}/attempt-1/replica-0/log.jsonl"
    link = json.dumps({"type": "link", "time": 1, "name": "x", "url": "javascript:alert(1)"})
    job = far.run(
        f"cd /run/runyard-spool; echo '{link}' >> events.jsonl; ln -sf {theirs} log.jsonl; sleep 0.5"
    )
    assert (far.text(job["id"]), job["links"]) == ("", [])


def test_the_server_runs_in_the_cluster_from_its_manifests(kubernetes, postgres, redis, tmp_path):
    kubernetes.kubectl("apply", "--dry-run=server", "-f", DEPLOY / "claims.yaml")
    for name in ("home", "keys"):
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, 1500, 1500)
        kubernetes.claim(NAMESPACE, f"runyard-{name}", tmp_path / name)
    with ExitStack() as stack:
        port = free_port()
        # The test's image has no account for that user.
        variables = {"RUNYARD_PUBLIC_URL": f"http://127.0.0.1:{port}", "HOME": "/tmp/home"}
        for name, service in (("RUNYARD_DATABASE_URL", postgres), ("RUNYARD_REDIS_URL", redis)):
            own = urlsplit(service.url).port
            variables[name] = service.url.replace(
                f"127.0.0.1:{own}", stack.enter_context(kubernetes.forwarding(own))
            )
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "runyard-settings"},
            "stringData": variables,
        }
        manifests = (
            (DEPLOY / "server.yaml")
            .read_text()
            .replace("registry.example/runyard:1", kubernetes.runyard_image)
        )
        for made in (secret, manifests):
            kubernetes.kubectl("apply", "-n", NAMESPACE, "-f-", stdin=made)
            stack.callback(
                kubernetes.kubectl, "delete", "-n", NAMESPACE, "-f-", "--cascade=foreground", stdin=made
            )
        kubernetes.kubectl("rollout", "status", "deployment/runyard", "-n", NAMESPACE, "--timeout=200s")
        command = ["kubectl", f"--kubeconfig={kubernetes.kubeconfig}", f"--cache-dir={tmp_path}/cache"]
        command += ["port-forward", "-n", NAMESPACE, "service/runyard", f"{port}:8000"]
        tunnel = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(tunnel.kill)
        tunnel.stdout.readline()

        client = Client(variables["RUNYARD_PUBLIC_URL"], (tmp_path / "keys/admin.token").read_text().strip())
        stack.callback(client.close)
        type_at(
            client,
            elsewhere.lines(elsewhere.ON_KUBERNETES, {r"image=\S+": f"image={kubernetes.runyard_image}"}),
        )
        wait_for(lambda: "node affinity/selector" in (client.job(1)["waiting_for"] or ""))  # no spot node
        client.kill(1)
        assert client.wait(1, timeout=100)["state"] == "killed"

        command = "mkdir ~/new && id -u > /saved/user; until [ -e end ]; do sleep 0.1; done"
        spec = {"name": "inside", "command": command, "image": kubernetes.busybox, "outputs": ["/saved"]}
        job_id = client.submit(spec)["id"]
        wait_for(lambda: client.job(job_id)["state"] not in ("queued", "starting"))
        client.exec(job_id, "touch end")
        assert client.wait(job_id, timeout=100)["state"] == "succeeded"
        assert (tmp_path / f"home/jobs/{job_id}/results/saved/user").read_text() == "1500\n"
