"""The commit that a job would get, if the server already has it. Nothing is fetched."""

import os
import threading
import time
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from typing import Any

from jobs import home
from jobs.accounts.models import Team
from jobs.runs import repositories
from jobs.runs.preflight import children
from jobs.runs.preflight.trees import MAX_BYTES, Kind, ListedTree, Tree, Unknowable
from jobs.secrets import git_logins
from jobs.storage import server_folders
from training.supervisor import git, mirrors

# How long a host's answer is used, so that it is not asked at each pause in the typing.
ANSWER_SECONDS = 5
_PATIENCE_SECONDS = 2
_MAX_LISTING_BYTES = 4 << 20
_KINDS: dict[str, Kind] = {"040": "folder", "100": "file", "120": "link"}


def tree_of(team: Team, pinned: dict[str, Any]) -> Tree:
    """Raises Unknowable, or the GitError that a launch would fail with."""
    url, revision = pinned["repository"], pinned["revision"]
    if git.is_local(url):
        folder = server_folders.allowed_repository(url)
        return _listed(folder, _commit(str(folder), revision, None))
    mirror = mirrors.path_of(home.current().mirrors / str(team.pk), url)
    if not mirror.is_dir():
        raise Unknowable("the team has not fetched this repository yet")
    # Only the host knows where a branch is now. An older commit would show faults that are long mended.
    login = git_logins.login(team, pinned["connection"], url) if "connection" in pinned else None
    try:
        commit = _asked(url, revision, login, time.monotonic() // ANSWER_SECONDS).result(_PATIENCE_SECONDS)
    except TimeoutError:
        raise Unknowable("the repository's host is slow to answer") from None
    if not (kept := mirrors.kept_commit(mirror, commit)):
        raise Unknowable(f"the team has not fetched commit {commit[:10]} yet")
    return _listed(mirror, kept)


def _commit(url: str, revision: str | None, login: git.Login | None) -> str:
    """It may be abbreviated."""
    found = repositories.look_up(url, revision, login)[0]
    return found.get("commit") or found["revision"].lower()


@lru_cache(maxsize=16)
def _asked(url: str, revision: str | None, login: git.Login | None, period: float) -> Future[str]:
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            answer.set_result(_commit(url, revision, login))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer


@lru_cache(maxsize=8)
def _listed(folder: Path, commit: str) -> Tree:
    listing = _git(folder, _MAX_LISTING_BYTES, "ls-tree", "-r", "-t", "-z", "--full-tree", commit)
    if len(listing) > _MAX_LISTING_BYTES:
        raise Unknowable("the repository has too many files")
    records = (record.partition("\t") for record in os.fsdecode(listing).split("\0")[:-1])
    kinds = {path: _KINDS.get(about[:3], "other") for about, _, path in records}
    return ListedTree(kinds, lambda path: _git(folder, MAX_BYTES, "cat-file", "blob", f"{commit}:{path}"))


def _git(folder: Path, most: int, *arguments: str) -> bytes:
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        # Or a partial clone would fetch what it lacks, by a command of its own choosing.
        "GIT_ALLOW_PROTOCOL": "",
    }
    git_dir = folder / ".git" if (folder / ".git").exists() else folder
    output = children.output_of(["git", f"--git-dir={git_dir}", *arguments], env, most)
    if output is None:
        raise Unknowable("the commit could not be read")
    return output
