from collections.abc import Iterator
from pathlib import Path

from runyard.client.batches import SLOW_ANSWER, Progress
from runyard.client.connection import Json, PathLike, given
from runyard.client.versions import Versions, split_version
from runyard.files import local


class Registry(Versions):
    """Where one version is meant, `name` is NAME:VERSION, or NAME for the newest."""

    def create_model(
        self,
        name: str,
        *,
        application: str | None = None,
        format: str | None = None,
        framework: str | None = None,
        precision: str | None = None,
        description: str | None = None,
        team: str | None = None,
    ) -> Json:
        details = given(
            application=application,
            format=format,
            framework=framework,
            precision=precision,
            description=description,
        )
        return self._json("POST", "models/", json=given(name=name, team=self._team(team)) | details)

    def update_model(
        self,
        name: str,
        *,
        application: str | None = None,
        format: str | None = None,
        framework: str | None = None,
        precision: str | None = None,
        description: str | None = None,
        team: str | None = None,
    ) -> Json:
        details = given(
            application=application,
            format=format,
            framework=framework,
            precision=precision,
            description=description,
        )
        return self._json("PATCH", f"models/{self.model(name, team=team)['id']}/", json=details)

    def upload_model_version(
        self,
        name: str,
        path: PathLike,
        *,
        job: int | None = None,
        team: str | None = None,
        progress: Progress | None = None,
    ) -> Json:
        """Store a file or folder as NAME:VERSION, or as the next version of NAME. `job` is what made it."""
        files = local.files_under(Path(path))
        name, number = split_version(name)
        name, team = self._destination("model", name, team)
        body = {"model": name, "version": number, "job": job, "team": team}
        with self._uploaded(body, files, progress) as upload:
            return self._json("POST", f"{upload}finish/", timeout=SLOW_ANSWER)

    def models(self, *, team: str | None = None) -> Iterator[Json]:
        return self._pages("models/", team=team)

    def model(self, name: str, *, team: str | None = None) -> Json:
        return self._named("model", name, team)

    def model_version(self, name: str, *, team: str | None = None) -> Json:
        """With the `job` that made it, and that job's `commits`, `datasets` and last `metrics`."""
        return self._json("GET", self._version_route("model", name, team))

    def model_jobs(self, name: str, *, team: str | None = None) -> Iterator[Json]:
        """The jobs that mount a version or once did."""
        return self._pages(self._version_route("model", name, team) + "jobs/")

    def model_files(
        self, name: str, *, path: str = "", recursive: bool = False, team: str | None = None
    ) -> list[Json]:
        return self._listing(self._version_route("model", name, team) + "files", path, recursive)

    def download_model(
        self,
        name: str,
        folder: PathLike,
        *,
        path: str = "",
        team: str | None = None,
        progress: Progress | None = None,
    ) -> list[Path]:
        return self._fetch(self._version_route("model", name, team) + "files", path, Path(folder), progress)

    def delete_model(self, name: str, *, team: str | None = None) -> None:
        """NAME:VERSION deletes that version, and NAME the model with all of them."""
        self._delete_named("model", name, team)
