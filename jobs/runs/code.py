"""A job's code: checked with the spec, pinned at submission, and described for the supervisor."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from jobs import home
from jobs.accounts.models import Team
from jobs.runs import repositories
from jobs.runs.models import Job
from jobs.secrets import git_logins
from jobs.storage import leases, server_folders
from jobs.storage.models import CodeUpload
from runyard.errors import RunyardError, SpecError
from runyard.spec import Code, JobSpec
from runyard.spec.model import CODE_MOUNT
from training.supervisor import git, launch


def check(team: Team, code: Code) -> dict[str, Any]:
    """What is known without the network, which a form's preview must not wait for."""
    if not code.repository:
        upload = _upload(team, code.upload)
        base = {"commit": upload.commit, "dirty": upload.dirty} if upload.commit else {}
        return {"upload": upload.digest, "files": upload.files, "size": upload.size} | base
    pinned: dict[str, Any] = {"repository": code.repository, "revision": code.revision}
    if git.is_local(code.repository):
        server_folders.allowed_repository(code.repository)
    elif connection := git_logins.connection_for(team, code.repository):
        pinned["connection"] = connection.name
    return pinned


def pin(team: Team, resolved: dict[str, Any]) -> str:
    """Add the commit to `resolved`, or say why there is none. Call it outside any transaction."""
    pinned = resolved.get("code", {})
    if "repository" not in pinned:
        return ""
    try:
        login = _login(team, pinned)
        found, host_key = repositories.look_up(_url(pinned), pinned["revision"], login)
    except (git.GitError, RunyardError) as error:
        return str(error)
    if login and host_key and not login.host_key:
        git_logins.trust_host(team, login, host_key)
    pinned |= found
    return ""


def hold(job: Job) -> None:
    """Call in the transaction that submits."""
    if digest := job.resolved.get("code", {}).get("upload"):
        leases.take(job.pk, [_upload(job.team, digest).lease_name])


def upload_of(job: Job) -> CodeUpload | None:
    with suppress(SpecError):
        return _upload(job.team, job.resolved.get("code", {}).get("upload"))
    return None


def for_launch(job: Job, spec: JobSpec) -> tuple[launch.Code | None, dict[str, str]]:
    """With what belongs in `Secrets.set_up`."""
    if not (spec.code and spec.code.has_files):
        return None, {}
    if spec.code.upload:
        return launch.Code(CODE_MOUNT, archive=str(_upload(job.team, spec.code.upload).archive)), {}
    pinned = job.resolved["code"]
    code = launch.Code(
        CODE_MOUNT,
        repository=_url(pinned),
        commit=pinned.get("commit") or pinned["revision"].lower(),
        mirrors=str(home.current().mirrors / str(job.team_id)),
    )
    login = _login(job.team, pinned)
    return code, {git.LOGIN_KEY: json.dumps(asdict(login))} if login else {}


def _upload(team: Team, digest: str | None) -> CodeUpload:
    upload = CodeUpload.objects.filter(team=team, digest=digest or "").first()
    if upload is None or not upload.archive.exists():
        message = (
            f"The team {team} has no such uploaded folder. Send it with `runyard job run --code FOLDER`."
        )
        raise SpecError({"code.upload": message})
    return upload


def _login(team: Team, pinned: dict[str, Any]) -> git.Login | None:
    name = pinned.get("connection")
    return git_logins.login(team, name, pinned["repository"]) if name else None


def _url(pinned: dict[str, Any]) -> str:
    """A path is checked at each use, since the roots or a link may have changed."""
    url = pinned["repository"]
    return str(server_folders.allowed_repository(url)) if git.is_local(url) else url
