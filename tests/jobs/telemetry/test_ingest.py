import json
import random
from unittest.mock import MagicMock

import pytest

from jobs.telemetry import history, ingest, news, records, store
from jobs.telemetry.models import Chunk
from tests.support.spools import replica_of, write


@pytest.fixture
def replica(site):
    return replica_of(site.submit())


def line(step, **values):
    """As an older supervisor, which may outlive an upgrade, writes a point."""
    return (
        json.dumps({"type": "points", "time": 1.5, "source": "track", "step": step, "values": values}) + "\n"
    )


def steps(replica, name="loss"):
    return history.read([replica.job.series.get(name=name)], most=10**7).points["step"].tolist()


def test_half_a_record_waits_for_its_other_half(replica):
    write(replica, line(0, loss=1) + line(1, loss=2)[:20])
    assert steps(replica) == [0]
    write(replica, line(1, loss=2)[20:])
    write(replica, "")
    assert steps(replica) == [0, 1]


def test_a_crash_while_storing_loses_and_repeats_nothing(replica, monkeypatch):
    def store_then_crash(additions, append=store.append):
        append(additions)
        raise RuntimeError

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(store, "append", store_then_crash)
        write(replica, line(0, loss=1))
    write(replica, line(1, loss=2))
    assert steps(replica) == [0, 1]


def test_a_damaged_record_costs_only_itself(replica):
    write(replica, line(0, loss=1) + "\0\0\0\0\0\0}\n" + line(2, loss=1))
    assert steps(replica) == [0, 2]


def test_readers_at_any_pace_get_every_point_once_while_chunks_merge(replica):
    chance = random.Random(0)
    written, batch, seen = 0, 0, {"loss": [], "rare": []}

    def read_a_little():
        found = news.since(replica.job.pk, batch, budget=chance.choice([1, 5000]))
        for reading in found.readings:
            seen[reading.series.name] += reading.points["step"].tolist()
            assert reading.count == len(seen[reading.series.name])
        return found.last

    for _ in range(150):
        count = chance.choices([1, 7, 5000], weights=[60, 10, 1])[0]
        fresh = range(written, written + count)
        write(replica, "".join(line(n, loss=n, **({} if n % 9 else {"rare": n})) for n in fresh))
        written += count
        if chance.random() < 0.2:
            batch = read_a_little()
    while batch < news.latest_batch(replica.job.pk):
        batch = read_a_little()

    assert written > store.CHUNK_POINTS
    assert seen == {"loss": list(range(written)), "rare": list(range(0, written, 9))}
    assert steps(replica) == seen["loss"]
    assert Chunk.objects.count() <= 2 * store.MAX_OPEN_CHUNKS + 2 * written // store.CHUNK_POINTS


def test_one_jobs_backlog_holds_up_no_other(site, replica, monkeypatch):
    monkeypatch.setattr(ingest, "READ_BYTES", 1)
    other = replica_of(site.submit())
    replica.spool.events.write_text("".join(line(n, loss=n) for n in range(20_000)))
    other.spool.events.write_text(line(0, loss=1))
    assert ingest.read_new_events([replica, other]) == {other.pk}
    assert steps(other) == [0]


def test_a_record_that_is_completed_during_a_read_is_not_taken_for_two_damaged_ones():
    file = MagicMock()
    file.open().__enter__().readlines.return_value = [b"{}\n", b'{"a"', b": 1}\n"]
    assert records.read_records(file, 0, 100) == ([{"offset": 0}], 3)
