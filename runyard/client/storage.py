import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from runyard.client.connection import Connection, Json, PathLike, given
from runyard.files import local as transfers


class Storage(Connection):
    def download_results(self, job_id: int, folder: PathLike, *, path: str = "") -> list[Path]:
        """Copy a job's results, or one file or folder of them, into `folder`."""
        listing = self._json("GET", f"jobs/{job_id}/results/", params={"path": path, "recursive": True})
        saved = []
        for entry in listing["results"]:
            if entry["kind"] == "file":
                with self._open("GET", f"jobs/{job_id}/results/{quote(entry['path'])}") as response:
                    saved.append(transfers.save(response.iter_bytes(), Path(folder), entry["path"]))
            else:
                logging.getLogger("runyard").warning("Skipped %s: a link or special file.", entry["path"])
        return saved

    def push_dataset(self, name: str, path: PathLike, *, team: str | None = None) -> Json:
        """Store a file or folder as the dataset's next version."""
        files = transfers.files_under(Path(path))
        upload = self._json("POST", "uploads/", json=given(dataset=name, team=team))["id"]
        self._send_files(f"uploads/{upload}/files/", files)
        return self._json("POST", f"uploads/{upload}/finish/")

    def datasets(self) -> Iterator[Json]:
        return self._pages("datasets/")

    def create_workspace(self, name: str, *, team: str | None = None) -> Json:
        return self._json("POST", "workspaces/", json=given(name=name, team=team))

    def workspaces(self) -> Iterator[Json]:
        return self._pages("workspaces/")

    def upload_to_workspace(self, name: str, path: PathLike, *, team: str | None = None) -> list[str]:
        """Copy a file, or a folder's contents, to the top of a workspace."""
        files = transfers.files_under(Path(path))
        workspace = self._named("workspace", name, team)
        self._send_files(f"workspaces/{workspace['id']}/files/", files)
        return list(files)

    def _send_files(self, route: str, files: Mapping[str, Path]) -> None:
        for name, source in files.items():
            with source.open("rb") as file:
                self._request("PUT", route + quote(name), content=file)
