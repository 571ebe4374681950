import asyncio
import json

import pytest

from jobs.accounts.actions import create_token
from tests.support.sockets import connected, opens
from webapp.live import consumers, rounds, streams

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def headers(site):
    return {"authorization": f"Bearer {create_token(site.owner, 't')}"}


def test_a_list_socket_queries_only_once_a_round_has_seen_a_change(site, headers, monkeypatch):
    """No hint reaches a socket here, since nothing publishes them."""
    queries = []
    monkeypatch.setattr(consumers, "_rounds", going := rounds.Rounds())
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(
        streams, "fingerprint_of_all_jobs", lambda: queries.append(1) or rounds.fingerprint_of_all_jobs()
    )

    async def listen():
        async with connected("/ws/jobs/", headers) as socket:
            await socket.receive_output(60)
            for _ in range(5):
                await going.next({"headers": []}, None)
            assert len(queries) == 1
            await going._thread.run(site.submit)  # a database in memory cannot be read meanwhile
            assert json.loads((await socket.receive_output(60))["text"]) == {"type": "changed"}
        await going._task

    asyncio.run(listen())


@pytest.mark.parametrize("ending", ["", "exec/"])
def test_a_number_that_no_job_can_have_is_refused(headers, ending):
    assert not asyncio.run(opens(f"/ws/jobs/{2**64}/{ending}", headers))
