"""Several replicas on one machine."""

import pytest

from tests.support.containers import node_python
from tests.support.server import Server
from tests.support.waiting import wait_for


def log_of(server, job_id, replica):
    return "".join(server.client.logs(job_id, replica=replica))


def test_when_one_replica_fails_all_stop_and_that_one_is_named(server):
    job = server.run("if [ $NODE_RANK = 1 ]; then sleep 0.3; exit 1; else sleep 600; fi", replicas=3)
    assert (job["state"], job["reason"], job["exit_code"]) == ("failed", "exit", 1)
    assert job["diagnosis"]["summary"] == "Replica 1: The command exited with code 1."
    assert [replica["cause"] for replica in job["replicas"]] == ["stopped", "exit", "stopped"]


def test_success_waits_for_the_last_replica(server):
    job_id = server.submit(
        "[ $NODE_RANK = 0 ] || until [ -e go ]; do sleep 0.05; done; echo $NODE_RANK of $NUM_NODES",
        replicas=2,
    )
    wait_for(lambda: [each["cause"] for each in server.client.job(job_id)["replicas"]] == ["exit", None])
    wait_for(lambda: server.state(job_id) == "running")
    (server.results(job_id) / "go").touch()
    assert server.wait(job_id)["state"] == "succeeded"
    assert [log_of(server, job_id, replica) for replica in (0, 1)] == ["0 of 2\n", "1 of 2\n"]


def test_bcprun_gives_each_process_its_ranks_and_the_callers_variables(server):
    inner = "echo $NODE_RANK $RANK/$WORLD_SIZE $LOCAL_RANK $KEPT $GIVEN $PWD"
    command = (
        f"""mkdir sub; cd sub; KEPT="it's" bcprun --nnodes 2 --npernode 2 -e GIVEN=a=b --cmd '{inner}'"""
    )
    job = server.run(command, replicas=3, run_on="first")
    assert job["state"] == "succeeded"
    said = [f"{rank // 2} {rank}/4 {rank % 2} it's a=b /results/sub" for rank in range(4)]
    assert sorted(server.text(job["id"]).splitlines()) == [
        f"[replica {n // 2}, rank {n}] {said[n]}" for n in range(4)
    ]
    assert (sorted(log_of(server, job["id"], 1).splitlines()), log_of(server, job["id"], 2)) == (said[2:], "")


def test_a_fanned_out_command_that_fails_ends_the_others_and_gives_its_code(server):
    job = server.run("fanout '[ $NODE_RANK = 1 ] && exit 7; sleep 600'", replicas=2, run_on="first")
    assert (job["state"], job["exit_code"]) == ("failed", 7)
    assert server.text(job["id"]) == "[replica 1] exited with code 7.\n"
    job = server.run("bcprun --nnodes 3 --cmd true", replicas=2, run_on="first")
    assert "--nnodes must be from 1 to 2" in server.text(job["id"])


@pytest.mark.full
def test_in_an_image_the_command_keeps_its_own_network_and_what_it_fans_out_gets_the_nodes(tmp_path, podman):
    links, settings, volumes = node_python()
    env = podman.env | {
        "RUNYARD_CONTAINER_RUNTIME": "podman",
        "CONTAINERS_CONF": str(podman.settings("python", volumes)),
    }
    with Server(tmp_path / "home", "--cpus", "2", env=env) as server:
        command = "readlink /proc/self/ns/net; fanout readlink /proc/self/ns/net"
        job = server.run(
            command,
            image=podman.image("fanning", links, **settings),
            replicas=2,
            run_on="first",
            ports=[8888],
        )
        assert job["state"] == "succeeded", (job["diagnosis"], server.text(job["id"]))
        own, *fanned_out = [
            line.split()[-1] for line in server.text(job["id"]).splitlines() if "net:" in line
        ]
        assert len(fanned_out) == 2 and fanned_out[0] == fanned_out[1] != own
        assert podman.containers() == []
