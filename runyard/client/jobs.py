import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from runyard.client.connection import (
    POLL_SECONDS,
    RECONNECT_SECONDS,
    Connection,
    Json,
    as_dict,
    given,
    patiently,
)

if TYPE_CHECKING:
    from runyard.spec import JobSpec

FINAL_STATES = ("succeeded", "failed", "killed")


class Jobs(Connection):
    def submit(self, spec: "JobSpec | Mapping[str, Any]") -> Json:
        data = as_dict(spec)
        return self._json("POST", "jobs/", json=data | given(team=self._team(data.get("team"))))

    def job(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/")

    def jobs(
        self, *, state: str | None = None, mine: bool = False, team: str | None = None
    ) -> Iterator[Json]:
        """Newest first."""
        return self._pages("jobs/", state=state, mine=mine or None, team=team)

    def kill(self, job_id: int) -> Json:
        return self._json("POST", f"jobs/{job_id}/kill/")

    def open_tensorboard(self, job_id: int) -> Json:
        """The job that serves you TensorBoard on this job's results; its address is `["ports"][0]["url"]`."""
        return self._json("POST", f"jobs/{job_id}/tensorboard/")

    def wait(self, job_id: int, timeout: float | None = None) -> Json:
        """The job, once it has ended. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        patience = RECONNECT_SECONDS if timeout is None else min(timeout, RECONNECT_SECONDS)
        while (job := patiently(lambda: self.job(job_id), patience))["state"] not in FINAL_STATES:
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {job_id} is still {job['state']} after {timeout} s.")
            time.sleep(POLL_SECONDS)
        return job

    def logs(self, job_id: int, *, rank: int | None = None, follow: bool = False) -> Iterator[str]:
        """The log, in pieces of text. With `follow`, until the job has ended."""
        route = f"jobs/{job_id}/logs/"
        if not follow:
            with self._open("GET", route, params=given(rank=rank)) as response:
                yield from response.iter_text()
            return
        query = given(rank=rank, cursor=0)
        while True:
            response = patiently(lambda: self._request("GET", route, params=query))
            if response.text:
                yield response.text
            if response.headers["Runyard-Complete"] == "true":
                return
            if response.headers["Runyard-Cursor"] == str(query["cursor"]):
                time.sleep(POLL_SECONDS)
            query["cursor"] = response.headers["Runyard-Cursor"]

    def metric_names(self, job_id: int) -> list[str]:
        return self._json("GET", f"jobs/{job_id}/metrics/")["names"]

    def metric(self, job_id: int, name: str, *, points: int | None = None) -> Json:
        """One series, thinned to about `points`. Non-finite values come back as floats."""
        series = self._json("GET", f"jobs/{job_id}/metrics/", params=given(name=name, points=points))
        return series | {"values": [float(value) for value in series["values"]]}

    def telemetry(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/telemetry/")

    def checkpoints(self, job_id: int) -> list[Json]:
        return self._json("GET", f"jobs/{job_id}/checkpoints/")["results"]
