from collections.abc import Iterator
from pathlib import Path

from runyard.client.batches import SLOW_ANSWER, Progress
from runyard.client.connection import Json, PathLike, given
from runyard.client.transfers import Transfers
from runyard.client.versions import Versions
from runyard.files import local


class Datasets(Versions, Transfers):
    """Where one version is meant, `name` is NAME:VERSION, or NAME for the newest."""

    def push_dataset(
        self,
        name: str,
        path: PathLike,
        *,
        team: str | None = None,
        unpack: bool = True,
        encoding: str | None = None,
        progress: Progress | None = None,
    ) -> Json:
        """Store a file, a folder, or the contents of a zip or tar, as the dataset's next version.

        `encoding` is that of an archive's names, where they are not UTF-8.
        """
        files = local.files_under(Path(path))
        name, team = self._destination("dataset", name, team)
        with self._uploaded({"dataset": name, "team": team}, files, progress) as upload:
            if not (unpack and local.is_archive(Path(path))):
                return self._json("POST", f"{upload}finish/", timeout=SLOW_ANSWER)
            transfer = self._json("POST", f"{upload}unpack/", json=given(encoding=encoding))
        made = self.wait_for_transfer(transfer["id"], progress=progress)["result"]
        return self.dataset_version(f"{name}:{made['version']}", team=transfer["team"])

    def register_folder(self, name: str, server_path: str, *, team: str | None = None) -> Json:
        """For the server's admins: make one of its folders the dataset's next version, without a copy."""
        name, team = self._destination("dataset", name, team)
        body = given(dataset=name, path=server_path, team=team)
        return self._json("POST", "datasets/register/", json=body, timeout=SLOW_ANSWER)

    def datasets(self, *, team: str | None = None) -> Iterator[Json]:
        return self._pages("datasets/", team=team)

    def dataset(self, name: str, *, team: str | None = None) -> Json:
        return self._named("dataset", name, team)

    def dataset_version(self, name: str, *, team: str | None = None) -> Json:
        return self._json("GET", self._version_route("dataset", name, team))

    def update_dataset(self, name: str, *, description: str, team: str | None = None) -> Json:
        route = f"datasets/{self.dataset(name, team=team)['id']}/"
        return self._json("PATCH", route, json={"description": description})

    def dataset_jobs(self, name: str, *, team: str | None = None) -> Iterator[Json]:
        """The jobs that mount a version or once did."""
        return self._pages(self._version_route("dataset", name, team) + "jobs/")

    def dataset_files(
        self, name: str, *, path: str = "", recursive: bool = False, team: str | None = None
    ) -> list[Json]:
        return self._listing(self._version_route("dataset", name, team) + "files", path, recursive)

    def preview_dataset(
        self, name: str, path: str, *, rows: int | None = None, team: str | None = None
    ) -> Json:
        return self._preview(self._version_route("dataset", name, team) + "files", path, rows)

    def download_dataset(
        self,
        name: str,
        folder: PathLike,
        *,
        path: str = "",
        team: str | None = None,
        progress: Progress | None = None,
    ) -> list[Path]:
        return self._fetch(self._version_route("dataset", name, team) + "files", path, Path(folder), progress)

    def delete_dataset(self, name: str, *, team: str | None = None) -> None:
        """NAME:VERSION deletes that version, and NAME the dataset with all of them."""
        self._delete_named("dataset", name, team)
