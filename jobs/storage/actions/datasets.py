import uuid
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import Team, User
from jobs.accounts.permissions import require_admin
from jobs.storage import discards, leases, server_folders
from jobs.storage.actions import uploads
from jobs.storage.models import Dataset, DatasetVersion, Upload
from jobs.storage.volumes import Volume
from runyard.errors import SpecError


def finish_upload(user: User, upload: Upload, origin: str = "") -> DatasetVersion:
    with uploads.finishing(user, upload) as fields:
        return _add_version(upload.team, upload.name, origin=origin, **fields)


def register_folder(user: User, name: str, path: str, team: str | None = None) -> DatasetVersion:
    """Make a folder of the server the dataset's next version, without a copy."""
    require_admin(user, "register the server's folders")
    check_name("dataset", name)
    owning_team = team_to_work_in(user, team)
    folder = server_folders.allowed(path)
    try:
        sizes = [entry.size for entry in Volume(folder).walk() if entry.kind == "file"]
    except OSError as error:
        raise SpecError({"path": f"Cannot read everything under {folder}: {error.strerror}."}) from None
    if not sizes:
        raise SpecError({"path": f"{folder} holds no files."})
    contents = {"files": len(sizes), "size": sum(sizes), "server_path": str(folder), "origin": str(folder)}
    with transaction.atomic():
        return _add_version(owning_team, name, key=uuid.uuid4(), owner=user, **contents)


def describe(user: User, dataset: Dataset, description: str) -> None:
    _require_manager(user, dataset)
    dataset.description = description
    dataset.save(update_fields=["description"])


@transaction.atomic
def delete(user: User, dataset: Dataset) -> None:
    _require_manager(user, dataset)
    for version in dataset.versions.all():
        _remove(version)
    audit.record(user, "dataset.delete", dataset, dataset.team)
    dataset.delete()


@transaction.atomic
def delete_version(user: User, version: DatasetVersion) -> None:
    """The dataset stays, also with no version left, so that its numbers are not used again."""
    dataset = version.dataset
    if not version.is_managed_by(user, dataset):
        raise PermissionDenied("Only who added it, the dataset's owner or a team admin can delete a version.")
    audit.record(user, "dataset.delete", version, dataset.team)
    _remove(version)


def _add_version(team: Team, name: str, *, owner: User, **fields: Any) -> DatasetVersion:
    dataset, _ = Dataset.objects.select_for_update().get_or_create(
        team=team, name=name, defaults={"owner": owner}
    )
    version = dataset.versions.create(number=uploads.take_number(dataset), owner=owner, **fields)
    audit.record(owner, "dataset.add", version, team, version.origin)
    return version


def _remove(version: DatasetVersion) -> None:
    leases.refuse_if_held(version.lease_name, str(version))
    if not version.server_path:
        discards.discard(version.volume.root)
    version.delete()


def _require_manager(user: User, dataset: Dataset) -> None:
    if not dataset.is_managed_by(user):
        raise PermissionDenied("Only the dataset's owner or a team admin can do this.")
