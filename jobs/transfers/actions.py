from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import Team, User
from jobs.runs import lifecycle as job_lifecycle
from jobs.runs.models import Job
from jobs.storage.actions import uploads
from jobs.storage.models import Upload
from jobs.storage.volumes import quoted
from jobs.transfers import exports, lifecycle, unpacking
from jobs.transfers.archives.names import check_encoding
from jobs.transfers.models import Transfer, TransferKind, TransferState
from jobs.transfers.remote import urls
from runyard.errors import Conflict, RunyardError, SpecError


@transaction.atomic
def import_dataset(
    user: User, name: str, source: str, team: str | None = None, unpack: bool = True, encoding: str = ""
) -> Transfer:
    owning_team = team_to_work_in(user, team)
    check_name("dataset", name)
    check_encoding(encoding)
    url, shown = urls.check_source(source)
    options = {"unpack": unpack, "encoding": encoding, "private_url": url != shown}
    transfer = _queue(user, owning_team, TransferKind.IMPORT, shown, name, options=options)
    if options["private_url"]:
        transfer.private_url_file.parent.mkdir(parents=True, exist_ok=True)
        home.write_private(transfer.private_url_file, url)
    return transfer


def unpack_upload(user: User, upload: Upload, encoding: str = "") -> Transfer:
    """Asking again while it is under way gives the same transfer."""
    if not upload.is_managed_by(user):
        raise PermissionDenied("Only a member who began an upload can unpack it.")
    check_encoding(encoding)
    with uploads.writing(upload) as volume:
        archive = unpacking.only_archive(volume)
    options = {"upload": str(upload.pk), "encoding": encoding}
    with transaction.atomic():
        return _unpacking(options["upload"]) or _queue(
            user, upload.team, TransferKind.UNPACK, archive, upload.name, options=options
        )


@transaction.atomic
def results_to_dataset(user: User, job: Job, name: str, path: str = "") -> Transfer:
    _require_results(user, job)
    check_name("dataset", name)
    return _queue_from_job(user, job, TransferKind.TO_DATASET, name, path)


def results_to_model(
    user: User, job: Job, name: str, checkpoint: int | str | None = None, path: str = ""
) -> Transfer:
    _require_results(user, job)
    check_name("model", name)
    path, options = _model_files(job, checkpoint, path)  # reads folders, so not in the transaction
    with transaction.atomic():
        _require_results(user, job)
        return _queue_from_job(user, job, TransferKind.TO_MODEL, name, path, **options)


def _model_files(job: Job, checkpoint: int | str | None, path: str) -> tuple[str, dict[str, int]]:
    """Their path in the results and, for a checkpoint, the transfer's options."""
    if checkpoint is None:
        found = job.checkpoints.filter(path=_tidied(path)).last()
    elif path:
        raise SpecError({"path": "Give a checkpoint or a path, not both."})
    else:
        try:
            found = job.checkpoint(checkpoint)
        except RunyardError as error:
            raise SpecError({"checkpoint": str(error)}) from None
    if found is None:
        return path, {}
    try:
        # A job removes a checkpoint file by file, so the copy must know how many there were.
        files = sum(entry.kind == "file" for entry in job.results.walk(found.path))
    except OSError:
        raise SpecError({"checkpoint": f"The checkpoint of step {found.step} cannot be read."}) from None
    return found.path, {"step": found.step, "files": files}


@transaction.atomic
def export_results(user: User, job: Job, url: str, path: str = "") -> Transfer:
    _require_results(user, job)
    url = urls.check_folder("url", url)
    exports.access_for(job.team, url, "url")
    return _queue_from_job(user, job, TransferKind.EXPORT, url, path)


def check_spec(team: Team, spec: Mapping[str, Any], **_: object) -> None:
    """Refuse a job whose `export_results` could only fail."""
    if url := spec.get("export_results"):
        exports.access_for(team, urls.check_folder("export_results", url), "export_results")


