"""Follows the feed's file into one tracker. Arguments: TRACKER FILE TRAINING_PID."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

from runyard import track
from training.engine.console import brief, say
from training.engine.trackers.base import Point, Run, Tracker
from training.engine.trackers.feed import TITLES

_POLL_SECONDS = 0.2
_BATCH_BYTES = 1 << 18


def relay(tracker_name: str, path: str, training_pid: int) -> None:
    batches = _batches(path, training_pid)
    head, *records = next(batches)
    # So that a resumed run goes on in the same place.
    id_file = Path(head["results"], f".{tracker_name}-run")
    run = Run(**head, id=id_file.read_text().strip() if id_file.exists() else None)
    tracker: Tracker = import_module(f"training.engine.trackers.{tracker_name}_run").begin(run)
    with suppress(OSError):
        id_file.write_text(f"{tracker.id}\n")
    if tracker.url:
        say(f"Logging to {TITLES[tracker_name]} at {tracker.url}")
        track.link(TITLES[tracker_name], tracker.url)
    while True:
        # In their order, since W&B drops what is for an earlier step.
        for are_texts, alike in groupby(records, lambda record: "texts" in record):
            if are_texts:
                for record in alike:
                    tracker.log_texts(**record)
            else:
                tracker.log([Point(**record) for record in alike if "series" in record])
        if records and "outcome" in records[-1]:
            return tracker.finish(records[-1]["outcome"])
        records = next(batches)


def _batches(path: str, training_pid: int) -> Iterator[list[dict[str, Any]]]:
    rest = b""
    with open(path, "rb", buffering=0) as file:
        while True:
            orphaned = os.getppid() != training_pid
            data = file.read(_BATCH_BYTES)
            *lines, rest = (rest + data).split(b"\n")
            records = []
            for line in lines:
                with suppress(ValueError):  # torn by a full disk
                    records.append(json.loads(line))
            if records:
                yield records
            elif not data and orphaned:
                yield [{"outcome": "failed"}]
            elif not data:
                time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    # A kill signals every process of the job. This one stays to say how the run ended.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        relay(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    except Exception as error:
        say(f"Training goes on without {TITLES[sys.argv[1]]}: {brief(error)}")
