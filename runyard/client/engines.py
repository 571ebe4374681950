"""Clusters of Slurm and Kubernetes, for server admins."""

from collections.abc import Mapping
from typing import Any

from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError, suggest

# The server waits up to a minute for each of a test's few commands.
_TEST_SECONDS = 300


class Engines(Connection):
    def engines(self) -> list[Json]:
        """The clusters of Slurm and Kubernetes, with their settings."""
        return self._json("GET", "admin/engines/")["results"]

    def engine(self, name: str) -> Json:
        known = {engine["name"]: engine for engine in self.engines()}
        if name not in known:
            fault = f'There is no cluster "{name}" of Slurm or Kubernetes.'
            raise RunyardError(f"{fault} {suggest(name, known)}".strip())
        return known[name]

    def add_engine(self, name: str, executor: str, settings: Mapping[str, Any] | None = None) -> Json:
        """`executor` is "slurm" or "kubernetes"."""
        body = {"name": name, "executor": executor, "settings": dict(settings or {})}
        return self._json("POST", "admin/engines/", json=body)

    def update_engine(
        self, name: str, settings: Mapping[str, Any] | None = None, *, drained: bool | None = None
    ) -> Json:
        """Only the settings that are named change. None gives one its default."""
        body = given(settings=dict(settings or {}), drained=drained)
        return self._json("PATCH", self._engine_route(name), json=body)

    def test_engine(self, name: str) -> Json:
        return self._json("POST", f"{self._engine_route(name)}test/", timeout=_TEST_SECONDS)

    def import_instances(self, name: str, *, partition: str | None = None) -> list[Json]:
        """The instance types that were new."""
        route, body = f"{self._engine_route(name)}import/", given(partition=partition)
        return self._json("POST", route, json=body, timeout=_TEST_SECONDS)["results"]

    def delete_engine(self, name: str) -> None:
        self._request("DELETE", self._engine_route(name))

    def submissions(self, job_id: int) -> list[Json]:
        """The batch script or manifests of each of a job's attempts, newest first."""
        return self._json("GET", f"jobs/{job_id}/submissions/")["results"]

    def _engine_route(self, name: str) -> str:
        return f"admin/engines/{self.engine(name)['id']}/"
