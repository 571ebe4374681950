from collections.abc import Iterable, Iterator

from runyard.client.connection import Connection, Json, given


class Monitoring(Connection):
    def metric_names(self, job_id: int) -> list[str]:
        return self._json("GET", f"jobs/{job_id}/metrics/")["names"]

    def latest_metrics(self, job_id: int) -> list[Json]:
        """The last point of each metric: `{name, source, step, time, value}`."""
        return self._json("GET", f"jobs/{job_id}/metrics/", params={"latest": True})["latest"]

    def metric(
        self,
        job_id: int,
        name: str,
        *,
        points: int | None = None,
        from_step: int | None = None,
        to_step: int | None = None,
        source: str | None = None,
        superseded: bool = False,
    ) -> Json:
        """One series, thinned to about `points`. Non-finite values come back as floats."""
        query = given(name=name, points=points, from_step=from_step, to_step=to_step, source=source)
        series = self._json(
            "GET", f"jobs/{job_id}/metrics/", params=query | given(superseded=superseded or None)
        )
        return series | {"values": [float(value) for value in series["values"]]}

    def metrics_csv(self, job_id: int, name: str | None = None) -> Iterator[str]:
        """Every point of one metric or of all, in pieces of text."""
        with self._open("GET", f"jobs/{job_id}/metrics.csv", params=given(name=name)) as response:
            yield from response.iter_text()

    def texts(self, job_id: int, name: str | None = None) -> Iterator[Json]:
        """The highest step first."""
        return self._pages(f"jobs/{job_id}/texts/", name=name)

    def compare(self, job_ids: Iterable[int]) -> Json:
        """`{jobs, parameters, metrics}`, each list of values in the order of the jobs."""
        return self._json("GET", "compare/", params={"jobs": ",".join(map(str, job_ids))})

    def telemetry(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/telemetry/")

    def stacks(self, job_id: int) -> Json:
        """Each rank's Python stack now, with the equal ones together."""
        return self._json("GET", f"jobs/{job_id}/stacks/", timeout=120)

    def node_telemetry(self) -> list[Json]:
        return self._json("GET", "telemetry/")["results"]

    def traces(self, job_id: int) -> list[Json]:
        return self._json("GET", f"jobs/{job_id}/profiles/")["results"]

    def profile(self, job_id: int, path: str) -> Json:
        """The summary of one of `traces`."""
        return self._json("GET", f"jobs/{job_id}/profiles/", params={"path": path})
