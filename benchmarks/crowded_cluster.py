"""Fills a new home with simulated nodes and jobs, and prints the times of scheduling passes as JSON."""

import json
import random
import time
from collections.abc import Callable
from functools import partial

import django

django.setup()

from jobs import hints, home  # noqa: E402
from jobs.accounts.models import Team  # noqa: E402
from jobs.compute.actions import default_cluster, follow_hardware  # noqa: E402
from jobs.compute.models import Node  # noqa: E402
from jobs.compute.placement import place  # noqa: E402
from jobs.runs.models import Job, Replica, State  # noqa: E402
from jobs.runs.snapshot import Snapshot  # noqa: E402
from jobs.scheduler import queue  # noqa: E402
from webapp.server import bootstrap, upgrading  # noqa: E402

NODES, WAITING, TEAMS, PASSES = 1000, 10_000, 20, 5
KINDS = ("h100.80g", "a100.80g", "a100.40g", "l4.24g")


def main() -> None:
    home.current().prepare()
    upgrading.migrate()
    owner, cluster, dice = bootstrap.first_admin(), default_cluster(), random.Random(0)
    hints.send_task = lambda *_, **__: None  # no worker listens
    teams = Team.objects.bulk_create(
        Team(name=f"team-{n}", gpu_quota=None if n % 2 else 600) for n in range(TEAMS)
    )
    Node.objects.bulk_create(_node(cluster.pk, number) for number in range(NODES))
    follow_hardware(cluster)
    sizes = list(cluster.instance_types.filter(gpus__gt=0))

    def top_up() -> None:
        missing = WAITING - Job.objects.filter(state=State.QUEUED).count()
        drawn = (
            {"team": dice.choice(teams), "instance": dice.choice(sizes), "spec": _spec(dice)}
            for _ in range(missing)
        )
        Job.objects.bulk_create(
            Job(name="job", owner=owner, cluster=cluster, resolved={}, **each) for each in drawn
        )

    def placing() -> list[float]:
        snapshot = Snapshot(cluster)
        return [_seconds(partial(place, snapshot.queue, snapshot.situation)) for _ in range(PASSES)]

    top_up()
    found: dict[str, object] = {"placing, empty": placing(), "filling": _seconds(queue.schedule)}
    found["replicas"] = Replica.objects.count()
    top_up()
    found |= {"placing, full": placing(), "whole pass": [_seconds(queue.schedule) for _ in range(PASSES)]}
    print(json.dumps(found))


def _node(cluster: int, number: int) -> Node:
    gpus = [
        {"uuid": f"{number}-{n}", "kind": KINDS[number % len(KINDS)], "memory_bytes": 1} for n in range(8)
    ]
    return Node(cluster_id=cluster, name=f"node-{number}", cpus=64, memory_bytes=512 << 30, gpus=gpus)


def _spec(dice: random.Random) -> dict[str, object]:
    spec: dict[str, object] = {"name": "job", "recipe": "causal-lm", "params": {"max_steps": 1000}}
    spec |= {
        "replicas": dice.choice([1] * 12 + [2, 4, 8, 16]),
        "priority": dice.choice(["low", "normal", "high"]),
    }
    spec["preempt"] = dice.choice(["runonce", "resumable"])
    return spec | ({"max_runtime": dice.randint(600, 86400)} if dice.random() < 0.7 else {})


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
