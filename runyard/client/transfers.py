"""Work that the server does in the background. Each method that begins some returns its transfer at once."""

import time
from collections.abc import Callable, Iterator

from runyard.client.connection import POLL_SECONDS, Connection, Json, given, patiently
from runyard.errors import RunyardError


class Transfers(Connection):
    def import_dataset(
        self,
        name: str,
        source: str,
        *,
        team: str | None = None,
        unpack: bool = True,
        encoding: str | None = None,
    ) -> Json:
        """From s3://, https:// or hf://datasets/. `encoding` is that of an old archive's names."""
        name, team = self._destination("dataset", name, team)
        body = given(dataset=name, source=source, team=team, unpack=unpack, encoding=encoding)
        return self._json("POST", "imports/", json=body)

    def results_to_dataset(self, job_id: int, name: str, *, path: str = "") -> Json:
        return self._json("POST", f"jobs/{job_id}/to-dataset/", json={"dataset": name, "path": path})

    def checkpoint_to_model(
        self, job_id: int, name: str, *, checkpoint: int | str | None = None, path: str = ""
    ) -> Json:
        """The checkpoint of a step, or a path in the results; with neither, the latest checkpoint."""
        if checkpoint is None and not path:
            checkpoint = "latest"
        body = given(model=name, checkpoint=checkpoint, path=path)
        return self._json("POST", f"jobs/{job_id}/to-model/", json=body)

    def export_results(self, job_id: int, url: str, *, path: str = "") -> Json:
        return self._json("POST", f"jobs/{job_id}/export/", json={"url": url, "path": path})

    def transfers(
        self, *, state: str | None = None, team: str | None = None, job: int | None = None
    ) -> Iterator[Json]:
        """Newest first."""
        return self._pages("transfers/", state=state, team=team, job=job)

    def transfer(self, transfer_id: int) -> Json:
        return self._json("GET", f"transfers/{transfer_id}/")

    def cancel_transfer(self, transfer_id: int) -> Json:
        return self._json("POST", f"transfers/{transfer_id}/cancel/")

    def retry_transfer(self, transfer_id: int) -> Json:
        return self._json("POST", f"transfers/{transfer_id}/retry/")

    def wait_for_transfer(
        self, transfer_id: int, progress: Callable[[int, int | None], None] | None = None
    ) -> Json:
        """The transfer, once it has succeeded. Raises RunyardError if it fails or is cancelled."""
        while True:
            transfer = patiently(lambda: self.transfer(transfer_id))
            if progress:
                progress(transfer["done_bytes"], transfer["total_bytes"])
            if transfer["state"] == "succeeded":
                return transfer
            if transfer["state"] in ("failed", "cancelled"):
                raise RunyardError(transfer["error"] or f"Transfer {transfer_id} was cancelled.")
            time.sleep(POLL_SECONDS)
