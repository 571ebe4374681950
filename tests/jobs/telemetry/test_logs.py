import json

from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.telemetry import log_lines, logs
from jobs.telemetry.log_lines import Filter, Place
from training.supervisor.records import encode
from training.supervisor.spool import Spool

LOG = b"".join(encode({"time": n, "rank": 0, "text": f"line {n}\n"}) for n in range(12))
OFFSETS = st.integers(0, len(LOG))


@settings(max_examples=60)
@given(st.lists(st.tuples(OFFSETS, st.integers(1, 90)), max_size=3), OFFSETS | st.none())
def test_a_damaged_stretch_costs_only_its_own_lines(tmp_path, monkeypatch, holes, end):
    monkeypatch.setattr(logs, "PAGE_BYTES", 90)
    monkeypatch.setattr(log_lines, "_BLOCK_BYTES", 100)
    data, spool = bytearray(LOG), Spool(tmp_path)
    for start, length in holes:
        data[start : start + length] = bytes(length)
    spool.log.write_bytes(data[:end])
    whole = [json.loads(line)["text"] for line in data[:end].split(b"\n")[:-1] if b"\0" not in line]

    assert "".join(logs.whole_text(spool)) == "".join(whole)
    forwards = log_lines.after(spool.log, Place(0), Filter(), 99)
    backwards = log_lines.before(spool.log, log_lines.end_of(spool.log), Filter(), 99)
    assert forwards.lines == backwards.lines
    assert [line["text"] + "\n" for line in forwards.lines] == whole
