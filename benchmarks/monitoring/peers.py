"""Drive one peer: `python -m benchmarks.monitoring.peers NAME FOLDER`, where there is only loopback."""

import json
import os
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import httpx
import psutil

from benchmarks import loopback, peer_environments
from benchmarks.monitoring import side_by_side, writers
from benchmarks.monitoring.side_by_side import Answer
from benchmarks.waiting import wait_until

VERSIONS = {"trackio": "0.47.0", "tensorboard": "2.22.0", "aim": "3.29.1", "mlflow": "3.18.0"}
PORT = "7000"
URL = f"http://127.0.0.1:{PORT}"
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # its idle workers would take from its two cores
    "AIM_UI_TELEMETRY_ENABLED": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Peer:
    def __init__(self, folder: Path) -> None:
        self.name, self.folder, self.store = type(self).__name__.lower(), folder, folder / "store"
        self.store.mkdir()
        self.bin = peer_environments.folder_of(self.name, VERSIONS[self.name]) / "bin"
        places = {"HOME": str(folder), "TRACKIO_DIR": str(self.store), "MLFLOW_TRACKING_URI": URL}
        self.env = {"PATH": f"{self.bin}{os.pathsep}{os.defpath}", **QUIET, **places}
        self.http = httpx.Client(base_url=URL, trust_env=False, timeout=300)
        self._writers: dict[str, subprocess.Popen[bytes]] = {}

    def server(self) -> list[str]:
        raise NotImplementedError

    @contextmanager
    def serving(self) -> Iterator[None]:
        server = self._spawn(self.server(), "server")
        try:
            wait_until(lambda: self._answers(server), f"{self.name} to start")
            yield
        finally:
            family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
            os.killpg(server.pid, signal.SIGTERM)
            for survivor in psutil.wait_procs(family, timeout=15)[1]:
                survivor.kill()

    def start(self, work: str, run: str) -> None:
        self._writers[run] = self._spawn(
            ["python", "-P", writers.__file__, self.name, work, run, str(self.store)], run
        )

    def is_logging(self, run: str) -> bool:
        if self._writers[run].poll():
            raise RuntimeError(self.output(run))
        return self._writers[run].returncode is None

    def output(self, run: str) -> str:
        return (self.folder / f"{run}.out").read_text()

    def _spawn(self, command: list[str], name: str) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.out").open("w") as output:
            return subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=output, stderr=output, start_new_session=True
            )

    def _answers(self, server: subprocess.Popen[bytes]) -> bool:
        if server.poll() is not None:
            raise RuntimeError(self.output("server"))
        with suppress(httpx.TransportError):
            return self.http.get("/").status_code < 500
        return False


def _answer(points: list[tuple[int, float]]) -> Answer:
    return Answer(
        max((step for step, _ in points), default=None), any(value == writers.SPIKE for _, value in points)
    )


class Trackio(Peer):
    def server(self) -> list[str]:
        return [
            "python",
            "-c",
            f"import trackio; trackio.show(open_browser=False, block_thread=True, server_port={PORT})",
        ]

    def fetch(self, run: str) -> bytes:
        return self.http.post(
            "/api/get_logs_batch", json={"project": run, "runs": [{"run": run}], "scalar_only": True}
        ).content

    def parse(self, data: bytes) -> Answer:
        return _answer([(row["step"], row["m9"]) for run in json.loads(data)["data"] for row in run["logs"]])


class TensorBoard(Peer):
    def server(self) -> list[str]:
        # It looks for new data every 5 s unless told otherwise; 1 s is the least.
        return [
            "tensorboard",
            "--logdir",
            str(self.store),
            "--port",
            PORT,
            "--load_fast=true",
            "--reload_interval=1",
        ]

    def fetch(self, run: str) -> bytes:
        requests = json.dumps([{"plugin": "scalars", "tag": "m9", "run": run}])
        return self.http.post("/data/plugin/timeseries/timeSeries", data={"requests": requests}).content

    def parse(self, data: bytes) -> Answer:
        (found,) = json.loads(data)
        return _answer(
            [(row["step"], row["value"]) for rows in found.get("runToSeries", {}).values() for row in rows]
        )


class Aim(Peer):
    def server(self) -> list[str]:
        return ["aim", "up", "--repo", str(self.store), "--port", PORT, "--workers", "1", "--yes"]

    def fetch(self, run: str) -> bytes:
        query = f'run.name == "{run}" and metric.name == "m9"'
        return self.http.get(
            "/api/runs/search/metric/", params={"q": query, "p": 500, "report_progress": False}
        ).content

    def parse(self, data: bytes) -> Answer:
        """Keys and values, each after its length. An array is float64s after a byte for its type."""
        arrays: dict[bytes, list[float]] = {}
        while data:
            (size,) = struct.unpack_from("I", data)
            key, (length,) = data[4 : 4 + size], struct.unpack_from("I", data, 4 + size)
            value, data = data[8 + size : 8 + size + length], data[8 + size + length :]
            for name in (b"iters", b"values"):
                if name in key and b"blob" in key:
                    arrays[name] = [each for (each,) in struct.iter_unpack("d", value[1:])]
        return _answer(list(zip(map(int, arrays.get(b"iters", [])), arrays.get(b"values", []), strict=True)))


class MLflow(Peer):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._ids: dict[str, str] = {}

    def server(self) -> list[str]:
        return [
            "mlflow",
            "server",
            "--backend-store-uri",
            f"sqlite:///{self.store}/mlflow.db",
            "--port",
            PORT,
            "--workers",
            "2",
        ]

    def fetch(self, run: str) -> bytes:
        if run not in self._ids:
            runs = (
                self.http.post("/api/2.0/mlflow/runs/search", json={"experiment_ids": ["0"]})
                .json()
                .get("runs", [])
            )
            self._ids = {each["info"]["run_name"]: each["info"]["run_id"] for each in runs}
        query = {"run_ids": self._ids.get(run, ""), "metric_key": "m9", "max_results": "320"}
        return self.http.get("/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval", params=query).content

    def parse(self, data: bytes) -> Answer:
        return _answer([(int(row["step"]), row["value"]) for row in json.loads(data).get("metrics", [])])


if __name__ == "__main__":
    loopback.bring_up_alone()
    kinds: dict[str, type[Trackio | TensorBoard | Aim | MLflow]] = {
        each.__name__.lower(): each for each in (Trackio, TensorBoard, Aim, MLflow)
    }
    print(json.dumps(asdict(side_by_side.measure(kinds[sys.argv[1]](Path(sys.argv[2]))))))
