"""The four kinds of folder that users browse, as a URL names them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.http import Http404
from django.urls import reverse

from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.storage import server_folders
from jobs.storage.models import DatasetVersion, Workspace
from jobs.storage.volumes import Volume
from runyard.errors import SpecError


@dataclass(frozen=True)
class Place:
    volume: Volume
    label: str  # in a sentence
    filename: str
    api: str  # the route that lists it, without its final slash
    gone: str = ""  # why nothing in it can be read

    @contextmanager
    def reading(self, path: str) -> Iterator[Volume]:
        if self.gone:
            raise Http404(self.gone)
        try:
            yield self.volume
        except PermissionError:
            raise Http404(f'"{path}" in {self.label} is unreadable.') from None
        except OSError:
            raise Http404(self._why_not(path)) from None

    def _why_not(self, path: str) -> str:
        with suppress(OSError):
            if self.volume.entry(path).kind == "folder":
                return f'"{path}" in {self.label} is a folder. Name a file in it.'
        return f'There is no "{path}" in {self.label}, or it is a link that leads outside.'


def of_results(job: Job) -> Place:
    gone = f"The results of job {job.pk} were deleted." if job.results_deleted_at else ""
    return Place(job.results, "the results", f"job-{job.pk}-results", _api("result", job.pk), gone)


def of_workspace(workspace: Workspace) -> Place:
    return Place(
        workspace.volume, f"the workspace {workspace}", workspace.name, _api("workspace", workspace.pk)
    )


def of_dataset(version: DatasetVersion) -> Place:
    gone = ""
    if version.server_path:
        try:
            server_folders.check_unmoved(version.server_path)
        except SpecError as error:
            gone = error.errors["path"][0]
    api = _api("dataset", version.dataset_id, version.number)
    return Place(version.volume, str(version), f"{version.dataset}-{version.number}", api, gone)


def of_model(version: ModelVersion) -> Place:
    api = _api("model", version.model_id, version.number)
    return Place(version.volume, str(version), f"{version.model}-{version.number}", api)


def _api(kind: str, *ids: int) -> str:
    return reverse(f"api:{kind}-files", args=ids).removesuffix("/")
