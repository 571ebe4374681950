"""The agent's loop against a scripted server. tests/cluster has it against the real one."""

import fcntl
import json
from types import SimpleNamespace

import httpx
import pytest

from jobs.agent import loop
from jobs.agent.dataset_cache import DatasetCache
from jobs.agent.link import Link
from jobs.agent.replicas import Replicas


@pytest.fixture
def node(tmp_path):
    node = SimpleNamespace(
        orders={}, reports=[], asked=[], replicas=Replicas(tmp_path, DatasetCache(tmp_path / "c", 0))
    )

    def answer(request):
        body = json.loads(request.content)
        if "replica" in body:
            node.asked.append(body["replica"])
            too_new = {"launch": json.dumps({"format": 2}), "secrets": {}, "cached": {}}
            return (
                httpx.Response(500)
                if body["replica"] == 500
                else httpx.Response(200, json={"handed": too_new})
            )
        node.reports.append(body)
        orders = [
            {"replica": key, "stop": stop, "sizes": {"log": 0, "events": 0}}
            for key, stop in node.orders.items()
        ]
        return httpx.Response(200, json={"orders": orders})

    link = Link("http://server.invalid", "token")
    link._http = httpx.Client(base_url=link.url, transport=httpx.MockTransport(answer))
    agent = loop.Agent(link, node.replicas, SimpleNamespace(read=dict), "one", heartbeat_seconds=60)

    def turn():
        agent._beat_at = -60
        agent._turn()

    node.turn = turn
    return node


def test_one_replicas_trouble_stalls_no_other(node):
    node.orders = {500: False, 1: False, 2: True, 3: False}
    node.replicas.executor.refuse(node.replicas.spool(3), "The name \udcff is not Unicode.")
    node.turn(), node.turn()
    ends = {upload["replica"]: upload["exit"] for upload in node.reports[-1]["uploads"]}
    assert "older than the server" in ends[1]["message"]
    assert (ends[2]["cause"], ends[3]["message"]) == ("stopped", "The name \udcff is not Unicode.")


def test_new_replicas_wait_for_one_that_was_given_up_but_not_for_ever(node, monkeypatch):
    (spool := node.replicas.spool(7)).folder.mkdir()
    with spool.claim.open("w") as unkillable:
        fcntl.flock(unkillable, fcntl.LOCK_EX)
        node.orders = {1: False}
        node.turn()
        assert (node.asked, spool.fence.exists()) == ([], True)
        monkeypatch.setattr(loop, "STUCK_SECONDS", 0)
        node.turn()
        assert (node.asked, node.reports[-1]["vitals"]["stuck"]) == ([1], True)
