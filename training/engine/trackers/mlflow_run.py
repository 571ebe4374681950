"""An MLflow run, through the REST API. MLflow's client would add a web server's worth of packages."""

import json
import math
import os
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx

from training.engine.console import brief, say
from training.engine.trackers.base import Point, Run

# The server's limits for one request.
_MAX_METRICS, _MAX_PARAMS, _MAX_PARAM_LENGTH = 1000, 100, 500
_MAX_PAUSE_SECONDS = 10


class Refused(Exception):
    def __init__(self, response: httpx.Response) -> None:
        try:
            self.code, message = response.json()["error_code"], response.json()["message"]
        except (ValueError, KeyError, TypeError):
            self.code, message = "", response.reason_phrase
        super().__init__(f"The server answered {response.status_code}: {message}")


class MlflowRun:
    def __init__(self, run: Run) -> None:
        address = httpx.URL(os.environ["MLFLOW_TRACKING_URI"])
        if address.scheme not in ("http", "https"):
            raise ValueError("MLFLOW_TRACKING_URI must be the http or https address of a tracking server.")
        self._http = _client(address)
        if known := os.environ.get("MLFLOW_RUN_ID") or run.id:
            info = self._call("runs/update", run_id=known, status="RUNNING")["run_info"]
        else:
            info = self._create(run)
        self.id, self._artifacts = info["run_id"], httpx.URL(info.get("artifact_uri", ""))
        site = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.url = f"{site}/#/experiments/{info['experiment_id']}/runs/{self.id}"

    def log(self, points: Sequence[Point]) -> None:
        metrics = [
            {"key": name, "value": _number(value), "step": point.step, "timestamp": int(point.time * 1000)}
            for point in points
            for name, value in point.series.items()
        ]
        for start in range(0, len(metrics), _MAX_METRICS):
            self._call("runs/log-batch", run_id=self.id, metrics=metrics[start : start + _MAX_METRICS])

    def log_texts(self, step: int, texts: dict[str, str]) -> None:
        """As a file, if the server keeps the run's files itself. Else as tags."""
        if self._artifacts.scheme == "mlflow-artifacts":
            route = f"mlflow-artifacts/artifacts{self._artifacts.path}/generations/step-{step}.json"
            with suppress(Refused):
                self._request("PUT", route, content=json.dumps(texts, indent=1, ensure_ascii=False))
                return
        for name, text in texts.items():
            self._call(
                "runs/set-tag", run_id=self.id, key=f"generations/step-{step}/{name}", value=text[:5000]
            )

    def finish(self, outcome: str) -> None:
        self._call("runs/update", run_id=self.id, status=outcome.upper(), end_time=int(time.time() * 1000))

    def _create(self, run: Run) -> dict[str, str]:
        fields = {"experiment_id": self._experiment(), "run_name": run.name}
        created = self._call("runs/create", **fields, start_time=int(time.time() * 1000))
        info: dict[str, str] = created["run"]["info"]
        params = [
            {"key": name, "value": str(value)[:_MAX_PARAM_LENGTH]} for name, value in run.params.items()
        ]
        for start in range(0, len(params), _MAX_PARAMS):
            self._call("runs/log-batch", run_id=info["run_id"], params=params[start : start + _MAX_PARAMS])
        return info

    def _experiment(self) -> str:
        if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME")):
            return os.environ.get("MLFLOW_EXPERIMENT_ID") or "0"
        try:
            return str(self._call("experiments/create", name=name)["experiment_id"])
        except Refused as refusal:
            # Also one who may not create experiments can use one that exists.
            try:
                found = self._call("experiments/get-by-name", "GET", experiment_name=name)
            except Refused:
                raise refusal from None
            return str(found["experiment"]["experiment_id"])

    def _call(self, route: str, method: str = "POST", **fields: Any) -> Any:
        return self._request(method, f"mlflow/{route}", **{"params" if method == "GET" else "json": fields})

    def _request(self, method: str, route: str, **content: Any) -> Any:
        """Waits out a server that is down."""
        pause, told = 0.5, False
        while True:
            try:
                response = self._http.request(method, f"api/2.0/{route}", **content)
                if response.is_success:
                    return response.json()
                if response.status_code < 500 and response.status_code not in (408, 429):
                    raise Refused(response)
                cause = f"status {response.status_code}"
            except httpx.TransportError as error:
                cause = brief(error)
            if not told:
                say(f"MLflow is not answering ({cause}). Training goes on, and its points will follow.")
                told = True
            time.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)


def begin(run: Run) -> MlflowRun:
    return MlflowRun(run)


def _client(address: httpx.URL) -> httpx.Client:
    def setting(name: str) -> str:
        return os.environ.get(f"MLFLOW_TRACKING_{name}", "")

    verify: ssl.SSLContext | bool = setting("INSECURE_TLS").lower() not in ("true", "1")
    if setting("SERVER_CERT_PATH"):
        verify = ssl.create_default_context(cafile=setting("SERVER_CERT_PATH"))
    return httpx.Client(
        base_url=address,
        auth=(setting("USERNAME"), setting("PASSWORD")) if setting("USERNAME") else None,
        headers={"Authorization": f"Bearer {setting('TOKEN')}"} if setting("TOKEN") else {},
        verify=verify,
        timeout=20,
    )


def _number(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
