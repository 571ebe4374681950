"""Report metrics, checkpoints and links from inside a job. Outside a job every call does nothing.

This runs in the job's own Python, so it has no dependencies and keeps to Python 3.8. No call
raises: what cannot be recorded becomes a notice on the job's page, or one warning.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_MAX_NESTING = 16
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_warned = False


def log(values: Mapping[str, Any], step: int | None = None, *, all_ranks: bool = False) -> None:
    """Add one point to each named series.

    A value is anything that `float()` takes, such as a one-element tensor; `{"a": {"b": 1}}` is the
    series `a/b`. The step is `step`, else `values["step"]`, else each series' previous step plus one.

    Under torchrun only rank 0 is recorded, so every rank can run the same line. With `all_ranks`,
    each rank that makes the call gets series of its own, such as `loss/rank1`.
    """
    path = os.environ.get("RUNYARD_METRICS")
    rank = os.environ.get("RANK", "0")
    if not rank.isdigit():  # some launchers say -1 for "not distributed"
        rank = "0"
    if not path or (rank != "0" and not all_ranks):
        return
    try:
        record: dict[str, Any] = {}
        _flatten(values, "", record, _MAX_NESTING)
        if "step" in record:
            del record["step"]
            step = values["step"] if step is None else step
        if all_ranks:
            record = {f"{name}/rank{rank}": value for name, value in record.items()}
        if step is not None:
            record["step"] = _step(step)
        _append(path, record)
    except Exception as error:
        _warn(error)


def checkpoint(path: str | os.PathLike[str], step: int) -> None:
    """Announce a checkpoint once it is completely written. Any rank may; repeats count once."""
    metrics = os.environ.get("RUNYARD_METRICS")
    if metrics:
        try:
            _append(metrics, {"_checkpoint": os.path.abspath(os.fsdecode(path)), "step": _step(step)})
        except Exception as error:
            _warn(error)


def link(name: str, url: str) -> None:
    """Put a link on the job's page. A later one of the same name replaces it."""
    metrics = os.environ.get("RUNYARD_METRICS")
    if metrics:
        try:
            _append(metrics, {"_link": {"name": name, "url": url}})
        except Exception as error:
            _warn(error)


def _flatten(values: Mapping[str, Any], prefix: str, record: dict[str, Any], depth: int) -> None:
    for key, value in values.items():
        name = f"{prefix}{key}"
        if type(value) is float:
            record[name] = value
        elif isinstance(value, Mapping) and depth:
            _flatten(value, f"{name}/", record, depth - 1)
        else:
            record[name] = _number(value)


def _number(value: Any) -> float | None:
    try:
        # `item` takes a tensor that requires a gradient without a warning.
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:
        return None  # the supervisor makes a notice of it


def _step(step: Any) -> int | float | str:
    try:
        return int(step) if int(step) == step else float(step)
    except Exception:
        return type(step).__name__  # the supervisor makes a notice of it


def _append(path: str, record: dict[str, Any]) -> None:
    record["_time"] = time.time()
    line = _encode(record).encode() + b"\n"
    # One appending write is atomic among threads and processes. A descriptor kept between calls
    # could be closed by the program and its number reused for another file.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    try:
        os.write(descriptor, line)
    finally:
        os.close(descriptor)


def _warn(error: Exception) -> None:
    global _warned
    if not _warned:
        _warned = True
        with suppress(Exception):
            print(
                f"runyard.track could not record a call, and will not say so again: {error!r}",
                file=sys.stderr,
            )
