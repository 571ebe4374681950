import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from runyard.client.connection import POLL_SECONDS, Connection, Json, given, patiently, poll

if TYPE_CHECKING:
    from runyard.spec import JobSpec

FINAL_STATES = ("succeeded", "failed", "killed")


class Jobs(Connection):
    def submit(self, spec: "JobSpec | Mapping[str, Any]") -> Json:
        return self._json("POST", "jobs/", json=self._with_team(spec))

    def job(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/")

    def jobs(
        self,
        *,
        state: str | None = None,
        mine: bool = False,
        team: str | None = None,
        user: str | None = None,
        label: str | None = None,
        search: str | None = None,
        sort: str | None = None,
        sweep: int | None = None,
    ) -> Iterator[Json]:
        """Newest first, or by `sort`: "metric:NAME" or "param:NAME", after a minus for the highest first."""
        return self._pages(
            "jobs/",
            state=state,
            mine=mine or None,
            team=team,
            user=user,
            label=label,
            search=search,
            sort=sort,
            sweep=sweep,
        )

    def kill(self, job_id: int) -> Json:
        return self._json("POST", f"jobs/{job_id}/kill/")

    def preempt(self, job_id: int) -> Json:
        """A resumable or restartable job gives up its slots, and stays paused until it is resumed."""
        return self._json("POST", f"jobs/{job_id}/preempt/")

    def resume(self, job_id: int) -> Json:
        return self._json("POST", f"jobs/{job_id}/resume/")

    def sweeps(self) -> Iterator[Json]:
        return self._pages("sweeps/")

    def sweep(self, sweep_id: int) -> Json:
        """Its number is the `sweep` of the job that `submit` returned."""
        return self._json("GET", f"sweeps/{sweep_id}/")

    def kill_sweep(self, sweep_id: int) -> Json:
        return self._json("POST", f"sweeps/{sweep_id}/kill/")

    def open_tensorboard(self, job_id: int) -> Json:
        """The job that serves you TensorBoard on this job's results; its address is `["ports"][0]["url"]`."""
        return self._json("POST", f"jobs/{job_id}/tensorboard/")

    def wait(self, job_id: int, timeout: float | None = None) -> Json:
        """The job, once it has ended. Raises TimeoutError after `timeout` seconds."""
        return poll(
            lambda: self.job(job_id),
            lambda job: job["state"] in FINAL_STATES,
            f"Job {job_id}",
            timeout,
            POLL_SECONDS,
        )

    def logs(
        self,
        job_id: int,
        *,
        rank: int | None = None,
        follow: bool = False,
        replica: int | None = None,
        attempt: int | None = None,
    ) -> Iterator[str]:
        """The log, in pieces of text. With `follow`, until the job has ended."""
        route, whose = f"jobs/{job_id}/logs/", given(rank=rank, replica=replica, attempt=attempt)
        if not follow:
            with self._open("GET", route, params=whose) as response:
                yield from response.iter_text()
            return
        query = whose | {"cursor": 0}
        while True:
            response = patiently(lambda: self._request("GET", route, params=query))
            if response.text:
                yield response.text
            if response.headers["Runyard-Complete"] == "true":
                return
            if response.headers["Runyard-Cursor"] == str(query["cursor"]):
                time.sleep(POLL_SECONDS)
            query["cursor"] = response.headers["Runyard-Cursor"]

    def search_logs(
        self,
        job_id: int,
        text: str,
        *,
        rank: int | None = None,
        replica: int | None = None,
        attempt: int | None = None,
    ) -> Iterator[Json]:
        """The lines that hold `text` in any letter case, each `{id, time, rank, text}` with its colours."""
        query = given(search=text, rank=rank, replica=replica, attempt=attempt, limit=5000, start="0-0")
        while query["start"]:
            answer = self._json("GET", f"jobs/{job_id}/logs/lines/", params=query)
            yield from answer["lines"]
            query["start"] = answer["later"]

    def checkpoints(self, job_id: int) -> list[Json]:
        return self._json("GET", f"jobs/{job_id}/checkpoints/")["results"]
