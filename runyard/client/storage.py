"""The folders that jobs write to: workspaces and results."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from runyard.client.batches import SLOW_ANSWER, Progress
from runyard.client.connection import Json, PathLike, given
from runyard.client.fetching import Fetching
from runyard.client.sending import Sending
from runyard.errors import SpecError
from runyard.files import local


class Storage(Fetching, Sending):
    """A workspace's `name` may be TEAM/NAME."""

    def create_workspace(self, name: str, *, team: str | None = None) -> Json:
        return self._json("POST", "workspaces/", json=given(name=name, team=self._team(team)))

    def workspaces(self, *, team: str | None = None) -> Iterator[Json]:
        """Your own, and those shared with your teams."""
        return self._pages("workspaces/", team=team)

    def workspace(self, name: str, *, team: str | None = None) -> Json:
        return self._named("workspace", name, team)

    def share_workspace(self, name: str, team: str | None = None, *, mode: str | None = None) -> Json:
        """With `team`, by default its own. `mode` is rw or ro; by default it stays as it was, or is rw."""
        route = self._workspace_route(name, None)
        return self._json("POST", f"{route}shares/", json=given(team=team, mode=mode))

    def unshare_workspace(self, name: str, team: str | None = None) -> None:
        workspace = self.workspace(name)
        self._request(
            "DELETE", f"workspaces/{workspace['id']}/shares/{quote(team or workspace['team'], safe='')}/"
        )

    def delete_workspace(self, name: str, *, team: str | None = None) -> None:
        self._request("DELETE", self._workspace_route(name, team))

    def workspace_jobs(self, name: str, *, team: str | None = None) -> Iterator[Json]:
        """The jobs that mount it or once did."""
        return self._pages(self._workspace_route(name, team) + "jobs/")

    def workspace_files(
        self, name: str, *, path: str = "", recursive: bool = False, team: str | None = None
    ) -> list[Json]:
        return self._listing(self._workspace_route(name, team) + "files", path, recursive)

    def preview_workspace(
        self, name: str, path: str, *, rows: int | None = None, team: str | None = None
    ) -> Json:
        return self._preview(self._workspace_route(name, team) + "files", path, rows)

    def upload_to_workspace(
        self,
        name: str,
        path: PathLike,
        *,
        into: str = "",
        team: str | None = None,
        progress: Progress | None = None,
    ) -> list[str]:
        """Copy a file, or a folder's contents, to the top of a workspace or the folder `into`.

        Returns the paths that were new or changed.
        """
        prefix = "".join(f"{folder}/" for folder in _names(into))
        files = {prefix + name: source for name, source in local.files_under(Path(path)).items()}
        return self._send(self._workspace_route(name, team) + "files", files, progress)

    def download_workspace(
        self,
        name: str,
        folder: PathLike,
        *,
        path: str = "",
        team: str | None = None,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Copy a workspace, or one file or folder of it, into `folder`."""
        return self._fetch(self._workspace_route(name, team) + "files", path, Path(folder), progress)

    def delete_from_workspace(self, name: str, path: str, *, team: str | None = None) -> None:
        """A file, or a folder with all that it holds."""
        if not (names := _names(path)):
            raise SpecError({"path": "Name a file or folder in the workspace."})
        route = f"{self._workspace_route(name, team)}files/{quote('/'.join(names))}"
        self._request("DELETE", route, timeout=SLOW_ANSWER)

    def result_files(self, job_id: int, *, path: str = "", recursive: bool = False) -> list[Json]:
        return self._listing(f"jobs/{job_id}/results", path, recursive)

    def preview_result(self, job_id: int, path: str, *, rows: int | None = None) -> Json:
        return self._preview(f"jobs/{job_id}/results", path, rows)

    def download_results(
        self, job_id: int, folder: PathLike, *, path: str = "", progress: Progress | None = None
    ) -> list[Path]:
        """Copy a job's results, or one file or folder of them, into `folder`."""
        return self._fetch(f"jobs/{job_id}/results", path, Path(folder), progress)

    def delete_results(self, job_id: int) -> None:
        self._request("DELETE", f"jobs/{job_id}/results/")

    def _workspace_route(self, name: str, team: str | None) -> str:
        return f"workspaces/{self.workspace(name, team=team)['id']}/"


def _names(path: str) -> list[str]:
    """Checked here, since a URL with ".." in it would name another route."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names:
        raise SpecError({"path": f'"{path}" is not a path inside the workspace.'})
    return names
