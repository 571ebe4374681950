"""What known GPUs can do at best, for model FLOPs utilisation."""

import re

import torch

from training.catalog.params import Precision
from training.engine.world import World

# Dense 16-bit tensor TFLOP/s from the makers' data sheets. The first that matches counts.
_TERAFLOPS = {
    "H100 PCIe": 756,
    "H[12]00 NVL": 835,
    "G?H[12]00": 989,
    "B200": 2250,
    "A100": 312,
    "L40S": 362,
    "L4": 121,
    "A10": 125,
    "V100-SXM[23]": 125,
    "V100-PCIE": 112,
    "T4": 65,
}


def peak_flops(gpu_name: str) -> float | None:
    if "MIG" in gpu_name:
        return None
    return next(
        (1e12 * peak for name, peak in _TERAFLOPS.items() if re.search(rf"\b{name}\b", gpu_name)), None
    )


def tokens_per_second_at_peak(
    flops_per_token: int | None, precision: Precision, world: World
) -> float | None:
    if not flops_per_token or precision == "fp32" or world.device.type != "cuda":
        return None
    peak = peak_flops(torch.cuda.get_device_name(world.device))
    return peak and peak * world.size / flops_per_token
