"""Put jobs through a cluster while its parts are killed, then check the record against what they did."""

import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from benchmarks.cluster.services import Service
from benchmarks.cluster.testbed import Cluster
from runyard.client.connection import patiently
from runyard.errors import ServerUnreachable

LOST_SECONDS = 4
SETTINGS = {
    "RUNYARD_NODE_LOST_SECONDS": str(LOST_SECONDS),
    "RUNYARD_NODE_GONE_SECONDS": "3600",
    "RUNYARD_GRACE_SECONDS": "1",
    "RUNYARD_RETRY_SECONDS": "1",
}
FAULTS = ("web", "scheduler", "worker", "redis", "postgres", "agent", "cable")
_PATIENCE_SECONDS = 300
# The job keeps its own books in its results, past everything that is being tested.
_COMMAND = """
me=$RUNYARD_ATTEMPT-$NODE_RANK
echo >> started-$me
for step in $(seq $STEPS); do
  echo "attempt $RUNYARD_ATTEMPT step $step"
  [ $NODE_RANK = 0 ] && echo "{\\"step\\": $step, \\"a$RUNYARD_ATTEMPT\\": $step}" >> $RUNYARD_METRICS
  sleep 0.1
done
echo $CODE > ended-$me
exit $CODE
"""


@dataclass
class Findings:
    faults: Counter[str] = field(default_factory=Counter)
    states: Counter[str] = field(default_factory=Counter)
    attempts_lost: int = 0
    lines: int = 0
    points: int = 0
    seconds: float = 0
    violations: list[str] = field(default_factory=list)


