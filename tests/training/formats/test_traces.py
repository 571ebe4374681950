import gzip
import io
import json

import pytest

from tests.support import needs
from training.formats import traces


def span(category, name, start, length, **more):
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length, "pid": 0, "tid": 0, **more}


EVENTS = [
    span("cpu_op", "aten::linear", 0, 100),
    span("cpu_op", "aten::addmm", 10, 70),
    span("kernel", "gémm", 100, 30),
    span("kernel", "nccl", 110, 30, tid=1),
    span("gpu_memcpy", "copy", 190, 10),
    span("user_annotation", "ProfilerStep#1", 0, 200),
]
TEXT = json.dumps({"traceEvents": EVENTS}, indent=1, ensure_ascii=False)


def summary(data):
    return traces.summarise(io.BufferedReader(io.BytesIO(data)))


def test_own_time_leaves_out_callees_and_overlapping_streams_count_once():
    found = summary(TEXT.encode())
    assert [(row["name"], row["self_us"], row["total_us"]) for row in found["operators"]] == [
        ("aten::addmm", 70, 70),
        ("aten::linear", 30, 100),
    ]
    assert found["gpus"] == [{"gpu": "0", "busy_us": 50, "span_us": 100, "idle_share": 0.5}]
    assert (found["steps"], found["duration_us"], found["note"]) == (1, 200, None)


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TEXT.encode()),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(EVENTS).encode(),
    ],
    ids=["gzip", "BOM", "UTF-16", "bare list"],
)
def test_however_it_was_saved(data):
    assert summary(data) == summary(TEXT.encode())


def test_a_trace_cut_short_says_so_and_other_json_is_refused():
    found = summary(TEXT.encode()[:-30])
    assert (found["events"], "cut short" in found["note"]) == (5, True)
    with pytest.raises(ValueError, match="traceEvents"):
        summary(b'{"a": 1}')


@pytest.mark.parametrize("name", ["alexnet_gpu", "training_rank0_sampled", "cpu_only"])
def test_saved_traces_agree_with_a_plain_count(name):
    data = needs.data(f"profiler/{name}.pt.trace.json.gz").read_bytes()
    events, found = json.loads(gzip.decompress(data))["traceEvents"], summary(data)
    work = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    busy = {moment for event in work for moment in range(int(event["ts"]), int(event["ts"] + event["dur"]))}
    assert [gpu["busy_us"] for gpu in found["gpus"]] == ([len(busy)] if busy else [])
    assert (found["events"], bool(found["kernels"]), bool(found["operators"])) == (
        len(events),
        bool(work),
        True,
    )
    for row in found["kernels"]:
        assert row["total_us"] == sum(event["dur"] for event in work if event["name"][:500] == row["name"])
