import json
import random
import struct

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from tests.support import needs
from training.supervisor.curves.event_file import EventFile
from training.supervisor.launch import MetricSources


def write(path, events):
    with path.open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return path


def scalar(step, value=0.5):
    return Event(wall_time=1.5, step=step, summary={"value": [{"tag": "loss", "simple_value": value}]})


def read(path, reader):
    entries, before = [], -1
    with path.open("rb") as file:
        while reader.offset != before:
            before = reader.offset
            entries += reader.read(file.fileno())
    return entries


def test_the_saved_files_read_as_tensorboard_reads_them():
    folder = needs.data("tensorboard")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        reader, tags = EventFile(), {}
        for entry in read(folder / name, reader):
            tag = tags.setdefault(entry.tag, {"kind": entry.kind, "plugin": entry.plugin, "count": 0})
            tag["count"] += 1
            if entry.value is not None:
                tag["last"] = [entry.step, entry.value]
                tag.setdefault("first", tag["last"])
        assert {"records": reader.records, "tags": tags} == expected
        assert not reader.damaged


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64"])
@pytest.mark.parametrize("as_bytes", [True, False])
def test_tensor_scalars_as_keras_writes_them(tmp_path, dtype, as_bytes):
    value = np.array(-3, dtype)
    tensor = make_tensor_proto(value)
    if as_bytes:
        tensor = {"dtype": tensor.dtype, "tensor_content": value.tobytes()}
    first = {"tag": "epoch_loss", "tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "scalars"}}}
    other = {"tag": "weights", "tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "histograms"}}}
    values = [first, {"tag": "epoch_loss", "tensor": tensor}, other]
    path = write(
        tmp_path / "f", [Event(step=step, summary={"value": [each]}) for step, each in enumerate(values)]
    )
    assert [entry.value for entry in read(path, EventFile())] == [-3, -3, None]


def test_a_file_that_grows_byte_by_byte_gives_each_value_once(tmp_path):
    data, path = write(tmp_path / "whole", map(scalar, range(5))).read_bytes(), tmp_path / "growing"
    reader, steps = EventFile(), []
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        steps += [entry.step for entry in read(path, reader)]
    assert (steps, reader.damaged) == ([0, 1, 2, 3, 4], False)


def test_a_damaged_byte_costs_at_most_its_record_and_never_gives_a_wrong_value(tmp_path):
    data = write(tmp_path / "f", [scalar(step, step) for step in range(1, 21)]).read_bytes()
    chance = random.Random(0)
    for place in chance.sample(range(len(data)), 300):
        damaged = bytearray(data)
        damaged[place] ^= chance.randrange(1, 256)
        (tmp_path / "f").write_bytes(damaged)
        entries = [entry for entry in read(tmp_path / "f", EventFile()) if entry.value is not None]
        assert len(entries) >= 19
        assert all((entry.tag, entry.value) == ("loss", entry.step) for entry in entries)


def test_any_message_under_a_right_checksum_gives_a_storable_entry_or_none(tmp_path):
    chance, messages = random.Random(0), []
    for plugin, value in (("scalars", np.float16(1)), ("scalars", np.int64(1)), ("text", "hi")):
        metadata = {"plugin_data": {"plugin_name": plugin}}
        summary = {"value": [{"tag": "a", "tensor": make_tensor_proto(value), "metadata": metadata}]}
        messages.append(Event(wall_time=1.5, step=3, summary=summary).SerializeToString())
    with (tmp_path / "f").open("wb") as file:
        for _ in range(3000):
            message = bytearray(chance.choice(messages))
            message[chance.randrange(len(message))] = chance.randrange(256)
            RecordWriter(file).write(bytes(message))
    entries = read(tmp_path / "f", reader := EventFile())
    assert reader.records == 3000 and reader.damaged
    assert {type(entry.value) for entry in entries} == {float, str, type(None)}
    assert all(-(2**63) <= entry.step < 2**63 for entry in entries)


def test_a_running_jobs_files_are_followed_and_corrupt_ones_give_one_notice(each_mode, tmp_path):
    data = write(tmp_path / "f", map(scalar, range(4))).read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    source = f"""
import os, time
os.makedirs("runs/a")
for name in "12":
    open("runs/events.out.tfevents." + name, "wb").write(b"not a record " * 100)
with open("runs/a/events.out.tfevents.1", "wb", buffering=0) as file:
    file.write({data[: length + 20]!r})
    while not os.path.exists("go"):
        time.sleep(0.02)
    file.write({data[length + 20 :]!r})
"""
    replica = each_mode.python(source)
    assert replica.until(lambda: replica.curves("tensorboard")) == {"loss": [(0, 0.5)]}
    (replica.results / "go").touch()
    replica.succeed()
    assert replica.curves("tensorboard") == {"loss": [(step, 0.5) for step in range(4)]}
    assert replica.notices().count("is damaged") == 1


@pytest.mark.parametrize(("ignore", "expected"), [([], {"loss": [(3, 0.5)]}), (["tensorboard"], {})])
def test_a_named_folder_gives_curves_and_its_traces_reach_the_results(sandbox, ignore, expected):
    mount = sandbox.mount("/boards", writable=True)
    write(sandbox.folder / "volume-boards" / "events.out.tfevents.1", [scalar(3)])
    command = """echo '{"traceEvents": []}' > /boards/t.json; echo '{}' > /boards/config.json"""
    replica = sandbox.start(
        command, mounts=[mount], metrics=MetricSources(folders=["/boards"], ignore=ignore)
    )
    replica.succeed()
    assert replica.curves("tensorboard") == expected
    assert [path.name for path in replica.results.rglob("*.json")] == ["t.json"]
