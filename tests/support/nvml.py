"""GPUs for a machine that has none: a stand-in NVML library, which the real nvidia-ml-py loads.

cards = nvml.h100s(4)
subprocess.Popen(server, env=os.environ | nvml.build(tmp_path, cards))
"""

import subprocess
from dataclasses import astuple, dataclass
from pathlib import Path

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


def h100s(count):
    """Card N reads N+1 GiB, 50+N percent, 300.5+N W and 60+N degrees. Minors run the other way."""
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
        )
        for index in range(count)
    ]


def build(folder, cards):
    """Compile the library. Returns the variables with which a new process sees these cards."""
    folder = Path(folder) / "nvml"
    folder.mkdir(parents=True)
    rows = (", ".join(map(_literal, astuple(card))) for card in cards)
    (folder / "gpus.h").write_text("".join(f"{{{row}}},\n" for row in rows))
    source, library = Path(__file__).with_suffix(".c"), folder / "libnvidia-ml.so.1"
    subprocess.run(
        [needs.program("gcc"), "-shared", "-fPIC", "-I", folder, "-o", library, source], check=True
    )
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": ",".join(card.uuid for card in cards)}


def _literal(value):
    if isinstance(value, str):
        return f'"{value}"'
    return "-1" if value is None else str(value)
