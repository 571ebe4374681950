"""A commit with its submodules, and notices of what is left out."""

import os
import re

from training.supervisor import mirrors
from training.supervisor.git import Git, GitError
from training.supervisor.removal import remove_tree
from training.supervisor.set_up import SetUp

_MAX_DEPTH = 8
_REMOTE_URL = re.compile(r"(?:https?|git)://\w[^@?#\s]*|(?:ssh://)?\w[\w.-]*@\w[^\s]*|ssh://\w[^@\s]*")


class Checkout:
    def __init__(self, set_up: SetUp, git: Git, mirrors_folder: str, top: str) -> None:
        self._set_up, self._git, self._mirrors, self._top = set_up, git, mirrors_folder, top

    def fill(self, url: str, wanted: str, path: str = "", depth: int = 0) -> str:
        """Gives the commit's full name. `path` is empty, or a submodule's with a final slash."""
        folder = f"{self._top}/{path}".rstrip("/")
        self._set_up.say(f"Checking out {url} at {wanted}{f' in {path}' if path else ''}")
        commit = mirrors.check_out(self._set_up, self._git, self._mirrors, url, wanted, folder)
        entries = [entry.split("\t", 1) for entry in self._git.records(folder, "ls-files", "-z", "--stage")]
        if any(os.path.basename(name) == ".gitattributes" for _, name in entries):
            self._report_large_files(folder, path)
        if links := {name: facts.split()[1] for facts, name in entries if facts.startswith("160000")}:
            urls = self._submodule_urls(folder) if any(name == ".gitmodules" for _, name in entries) else {}
            for name, linked in links.items():
                self._add_submodule(absolute_url(url, urls.get(name, "")), linked, path + name, depth + 1)
        return commit

    def _add_submodule(self, url: str, commit: str, path: str, depth: int) -> None:
        """Not by `git submodule`, which would go past the mirrors and the choice of credentials.

        One that cannot be had is no failure: many hold only documents or tests.
        """
        folder = f"{self._top}/{path}"
        if not _REMOTE_URL.fullmatch(url):
            cause = ".gitmodules gives no https, ssh or git URL for it, or one with credentials."
        elif depth > _MAX_DEPTH:
            cause = f"It lies more than {_MAX_DEPTH} submodules deep."
        elif os.path.realpath(folder) != folder or not os.path.isdir(folder) or os.listdir(folder):
            cause = "Something else has its place."
        else:
            try:
                self.fill(url, commit, f"{path}/", depth)
                return
            except GitError as error:
                cause = str(error)
                remove_tree(folder)
                os.mkdir(folder)
        self._notice(f"The submodule {path} was not fetched, and its folder is empty. {cause}")

    def _submodule_urls(self, folder: str) -> dict[str, str]:
        """By path."""
        records = self._git.records(folder, "config", "-z", "--blob=HEAD:.gitmodules", "--list")
        values = dict(record.partition("\n")[::2] for record in records)
        return {
            path.rstrip("/"): values.get(f"{key.removesuffix('.path')}.url", "")
            for key, path in values.items()
            if key.endswith(".path")
        }

    def _report_large_files(self, folder: str, path: str) -> None:
        if names := self._git.records(folder, "ls-files", "-z", ":(attr:filter=lfs)"):
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            self._notice(
                f"Git LFS files are not fetched, so the job has only a pointer for {path}{names[0]}{more}. "
                "Mount such files as a dataset or a model."
            )

    def _notice(self, text: str) -> None:
        self._set_up.say(text)
        self._set_up.events.notice(text, text)


def absolute_url(parent: str, url: str) -> str:
    """A submodule's URL may be relative to that of the repository that holds it."""
    if not url.startswith(("./", "../")):
        return url
    if not (parts := re.fullmatch(r"(\w+://[^/]+/|[^/]+@[^/]+:)(.*)", parent)):
        return ""
    path = os.path.normpath(f"{parts[2]}/{url}" if parts[2] else url)
    return "" if path.startswith("..") else parts[1] + path
