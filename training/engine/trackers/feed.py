"""The training process's side: append to a file that the relays follow, and never wait for them."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from training.engine.console import say

# How long the end of a run waits for trackers that are behind.
PATIENCE_SECONDS = 30.0
TITLES = {"wandb": "W&B", "mlflow": "MLflow"}
# Like `-P -m`, which an image's Python 3.10 lacks: the working folder's modules must not hide ours.
_RELAY = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module('training.engine.trackers.relay', run_name='__main__')"
)


def wanted(env: Mapping[str, str]) -> list[str]:
    mode = env.get("WANDB_MODE", "").lower()
    asked = {
        "wandb": mode != "disabled" and bool(env.get("WANDB_API_KEY") or mode == "offline"),
        "mlflow": bool(env.get("MLFLOW_TRACKING_URI")),
    }
    return [name for name in asked if asked[name]]


class Feed:
    def __init__(self, results: Path, params: Mapping[str, Any]) -> None:
        self._relays: dict[str, subprocess.Popen[bytes]] = {}
        self._path: str | None = None
        if not (names := wanted(os.environ)):
            return
        try:
            descriptor, self._path = tempfile.mkstemp(prefix="trackers-", suffix=".jsonl")
            os.close(descriptor)
            name = os.environ.get("RUNYARD_JOB_NAME") or results.resolve().name
            self._append({"name": name, "results": str(results), "params": params})
            for tracker in names:
                self._relays[tracker] = _start_relay(tracker, self._path)
        except OSError as error:
            say(f"Training goes on without its trackers: {error}")

    def log(self, step: int, series: Mapping[str, float]) -> None:
        self._append({"step": step, "time": time.time(), "series": series})

    def log_texts(self, step: int, texts: Mapping[str, str]) -> None:
        self._append({"step": step, "texts": texts})

    def close(self, outcome: str) -> None:
        """`outcome` is "finished", "failed" or "killed"."""
        self._append({"outcome": outcome})
        deadline = time.monotonic() + PATIENCE_SECONDS
        for tracker, relay in self._relays.items():
            try:
                relay.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                os.killpg(relay.pid, signal.SIGKILL)
                relay.wait()
                say(f"{TITLES[tracker]} did not catch up in {PATIENCE_SECONDS:g} s, so it lacks some points.")
        if self._path:
            Path(self._path).unlink(missing_ok=True)

    def _append(self, record: Mapping[str, Any]) -> None:
        if self._path:
            with suppress(OSError), open(self._path, "a") as file:
                file.write(json.dumps(record) + "\n")


def _start_relay(tracker: str, path: str) -> subprocess.Popen[bytes]:
    search = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[3])]
    return subprocess.Popen(
        [sys.executable, "-c", _RELAY, tracker, path, str(os.getpid())],
        stdin=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search))},
        start_new_session=True,
    )
