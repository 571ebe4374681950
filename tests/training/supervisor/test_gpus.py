import json
import os
import re
import subprocess
import sys

import pytest

from tests.support import nvml
from tests.support.replicas import open_bench
from training.supervisor import gpus, isolation
from training.supervisor.meters.gpu import GpuMeter

CARDS = nvml.h100s(4)
CARDS[3].utilization = None


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return nvml.build(tmp_path_factory.mktemp("driver"), CARDS)


def evaluate(expression, variables):
    """In a new process, since the loader reads its search path only at the start."""
    code = (
        f"import json; from training.supervisor.gpus import *; print(json.dumps({expression}, default=vars))"
    )
    env = {name: value for name, value in (os.environ | variables).items() if value is not None}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))


def test_gpus_are_discovered(driver):
    assert evaluate("discover()", driver | {"CUDA_VISIBLE_DEVICES": None}) == [
        {"index": index, "uuid": card.uuid, "name": card.name, "memory_bytes": card.total_bytes}
        for index, card in enumerate(CARDS)
    ]


@pytest.mark.parametrize(
    ("visible", "indexes"),
    [
        ("", []),
        ("-1", []),
        ("2, 0", [2, 0]),
        ("1,9,2", [1]),
        (f"{CARDS[3].uuid},GPU-11", [3, 1]),
        ("GPU-", []),
    ],
)
def test_the_operators_choice_of_gpus_is_honoured(driver, visible, indexes):
    assert (
        evaluate("[gpu.index for gpu in discover()]", driver | {"CUDA_VISIBLE_DEVICES": visible}) == indexes
    )


def test_without_a_driver_or_a_binding_there_are_no_gpus_and_no_readings(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert gpus.discover() == []
    assert set(GpuMeter(["GPU-gone"]).read()["gpu0"].values()) == {None}


def test_only_the_assigned_gpus_device_nodes_are_chosen(driver, tmp_path):
    for name in ("nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1", "nvidia2", "nvidia3"):
        (tmp_path / name).touch()
    nodes = evaluate(f"device_nodes([{CARDS[1].uuid!r}], {str(tmp_path)!r})", driver)
    assert [os.path.basename(node) for node in nodes] == ["nvidiactl", "nvidia-uvm", "nvidia2"]


def test_only_assigned_gpus_are_sampled_and_a_refused_field_is_null(sandbox, driver, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", driver["LD_LIBRARY_PATH"])
    assigned = [CARDS[3].uuid, CARDS[1].uuid]
    replica = sandbox.start("echo $CUDA_VISIBLE_DEVICES; sleep 600", gpus=assigned)
    devices = replica.until(lambda: replica.events("sample"))[0]["devices"]
    del devices["job"]
    names = ["utilization_percent", "memory_bytes", "power_watts", "temperature_celsius"]
    assert {device: {name: own[name] for name in names} for device, own in devices.items()} == {
        "gpu0": dict(zip(names, [None, 4 << 30, 303.5, 63], strict=True)),
        "gpu1": dict(zip(names, [51, 2 << 30, 301.5, 61], strict=True)),
    }
    replica.until_printed(",".join(assigned))


def test_an_assigned_gpu_that_is_gone_is_a_setup_failure(sandbox, driver, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", driver["LD_LIBRARY_PATH"])
    record = sandbox.start("true", gpus=["GPU-gone"]).wait()
    assert record.cause == "setup"
    assert "GPU-gone" in record.message


@pytest.mark.gpu
def test_a_real_gpu_computes_in_a_job_and_is_measured(tmp_path):
    if not (found := gpus.discover()):
        pytest.skip("there is no NVIDIA GPU")
    source = """
import torch
held = torch.ones(1 << 28, device="cuda")
square = torch.ones(8192, 8192, device="cuda", dtype=torch.float16)
(square @ square).sum().item()
print(f"sees {torch.cuda.device_count()}, sums {held[:3].sum().item()}")
while True:
    (square @ square).sum().item()
"""
    with open_bench(tmp_path, isolation.detect().mode) as bench:
        replica = bench.python(source, gpus=[found[-1].uuid]).until_printed("sees 1, sums 3.0")
        earlier = len(replica.events("sample"))
        sample = replica.until(lambda: replica.events("sample")[earlier + 3 :])[0]
    readings = sample["devices"]["gpu0"]
    assert readings["memory_bytes"] >= 1 << 30
    assert readings["utilization_percent"] > 50
    assert 30 < readings["power_watts"] < 2000
    if re.search(r"\b(G?H[12]00|G?B[23]00)\b", found[-1].name):
        assert readings["tensor_active_percent"] > 10
