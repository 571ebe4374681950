"""Through the real nvidia-ml-py, with stand-ins for the driver's library and for dcgmi."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support import nvml

MIB = 1 << 20
MEASURE = """
import json, sys, time
from training.supervisor.meters.gpu import GpuMeter
meter = GpuMeter(sys.argv[2:])
meter.read()
for _ in range(100):
    time.sleep(0.3)
    readings = meter.read()
    if not sys.argv[1] or readings[sys.argv[1]]["tensor_active_percent"] is not None:
        break
meter.close()
print(json.dumps(readings))
"""
DCGMI = """#!/bin/sh
if [ "$1" = discovery ]; then cat "$0.listing"; exit; fi
echo "$@" > "$0.asked"
printf '#Entity   TENSO\\nID\\nGPU 5     N/A\\nGPU 6     0.412\\n'
exec sleep 600
"""


@pytest.fixture
def measure(tmp_path):
    def measure(*cards, awaited=""):
        env = os.environ | nvml.build(tmp_path, cards) | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = [sys.executable, "-c", MEASURE, awaited, *(card.uuid for card in cards)]
        return json.loads(subprocess.check_output(command, env=env))

    return measure


def test_saved_outputs_of_nvidia_smi_read_as_it_showed_them(measure):
    files = ["h100.load", "h100-mig.load", "l40s.load"]
    cards = [nvml.captured(f"csv/{name}.query-gpu.csv", index) for index, name in enumerate(files)]
    names = ("utilization_percent", "memory_bytes", "power_watts", "temperature_celsius")
    assert [[own[name] for name in names] for own in measure(*cards).values()] == [
        [100, 19818 * MIB, 631.95, 59],
        [None, 11125 * MIB, 433.78, 53],
        [9, 1235 * MIB, 110.23, 54],
    ]


def test_mig_instances_are_devices_and_add_up_to_a_card_that_will_not_tell(measure):
    devices = measure(replace(nvml.captured("xml/a100-sxm4-v12.xml", 0), used_bytes=None))
    card = devices.pop("gpu0")
    assert {name: own["memory_bytes"] for name, own in devices.items()} == {
        f"gpu0.mig{index}": 12 * MIB for index in range(4)
    }
    assert (card["memory_bytes"], card["utilization_percent"], card["power_watts"]) == (48 * MIB, None, 67.03)
    assert (card["pcie_send_bytes_per_second"], card["tensor_active_percent"]) == (4000 * 1024, None)


def test_gpm_gives_tensor_cores_and_links_for_a_card_and_for_its_instances(measure):
    whole, split, part = nvml.h100s(3)
    split = replace(split, utilization=None, instances=[replace(part, instance_id=9)])
    devices = measure(whole, split)
    links = [f"{link}_{way}_bytes_per_second" for link in ("pcie", "nvlink") for way in ("send", "receive")]
    assert [devices["gpu0"][name] for name in ("tensor_active_percent", *links)] == [
        30,
        MIB,
        2 * MIB,
        3 * MIB,
        4 * MIB,
    ]
    assert devices["gpu1.mig0"] == {
        "utilization_percent": 52,
        "tensor_active_percent": 32,
        "memory_bytes": 3 << 30,
    }


def test_an_older_card_has_link_rates_from_counters(measure):
    own = measure(replace(nvml.h100s(1)[0], tensor=None))["gpu0"]
    assert own["nvlink_receive_bytes_per_second"] == pytest.approx(4 * MIB, rel=0.3)
    assert own["nvlink_send_bytes_per_second"] < own["nvlink_receive_bytes_per_second"]
    assert (own["pcie_receive_bytes_per_second"], own["tensor_active_percent"]) == (2 * MIB, None)


def test_idling_is_not_throttling(measure):
    cards = [
        replace(card, throttle_reasons=bits)
        for card, bits in zip(nvml.h100s(4), (0x1, 0x4, 0x48, None), strict=True)
    ]
    found = [
        [own[f"{why}_throttled"] for why in ("power", "thermal", "hardware")]
        for own in measure(*cards).values()
    ]
    assert found == [[0, 0, 0], [1, 0, 0], [0, 1, 1], [None] * 3]


def test_dcgm_is_asked_about_older_cards_by_its_own_numbers(measure, tmp_path):
    hopper, first, second = nvml.h100s(3)
    (tmp_path / "dcgmi").write_text(DCGMI)
    (tmp_path / "dcgmi").chmod(0o755)
    rows = (
        f"| {number}      | Name: NVIDIA |\n|        | PCI Bus ID: 0 |\n"
        f"|        | Device UUID: {card.uuid} |\n+--+\n"
        for number, card in ((4, hopper), (5, second), (6, first))
    )
    (tmp_path / "dcgmi.listing").write_text("".join(rows))
    devices = measure(hopper, replace(first, tensor=None), replace(second, tensor=None), awaited="gpu1")
    assert [own["tensor_active_percent"] for own in devices.values()] == [30, 41.2, None]
    assert (tmp_path / "dcgmi.asked").read_text() == "dmon -e 1004 -d 1000 -i 5,6\n"
