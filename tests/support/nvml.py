"""GPUs for a machine that has none: a stand-in NVML library, which the real nvidia-ml-py loads.

cards = nvml.h100s(4)
subprocess.Popen(server, env=os.environ | nvml.build(tmp_path, cards))
"""

import csv
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tests.support import needs


@dataclass
class Card:
    """A reading of None is one that the card refuses."""

    uuid: str
    name: str
    minor: int
    total_bytes: int
    used_bytes: int | None
    utilization: int | None
    milliwatts: int | None
    celsius: int | None
    reserved_bytes: int = 0
    throttle_reasons: int | None = 0
    # KiB each second, sent and received.
    pcie: tuple = (None, None)
    nvlink: tuple = (None, None)
    # A percentage. A card has GPM if it has this.
    tensor: int | None = None
    instance_id: int | None = None
    instances: list = field(default_factory=list)


def h100s(count):
    """Card N reads N+1 GiB, 50+N percent (tensor cores 30+N), 300.5+N W and 60+N degrees. Minors run back."""
    return [
        Card(
            uuid=f"GPU-{index}{index}aabbcc-1111-2222-3333-444455556666",
            name="NVIDIA H100 80GB HBM3",
            minor=count - 1 - index,
            total_bytes=81559 << 20,
            used_bytes=(index + 1) << 30,
            utilization=50 + index,
            milliwatts=300_500 + 1000 * index,
            celsius=60 + index,
            pcie=(1024, 2048),
            nvlink=(3072, 4096),
            tensor=30 + index,
        )
        for index in range(count)
    ]


def captured(name, index):
    """A card with the readings in a saved output of nvidia-smi."""
    path, uuid = needs.data(f"nvidia-smi/{name}"), f"GPU-{index:08x}-0000-0000-0000-000000000000"
    if path.suffix == ".csv":
        row = next(csv.DictReader(path.read_text().splitlines(), skipinitialspace=True))
        total, used, reserved = (
            _amount(row[f"memory.{part} [MiB]"], 1 << 20) for part in ("total", "used", "reserved")
        )
        load = (
            _amount(row["utilization.gpu [%]"]),
            _amount(row["power.draw [W]"], 1000),
            _amount(row["temperature.gpu"]),
        )
        return Card(
            uuid,
            row["name"],
            index,
            total,
            used,
            *load,
            reserved,
            int(row["clocks_event_reasons.active"], 16),
        )

    def card(node):
        total, used, reserved = (
            _amount(node.findtext(f"fb_memory_usage/{part}"), 1 << 20)
            for part in ("total", "used", "reserved")
        )
        load = (("utilization/gpu_util", 1), (".//power_draw", 1000), ("temperature/gpu_temp", 1))
        return Card(
            *(uuid, node.findtext("product_name", ""), index, total, used),
            *(_amount(node.findtext(place), scale) for place, scale in load),
            reserved_bytes=reserved or 0,
            pcie=tuple(_amount(node.findtext(f"pci/{way}_util")) for way in ("tx", "rx")),
            instance_id=_amount(node.findtext("gpu_instance_id")),
            instances=[card(each) for each in node.iterfind("mig_devices/mig_device")],
        )

    return card(ElementTree.parse(path).find("gpu"))


def _amount(text, scale=1):
    number = re.match(r"[0-9.]+", text or "")
    return number and round(float(number[0]) * scale)


def build(folder, cards):
    """Compile the library. Returns the variables with which a new process sees these cards."""
    folder = Path(folder) / "nvml"
    folder.mkdir(parents=True)
    (folder / "gpus.h").write_text(",\n".join(map(_literal, cards)))
    source, library = Path(__file__).with_suffix(".c"), folder / "libnvidia-ml.so.1"
    subprocess.run(
        [needs.program("gcc"), "-shared", "-fPIC", "-I", folder, "-o", library, source], check=True
    )
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": ",".join(card.uuid for card in cards)}


def _literal(value):
    if isinstance(value, Card | tuple):
        return f"{{{', '.join(map(_literal, value if isinstance(value, tuple) else vars(value).values()))}}}"
    if isinstance(value, list):
        return f"{len(value)}, (const Card[]){_literal(tuple(value))}" if value else "0, NULL"
    if isinstance(value, str):
        return f'"{value}"'
    return "-1" if value is None else str(value)
