import pytest

from tests.support.replicas import MODES, SANDBOXES, open_bench, points_in, read_records
from training.supervisor.curves.points import Points
from training.supervisor.records import Events


@pytest.fixture(params=MODES)
def each_mode(request, tmp_path):
    with open_bench(tmp_path, request.param) as bench:
        yield bench


@pytest.fixture(params=SANDBOXES)
def sandbox(request, tmp_path):
    with open_bench(tmp_path, request.param) as bench:
        yield bench


@pytest.fixture
def bench(tmp_path):
    """For what does not depend on isolation."""
    with open_bench(tmp_path, "none") as bench:
        yield bench


class ReadableEvents(Events):
    def of(self, kind):
        self.flush()
        return [event for event in read_records(self.path) if event["type"] == kind]


class ReadablePoints(Points):
    def by_name(self):
        self.flush()
        found = {}
        for (_, _, name), own in points_in(self._events.of("columns")).items():
            found.setdefault(name, []).extend(own)
        return found


@pytest.fixture
def points(events):
    return ReadablePoints(events)


@pytest.fixture
def events(tmp_path):
    events = ReadableEvents(tmp_path / "events.jsonl")
    yield events
    events.file.close()
