"""A real MLflow server, and a reader of what the real W&B client writes offline."""

import contextlib
import json
import os
import signal
import struct
import subprocess
from types import SimpleNamespace

import httpx

from tests.support import needs
from tests.support.replicas import free_port
from tests.support.waiting import wait_for

WANDB_OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
_BLOCK, _HEADER = 32768, 7


def offline_run(results):
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = results.glob("wandb/offline-run-*/*.wandb")
    records = [Record.FromString(data) for data in _records(path.read_bytes())]
    of = lambda kind: [getattr(each, kind) for each in records if each.HasField(kind)]  # noqa: E731
    history = [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row.item}
        for row in of("history")
    ]
    config = {item.key: json.loads(item.value_json) for item in of("run")[0].config.update}
    return SimpleNamespace(run=of("run")[0], history=history, config=config, exits=of("exit"))


def _records(data):
    """LevelDB's log format, after a header of W&B's: fragments that do not cross blocks."""
    at, record = _HEADER, b""
    while at + _HEADER <= len(data):
        if (left := _BLOCK - at % _BLOCK) < _HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + _HEADER : at + _HEADER + length]
        at += _HEADER + length
        if kind in (1, 4):  # whole, or the last part
            yield record
            record = b""


class Mlflow:
    """Its address is known before it starts."""

    def __init__(self, folder):
        self.program, self.folder, self.port = needs.program("mlflow"), folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.folder.mkdir()
        env = {"HOME": str(self.folder), "PATH": os.environ["PATH"], "DO_NOT_TRACK": "true"}
        env |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command = [self.program, "server", "--workers", "1", "--port", str(self.port)]
        log = self.folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=output, stderr=output, process_group=0
            )
        wait_for(lambda: self.process.poll() is not None or self._is_ready(), timeout=200)
        assert self.process.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False).is_success

    def get(self, route, **query):
        return httpx.get(f"{self.url}/api/2.0/mlflow/{route}", params=query, trust_env=False).json()

    def series(self, run_id, name):
        history = self.get("metrics/get-history", run_id=run_id, metric_key=name, max_results=5000)
        return {int(point["step"]): point["value"] for point in history["metrics"]}
