"""Report metrics and checkpoints from inside a job. Outside a job every call does nothing."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from typing import Any


def log(values: Mapping[str, Any], step: int | None = None) -> None:
    """Add one point to each named series."""
    record: dict[str, Any] = {name: float(value) for name, value in values.items()}
    if step is not None:
        record["step"] = int(step)
    _append(record)


def checkpoint(path: str | os.PathLike[str], step: int) -> None:
    """Announce a checkpoint once it is completely written."""
    _append({"_checkpoint": os.path.abspath(path), "step": int(step)})


def _append(record: dict[str, Any]) -> None:
    path = os.environ.get("RUNYARD_METRICS")
    if path:
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps({**record, "_time": time.time()}).encode() + b"\n")
