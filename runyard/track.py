"""Report metrics, text, checkpoints and links from inside a job. Outside a job every call does nothing.

This runs in the job's own Python, so it has no dependencies and keeps to Python 3.8. No call
raises: what cannot be recorded becomes a notice on the job's page, or one warning.
"""

from __future__ import annotations

import json
import os
import struct
import sys
import time
from binascii import b2a_base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

_MAX_NESTING = 16
_MAX_TEXT_LENGTH = 20_000
_PROGRESS_SECONDS = 0.2
_NO_STEP = -(2**63)
_PLAIN = {float, int}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
# Printing floats as decimals would take most of a call's time. A supervisor says if it reads them packed.
_packs = os.environ.get("RUNYARD_METRICS_FORMAT") == "2"
# What `_rate_hook` applies, until the program takes that over.
_lr_scale = float(os.environ.get("RUNYARD_LR_SCALE") or 1)
_warned = False
_progress_at = 0.0


def log(values: Mapping[str, Any], step: int | None = None, *, all_ranks: bool = False) -> None:
    """Add one point to each named series.

    A value is anything that `float()` takes, such as a one-element tensor; `{"a": {"b": 1}}` is the
    series `a/b`. The step is `step`, else `values["step"]`, else each series' previous step plus one.

    Under torchrun only rank 0 is recorded, so every rank can run the same line. With `all_ranks`,
    each rank that makes the call gets series of its own, such as `loss/rank1`.
    """
    path, rank = os.environ.get("RUNYARD_METRICS"), _rank()
    if not path or (rank != "0" and not all_ranks):
        return
    try:
        if all_ranks or "step" in values or not _PLAIN.issuperset(map(type, values.values())):
            step = values.get("step") if step is None else step
            suffix = f"/rank{rank}" if all_ranks else ""
            flat = _flatten(values, _number)
            values = {name + suffix: number for name, number in flat.items() if name != "step"}
        _append(path, _points_line(values, step))
    except Exception as error:
        _warn(error)


def text(name: str, text: str, step: int | None = None) -> None:
    """Add a row to the job's table of text, such as what the model generates at this step. Rank 0 only."""
    _report(lambda: {"_text": {"name": name, "text": str(text)[:_MAX_TEXT_LENGTH]}, "step": _step(step)})


def params(values: Mapping[str, Any]) -> None:
    """Note settings to compare and sort jobs by, beside those that the spec shows. Rank 0 only."""
    _report(lambda: {"_params": _flatten(values, _setting)})


def progress(step: int, total: int) -> None:
    """Say how far the job is, from which its page works out the time left. Rank 0 only."""
    _progress(step, total, "track")


def checkpoint(path: str | os.PathLike[str], step: int) -> None:
    """Announce a checkpoint once it is completely written. Any rank may; repeats count once."""
    _report(lambda: {"_checkpoint": os.path.abspath(os.fsdecode(path)), "step": _step(step)}, any_rank=True)


def link(name: str, url: str) -> None:
    """Put a link on the job's page. A later one of the same name replaces it."""
    _report(lambda: {"_link": {"name": name, "url": url}}, any_rank=True)


def lr_scale() -> float:
    """What to multiply the learning rate by: 1, or less after a rollback.

    Torch's optimisers are scaled without this. Once it has been called, that is left to the caller.
    """
    global _lr_scale
    _lr_scale = 1.0
    return float(os.environ.get("RUNYARD_LR_SCALE") or 1)


def _progress(step: Any, total: Any, source: str) -> None:
    global _progress_at
    done, steps = _step(step), _step(total)
    if done == steps or time.monotonic() >= _progress_at:
        _progress_at = time.monotonic() + _PROGRESS_SECONDS
        _report(lambda: {"_total_steps": steps, "_source": source, "step": done})


def _rank() -> str:
    rank = os.environ.get("RANK", "0")
    return rank if rank.isdigit() else "0"  # some launchers say -1 for "not distributed"


def _report(record: Callable[[], dict[str, Any]], any_rank: bool = False) -> None:
    path = os.environ.get("RUNYARD_METRICS")
    if path and (any_rank or _rank() == "0"):
        try:
            _append(path, _line(record()))
        except Exception as error:
            _warn(error)


def _flatten(
    values: Mapping[str, Any], convert: Callable[[Any], Any], prefix: str = "", depth: int = _MAX_NESTING
) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if type(value) is float:
            flat[f"{prefix}{key}"] = value
        elif isinstance(value, Mapping) and depth:
            flat.update(_flatten(value, convert, f"{prefix}{key}/", depth - 1))
        else:
            flat[f"{prefix}{key}"] = convert(value)
    return flat


def _number(value: Any) -> float | None:
    try:
        # `item` takes a tensor that requires a gradient without a warning.
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:
        return None  # the supervisor makes a notice of it


def _setting(value: Any) -> Any:
    return value if value is None or type(value) in (int, bool) else str(getattr(value, "value", value))


def _step(step: Any) -> int | float | str | None:
    if step is None or type(step) is int:
        return step
    try:
        return int(step) if int(step) == step else float(step)
    except Exception:
        return type(step).__name__  # the supervisor makes a notice of it


def _points_line(values: Mapping[str, Any], given_step: Any) -> bytes:
    step = _step(given_step)
    if _packs:
        head, pack = _layout(tuple(values))
        try:
            row = pack(_NO_STEP if step is None else step, time.time(), *values.values())
            return head + b2a_base64(row, newline=False) + b'"}\n'
        except struct.error:
            pass  # as JSON, the supervisor can say which value is at fault
    record = {str(name): value for name, value in values.items()}
    return _line(record if step is None else {**record, "step": step})


@lru_cache(maxsize=256)
def _layout(names: tuple[Any, ...]) -> tuple[bytes, Callable[..., bytes]]:
    head = '{"_names":' + _encode([str(name) for name in names]) + ',"_packed":"'
    return head.encode(), struct.Struct(f"<qd{len(names)}d").pack


def _line(record: dict[str, Any]) -> bytes:
    return _encode({**record, "_time": time.time()}).encode() + b"\n"


def _append(path: str, line: bytes) -> None:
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