def run(cluster: Cluster, seed: int, jobs: int, rounds: int) -> Findings:
    """Each round has every fault once, in an order drawn from the seed. Jobs keep coming until the last."""
    findings, began = Findings(), time.monotonic()
    specs = list(_specs(random.Random(seed), jobs))
    dice = random.Random(seed + 1)
    faults = [fault for _ in range(rounds) for fault in dice.sample(FAULTS, len(FAULTS))]
    allowed = threading.Semaphore(0)
    with ThreadPoolExecutor(1) as submitter:
        submitted = submitter.submit(lambda: [_submit(cluster, spec) for spec in specs if allowed.acquire()])
        try:
            for fault in faults:
                allowed.release(-(-jobs // len(faults)))
                time.sleep(dice.uniform(0.5, 2))
                _inflict(cluster, fault, dice)
                findings.faults[fault] += 1
        finally:
            allowed.release(jobs)
    ended = [cluster.client.wait(job_id, _PATIENCE_SECONDS) for job_id in submitted.result()]
    findings.seconds = time.monotonic() - began
    for job in ended:
        findings.states[job["state"]] += 1
        findings.violations += [f"Job {job['id']}: {text}" for text in _check_job(cluster, job, findings)]
    findings.violations += _check_cluster(cluster, jobs)
    return findings


def _specs(dice: random.Random, count: int) -> Iterator[dict[str, Any]]:
    for number in range(count):
        fails = dice.random() < 0.15
        yield {
            "name": f"job-{number:05}",
            "command": _COMMAND,
            "env": {"STEPS": dice.choice([1, 3, 8, 25]), "CODE": 3 if fails else 0},
            "replicas": dice.choice([1] * 8 + [2, 3]),
            "preempt": dice.choice(["runonce", "resumable", "restartable"]),
            "priority": dice.choice(["low", "normal", "normal", "high"]),
            "retries": dice.choice([0, 1]) if fails else 0,
        }


def _submit(cluster: Cluster, spec: dict[str, Any]) -> int:
    """An answer can be lost after the job was stored, so look before sending it again."""
    while True:
        try:
            return cluster.client.submit(spec)["id"]
        except ServerUnreachable:
            time.sleep(0.5)
        if found := patiently(lambda: list(cluster.client.jobs(search=spec["name"])), _PATIENCE_SECONDS):
            return found[0]["id"]


def _inflict(cluster: Cluster, fault: str, dice: random.Random) -> None:
    if fault == "cable":
        _cut_off(cluster, dice.randrange(len(cluster.nodes)))
        return
    by_fault: dict[str, list[Service]] = {
        "web": cluster.web,
        "scheduler": cluster.schedulers,
        "worker": cluster.workers,
        "redis": [cluster.redis],
        "postgres": [cluster.postgres],
        "agent": [dice.choice(cluster.nodes)],
    }
    victims = dice.sample(by_fault[fault], dice.randint(1, len(by_fault[fault])))
    for victim in victims:
        victim.kill()
    time.sleep(dice.uniform(0, 1.5 * LOST_SECONDS))
    for victim in victims:
        victim.spawn()
    for victim in victims:
        victim.wait_until_ready()


def _cut_off(cluster: Cluster, node: int) -> None:
    """While it runs something, and for long enough to be given up."""
    deadline = time.monotonic() + 10
    while not any(cluster.folder.glob(f"node-{node}/replicas/*/door")) and time.monotonic() < deadline:
        time.sleep(0.01)
    cluster.network.set_cable(node, False)
    time.sleep(2.5 * LOST_SECONDS)
    cluster.network.set_cable(node, True)


def _check_job(cluster: Cluster, job: dict[str, Any], findings: Findings) -> Iterator[str]:
    books, client = cluster.home / f"jobs/{job['id']}/results", cluster.client
    steps, code = (int(job["spec"]["env"][name]) for name in ("STEPS", "CODE"))
    last = [each for each in job["replicas"] if each["attempt"] == job["attempts"]]
    if (
        job["reason"] == "lost"
        and job["spec"]["preempt"] == "runonce"
        and any(each["cause"] == "lost" for each in last)
    ):
        if not code:
            yield "It was given up, though it could not run again and its node came back."
    elif (job["state"], job["exit_code"]) != ("failed" if code else "succeeded", code):
        yield f"It is {job['state']} with code {job['exit_code']}, but was to exit with {code}."
    yield from (
        f"{path.name} happened twice." for path in books.glob("started-*") if path.read_text() != "\n"
    )
    known = {f"started-{each['attempt']}-{each['index']}" for each in job["replicas"]}
    yield from (
        f"{path.name} is not on record." for path in books.glob("started-*") if path.name not in known
    )
    names = client.metric_names(job["id"])
    for replica in job["replicas"]:
        attempt, index = replica["attempt"], replica["index"]
        findings.attempts_lost += replica["cause"] == "lost"
        ran_through = replica["cause"] == "exit"
        if not replica["released_at"]:
            yield f"Replica {index} of attempt {attempt} still holds its slot."
        if ran_through and not (books / f"ended-{attempt}-{index}").exists():
            yield f"Replica {index} of attempt {attempt} is said to have ended, and did not."
        lines = "".join(client.logs(job["id"], attempt=attempt, replica=index)).splitlines()
        lines = [line for line in lines if line.startswith("attempt")]
        findings.lines += len(lines)
        if lines != [f"attempt {attempt} step {n + 1}" for n in range(steps if ran_through else len(lines))]:
            yield f"Replica {index} of attempt {attempt} has the lines {lines}."
        if index == 0:
            values = client.metric(job["id"], f"a{attempt}")["values"] if f"a{attempt}" in names else []
            findings.points += len(values)
            if values != list(range(1, 1 + (steps if ran_through else len(values)))):
                yield f"Attempt {attempt} has the points {values}."


def _check_cluster(cluster: Cluster, jobs: int) -> Iterator[str]:
    if (stored := len(list(cluster.client.jobs(search="job-")))) != jobs:
        yield f"{stored} jobs are stored, not {jobs}."
    for node in cluster.client.clusters()[0]["nodes"]:
        if node["cpus_used"] or node["memory_bytes_used"]:
            yield f"{node['name']} has slots that nobody holds."
    deadline = time.monotonic() + 60
    while cluster.spools() and time.monotonic() < deadline:
        time.sleep(0.1)
    yield from (f"{spool.folder} is left on its node." for spool in cluster.spools())
