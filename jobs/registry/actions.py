from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import User
from jobs.registry.models import Model, ModelVersion
from jobs.storage import discards, leases
from jobs.storage.actions import uploads
from jobs.storage.models import Upload, UploadKind
from runyard.errors import SpecError


@transaction.atomic
def create(user: User, name: str, team: str | None = None, **details: str) -> Model:
    check_name("name", name)
    model, created = Model.objects.get_or_create(
        team=team_to_work_in(user, team), name=name, defaults={"owner": user, **details}
    )
    if not created:
        raise SpecError({"name": f'The team already has a model "{name}". Choose another name.'})
    audit.record(user, "model.create", model, model.team)
    return model


def update(user: User, model: Model, **details: str) -> None:
    _require_manager(user, model)
    for field, text in details.items():
        setattr(model, field, text)
    model.save(update_fields=list(details))


def begin_upload(
    user: User, name: str, team: str | None = None, *, number: int | None = None, job_id: int | None = None
) -> Upload:
    """The caller has checked that the job is the team's."""
    model = Model.objects.filter(team=team_to_work_in(user, team), name=name).first()
    if model and number:  # again at the end, but this spares sending the files in vain
        uploads.check_number(model, number)
    return uploads.begin(user, name, team, UploadKind.MODEL, number=number, job_id=job_id)


def finish_upload(
    user: User,
    upload: Upload,
    origin: str = "",
    *,
    job_id: int | None = None,
    step: int | None = None,
) -> ModelVersion:
    """Makes the model too, if there is none of that name."""
    with uploads.finishing(user, upload) as fields:
        model, _ = Model.objects.select_for_update().get_or_create(
            team=upload.team, name=upload.name, defaults={"owner": user}
        )
        number, job_id = uploads.take_number(model, upload.number), job_id or upload.job_id
        version = model.versions.create(number=number, origin=origin, job_id=job_id, step=step, **fields)
        audit.record(user, "model.add", version, model.team, origin)
        return version


@transaction.atomic
def delete(user: User, model: Model) -> None:
    _require_manager(user, model)
    for version in model.versions.all():
        _remove(version)
    audit.record(user, "model.delete", model, model.team)
    model.delete()


@transaction.atomic
def delete_version(user: User, version: ModelVersion) -> None:
    if not version.is_managed_by(user, version.model):
        raise PermissionDenied("Only who added it, the model's owner or a team admin can delete a version.")
    audit.record(user, "model.delete", version, version.model.team)
    _remove(version)


def _remove(version: ModelVersion) -> None:
    leases.refuse_if_held(version.lease_name, str(version))
    discards.discard(version.volume.root)
    version.delete()


def _require_manager(user: User, model: Model) -> None:
    if not model.is_managed_by(user):
        raise PermissionDenied("Only the model's owner or a team admin can do this.")