def export_ended_job(job: Job, **_: object) -> None:
    """Call in the transaction that ends the job: then no crash can come between the two."""
    url = job.spec.get("export_results")
    if not url or not job.has_ended or job.transfers.filter(automatic=True).exists():
        return
    if job.started_at or _has_results(job):
        target = f"{url.rstrip('/')}/job-{job.pk}/"
        source, more = _results_label(job, ""), {"job": job, "options": {"path": ""}, "automatic": True}
        _queue(job.owner, job.team, TransferKind.EXPORT, source, target, **more)


@transaction.atomic
def cancel(user: User, transfer: Transfer) -> None:
    """Harmless on one that has ended, or is making its version this very moment."""
    _require_manager(user, transfer)
    current = Transfer.objects.select_for_update().get(pk=transfer.pk)
    if not current.has_ended and not current.finishing:
        lifecycle.cancel(current)
        audit.record(user, "transfer.cancel", current, current.team)
    transfer.refresh_from_db()


@transaction.atomic
def retry(user: User, transfer: Transfer) -> None:
    _require_manager(user, transfer)
    current = Transfer.objects.select_for_update().get(pk=transfer.pk)
    if not current.may_be_retried:
        raise Conflict(f"{current} is {current.state}. Only a failed or cancelled one can be retried.")
    if current.job:
        _require_results(user, current.job)
    if current.options.get("private_url") and not current.private_url_file.exists():
        raise Conflict("The credentials in its URL are no longer kept. Begin a new import.")
    if upload_id := current.options.get("upload"):
        if not Upload.objects.filter(pk=upload_id).exists():
            raise Conflict("Its archive is no longer kept. Upload it again.")
        if other := _unpacking(upload_id):
            raise Conflict(f"{other} is already unpacking this archive.")
    Transfer.objects.filter(pk=current.pk).update(
        state=TransferState.QUEUED,
        has_leftovers=True,
        **dict.fromkeys(["error", "note"], ""),
        **dict.fromkeys(["done_bytes", "done_files"], 0),
        **dict.fromkeys(["started_at", "ended_at"]),
    )
    audit.record(user, "transfer.retry", current, current.team)
    hints.send_task(hints.TRANSFER)
    transfer.refresh_from_db()


def _queue(user: User, team: Team, kind: str, source: str, target: str, **more: Any) -> Transfer:
    transfer = Transfer.objects.create(owner=user, team=team, kind=kind, source=source, target=target, **more)
    action = "results.export" if kind == TransferKind.EXPORT else "transfer.start"
    audit.record(user, action, transfer, team, f"{source} to {target}")
    hints.send_task(hints.TRANSFER)
    return transfer


def _queue_from_job(user: User, job: Job, kind: str, target: str, path: str, **options: int) -> Transfer:
    path = _tidied(path)
    try:
        usable = ".." not in path.split("/") and job.results.entry(path).kind != "other"
    except (OSError, UnicodeError):
        usable = False
    if not usable:
        raise SpecError({"path": f"The results of job {job.pk} hold no {quoted(path)}."})
    source = _results_label(job, path)
    return _queue(user, job.team, kind, source, target, job=job, options={"path": path, **options})


def _unpacking(upload_id: str) -> Transfer | None:
    return Transfer.objects.unfinished().filter(options__upload=upload_id).first()


def _results_label(job: Job, path: str) -> str:
    return f"{path or 'results'} of job {job.pk}"


def _tidied(path: str) -> str:
    return "/".join(name for name in path.split("/") if name not in ("", "."))


def _has_results(job: Job) -> bool:
    try:
        return bool(job.results.entries())
    except OSError:
        return False


@transaction.atomic
def _require_results(user: User, job: Job) -> None:
    if not Team.objects.writable_by(user).filter(pk=job.team_id).exists():
        raise PermissionDenied("Only members of the job's team can do this.")
    if job_lifecycle.locked(job.pk).results_deleted_at:
        raise Conflict(f"The results of job {job.pk} were deleted.")


def _require_manager(user: User, transfer: Transfer) -> None:
    if not transfer.is_managed_by(user):
        raise PermissionDenied("Only who began a transfer or a team admin can do this.")
