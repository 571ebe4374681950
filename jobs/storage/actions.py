import re
import shutil
from datetime import timedelta
from pathlib import Path

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs import home
from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import User
from jobs.storage.models import Dataset, DatasetVersion, Upload, Workspace
from jobs.storage.volumes import Readable
from runyard.errors import RunyardError, SpecError
from runyard.spec.fields import NAME_PATTERN, NAME_RULE
from runyard.transfers import files_under

UPLOAD_LIFETIME = timedelta(days=7)


def begin_upload(user: User, dataset: str, team: str | None = None) -> Upload:
    _check_name("dataset", dataset)
    upload = Upload.objects.create(owner=user, team=team_to_work_in(user, team), dataset_name=dataset)
    upload.volume.root.mkdir(parents=True)
    return upload


def write_file(user: User, target: Upload | Workspace, path: str, source: Readable) -> None:
    if not target.is_managed_by(user):
        raise PermissionDenied("Only its owner can add files.")
    target.volume.write(path, source)


def finish_upload(user: User, upload: Upload) -> DatasetVersion:
    if not upload.is_managed_by(user):
        raise PermissionDenied("Only its owner can finish an upload.")
    sizes = [entry.size for entry in upload.volume.walk()]
    if not sizes:
        raise SpecError({"files": "A dataset needs at least one file."})
    with transaction.atomic():
        if not Upload.objects.filter(pk=upload.pk).delete()[0]:
            raise SpecError({"files": "This upload is already finished."})
        dataset, _ = Dataset.objects.select_for_update().get_or_create(
            team=upload.team, name=upload.dataset_name, defaults={"owner": user}
        )
        newest = dataset.versions.first()
        return dataset.versions.create(
            number=newest.number + 1 if newest else 1,
            key=upload.id,
            files=len(sizes),
            size=sum(sizes),
            owner=user,
        )


def copy_server_folder(user: User, dataset: str, path: str, team: str | None = None) -> DatasetVersion:
    """Copied, so that the version stays as it is when the folder changes."""
    if not user.is_superuser:
        raise PermissionDenied("Only the server's admins can read its folders.")
    files = _server_files(path)
    upload = begin_upload(user, dataset, team)
    try:
        for name, source in files.items():
            with source.open("rb") as file:
                upload.volume.write(name, file)
        return finish_upload(user, upload)
    except (OSError, SpecError) as error:
        discard_upload(upload)
        raise SpecError({"path": f"Nothing was stored. {error}"}) from None


def discard_upload(upload: Upload) -> None:
    if Upload.objects.filter(pk=upload.pk).delete()[0]:
        shutil.rmtree(upload.volume.root, ignore_errors=True)


def discard_abandoned_uploads() -> None:
    for upload in Upload.objects.filter(created_at__lt=timezone.now() - UPLOAD_LIFETIME):
        discard_upload(upload)


@transaction.atomic
def create_workspace(user: User, name: str, team: str | None = None) -> Workspace:
    _check_name("name", name)
    workspace, created = Workspace.objects.get_or_create(
        team=team_to_work_in(user, team), name=name, defaults={"owner": user}
    )
    if not created:
        raise SpecError({"name": f'The team already has a workspace "{name}". Choose another name.'})
    workspace.volume.root.mkdir(parents=True)
    return workspace


def _check_name(field: str, name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise SpecError({field: NAME_RULE})


def _server_files(path: str) -> dict[str, Path]:
    server_home = home.current().root
    try:
        source = Path(path).expanduser()
        if not source.is_absolute():
            raise RunyardError("Give the full path, starting with a slash.")
        if any(private.is_relative_to(source.resolve()) for private in (server_home, Path.home().resolve())):
            raise RunyardError("This would copy a whole home folder. Name the folder that holds the data.")
        files = files_under(source)
        if any(file.resolve().is_relative_to(server_home) for file in files.values()):
            raise RunyardError("Runyard's own files cannot become a dataset.")
    except (RunyardError, OSError, RuntimeError, ValueError) as error:
        raise SpecError({"path": str(error)}) from None
    return files
