"""The folders that the database names."""

from collections.abc import Iterator
from pathlib import Path

from jobs import home
from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.storage.models import DatasetVersion, Workspace


def absent() -> list[Path]:
    """As when a disk is not mounted. A link counts as absent, since no backup follows it."""
    root = home.current().root
    return [
        folder
        for folder in _named()
        if not folder.is_dir()
        or folder.is_symlink()
        or (folder.parent.parent != root and folder.parent.is_symlink())
    ]


def _named() -> Iterator[Path]:
    here = home.current()
    yield from map(here.dataset, DatasetVersion.objects.filter(server_path="").values_list("key", flat=True))
    yield from map(here.model, ModelVersion.objects.values_list("key", flat=True))
    yield from map(here.workspace, Workspace.objects.values_list("key", flat=True))
    yield from map(here.results, Job.objects.filter(results_deleted_at=None).values_list("pk", flat=True))
