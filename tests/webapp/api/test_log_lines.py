import json

import pytest

from jobs.telemetry import log_lines
from tests.support.spools import replica_of

COUNT = 3000


@pytest.fixture
def lines(site, client, monkeypatch):
    """Of a log whose line N is "Line N", printed at N // 3 by the rank N // 3 % 2."""
    monkeypatch.setattr(log_lines, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(log_lines, "SCAN_BYTES", 20_000)
    job = site.submit()
    with replica_of(job).spool.log.open("w") as log:
        for time in range(COUNT // 3):
            text = "".join(f"Li\x1b[1mne {n}{' Été' * (n == 7)}\n" for n in range(3 * time, 3 * time + 3))
            record = {"time": time, "rank": time % 2, "text": text}
            print(json.dumps(record, separators=(",", ":"), ensure_ascii=False), file=log)
    replica_of(job, index=1).spool.log.write_text('{"time":1,"rank":2,"text":"Other 5\\n"}\n{"half')
    client.force_login(site.viewer)
    return lambda **query: client.get(f"/api/v1/jobs/{job.pk}/logs/lines/", query).json()


def numbers(answer):
    return [int(line["text"].split()[1]) for line in answer["lines"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, list(range(COUNT))),
        ({"rank": 1}, [n for n in range(COUNT) if n // 3 % 2]),
        ({"search": "LINE 299"}, [299, *range(2990, 3000)]),
        ({"search": "éTÉ"}, [7]),
        ({"search": "rank"}, []),
        ({"replica": 1}, [5]),
    ],
)
def test_pages_in_either_direction_give_each_matching_line_once(lines, query, expected):
    answer = lines(limit=250, **query)
    backwards = numbers(answer)
    while answer["earlier"]:
        answer = lines(limit=250, end=answer["earlier"], **query)
        backwards = numbers(answer) + backwards
    forwards, answer = [], {"later": "0-0"}
    while answer["later"]:
        answer = lines(limit=250, start=answer["later"], **query)
        forwards += numbers(answer)
    assert backwards == forwards == expected


def test_a_time_and_a_link_find_their_line(lines):
    at_time = lines(time=499.9, limit=4)
    assert numbers(at_time) == [1498, 1499, 1500, 1501]
    assert at_time["focus"] == at_time["lines"][2]["id"]
    assert numbers(lines(around=at_time["lines"][3]["id"], limit=3)) == [1500, 1501, 1502]


def test_a_place_that_is_none_is_refused(lines):
    assert lines(around="5-0") == {"around": ["This log has no such line."]}
    assert "only one" in lines(start="0-0", time=1)["time"][0]
    assert "no such attempt or replica" in lines(replica=2)["detail"]
