"""The precision of the forward and backward passes."""

import torch

from training.catalog.params import Precision
from training.engine import sharding
from training.engine.console import UserError
from training.engine.task import Task

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_precision(wanted: Precision, device: torch.device) -> Precision:
    if device.type != "cuda":
        return "fp32" if wanted == "auto" else wanted
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if wanted == "bf16" and not has_bf16:
        raise UserError(f"precision: {torch.cuda.get_device_name(device)} has no bf16; use fp16 or auto.")
    if wanted == "auto":
        return "bf16" if has_bf16 else "fp16"
    return wanted


def autocast(task: Task, precision: Precision, device: torch.device) -> torch.autocast:
    """FSDP2 gathers the weights in the lower precision itself."""
    is_needed = precision != "fp32" and not sharding.is_sharded(task.objective)
    return torch.autocast(device.type, _DTYPES[precision], enabled=is_needed)
