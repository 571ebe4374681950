"""A job's code: checked with the spec, pinned at submission, and described for the supervisor."""

import json
from dataclasses import asdict
from typing import Any

from jobs import home
from jobs.accounts.models import Team
from jobs.runs import repositories
from jobs.runs.models import Job
from jobs.secrets import git_logins
from jobs.storage import server_folders
from runyard.errors import RunyardError
from runyard.spec import Code, JobSpec
from runyard.spec.model import CODE_MOUNT
from training.supervisor import git, launch


def check(team: Team, code: Code) -> dict[str, Any]:
    """What is known without the network, which a form's preview must not wait for."""
    assert code.repository
    pinned: dict[str, Any] = {"repository": code.repository, "revision": code.revision}
    if _is_local(code.repository):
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


def for_launch(job: Job, spec: JobSpec) -> tuple[launch.Code | None, dict[str, str]]:
    """With what belongs in `Secrets.set_up`."""
    if not (spec.code and spec.code.has_files):
        return None, {}
    pinned = job.resolved["code"]
    code = launch.Code(
        CODE_MOUNT,
        repository=_url(pinned),
        commit=pinned.get("commit") or pinned["revision"].lower(),
        mirrors=str(home.current().mirrors / str(job.team_id)),
    )
    login = _login(job.team, pinned)
    return code, {git.LOGIN_KEY: json.dumps(asdict(login))} if login else {}


def _login(team: Team, pinned: dict[str, Any]) -> git.Login | None:
    name = pinned.get("connection")
    return git_logins.login(team, name, pinned["repository"]) if name else None


def _url(pinned: dict[str, Any]) -> str:
    """A path is checked at each use, since the roots or a link may have changed."""
    url = pinned["repository"]
    return str(server_folders.allowed_repository(url)) if _is_local(url) else url


def _is_local(url: str) -> bool:
    return url.startswith(("/", "file://"))
