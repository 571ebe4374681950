from collections.abc import Iterator, Mapping
from typing import Any

from runyard.client.connection import Connection, Json, as_text, given, poll

File = str | Mapping[str, Any]
_POLL_SECONDS = 1.0


class Pipelines(Connection):
    def plan_pipeline(self, file: File, *, scheme: str | None = None) -> Json:
        """What a file's text or keys would make. With a `scheme` it is a GLUE file."""
        return self._json("POST", "pipelines/plan/", json=self._pipeline_file(file, scheme))

    def start_pipeline(self, file: File, *, scheme: str | None = None) -> Json:
        return self._json("POST", "pipelines/", json=self._pipeline_file(file, scheme))

    def pipelines(self) -> Iterator[Json]:
        return self._pages("pipelines/")

    def pipeline(self, pipeline_id: int) -> Json:
        """With its `steps`, and the `table` of a GLUE pipeline."""
        return self._json("GET", f"pipelines/{pipeline_id}/")

    def wait_for_pipeline(self, pipeline_id: int, timeout: float | None = None) -> Json:
        """The pipeline, once it has ended. Raises TimeoutError after `timeout` seconds."""
        return poll(
            lambda: self.pipeline(pipeline_id),
            lambda found: found["state"] != "running",
            f"Pipeline {pipeline_id}",
            timeout,
            _POLL_SECONDS,
        )

    def kill_pipeline(self, pipeline_id: int) -> Json:
        return self._json("POST", f"pipelines/{pipeline_id}/kill/")

    def retry_pipeline_step(self, pipeline_id: int, step: str, checkpoint: int | None = None) -> Json:
        """Without a `checkpoint`, for each one that the step failed on."""
        return self._json(
            "POST", f"pipelines/{pipeline_id}/retry/", json=given(step=step, checkpoint=checkpoint)
        )

    def glue_table_csv(self, pipeline_id: int) -> str:
        return self._request("GET", f"pipelines/{pipeline_id}/table.csv").text.removeprefix("\ufeff")

    def _pipeline_file(self, file: File, scheme: str | None) -> Json:
        return given(text=as_text(file), scheme=scheme, team=self.default_team)
