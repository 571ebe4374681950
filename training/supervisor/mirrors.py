"""A team's copies of the commits that its jobs have used. No job sees them."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from training.supervisor.git import FULL_COMMIT, Git, GitError, Runner
from training.supervisor.removal import remove_tree
from training.supervisor.set_up import SetUp


def check_out(set_up: SetUp, git: Git, mirrors: str, url: str, wanted: str, folder: str) -> str:
    """Fill an empty folder with a commit, which may be abbreviated, and give its full name."""
    path = path_of(mirrors, url)
    mirror = _Mirror(set_up, git, path, url)
    with locked(set_up, path):
        was_there = path.exists()
        try:
            return mirror.check_out(wanted, folder)
        except GitError:
            if not was_there or mirror.is_sound():
                raise
        set_up.say("The team's copy of the repository is damaged, and is fetched again.")
        remove_tree(path)
        remove_tree(folder)
        return mirror.check_out(wanted, folder)


def path_of(mirrors: str | Path, url: str) -> Path:
    return Path(mirrors, hashlib.sha256(url.encode()).hexdigest()[:32])


def kept_commit(mirror: Path, wanted: str) -> str | None:
    """The full name of a commit that may be abbreviated, if the mirror has all of it."""
    found = [ref.name for ref in mirror.glob(f"refs/kept/{wanted}*") if FULL_COMMIT.fullmatch(ref.name)]
    return found[0] if len(found) == 1 else None


def lock_of(mirror: Path) -> Path:
    """Held while the mirror is in use. Its time is that of the last use."""
    return mirror.with_suffix(".lock")


def runner(set_up: SetUp, shown: bool) -> Runner:
    return lambda command, env: ((done := set_up.run(command, env, shown=shown)).code, done.output)


class _Mirror:
    """A commit has a ref under refs/kept/ once all of it is here."""

    def __init__(self, set_up: SetUp, git: Git, path: Path, url: str) -> None:
        self._set_up, self._git, self._path, self._url = set_up, git, path, url

    def check_out(self, wanted: str, folder: str) -> str:
        commit = kept_commit(self._path, wanted) or self._keep(wanted)
        self._copy(commit, folder)
        return commit

    def is_sound(self) -> bool:
        try:
            self._git.local(str(self._path), "fsck", "--connectivity-only", "--no-dangling")
        except GitError:
            return False
        return True

    def _keep(self, wanted: str) -> str:
        # A git that was killed leaves these, and none is running now.
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
            for leftover in self._path.glob(pattern):
                leftover.unlink()
        self._init(str(self._path), wanted, "--bare")
        fetched = False
        if FULL_COMMIT.fullmatch(wanted):
            # Old and plain-file hosts send only whole branches. Any other fault comes up again below.
            with suppress(GitError):
                self._fetch(["--depth=1"], [wanted])
                fetched = True
        if not fetched:
            deepen = ["--unshallow"] if (self._path / "shallow").exists() else []
            self._fetch([*deepen, "--prune"], ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])
        try:
            commit = self._git.local(str(self._path), "rev-parse", "--verify", f"{wanted}^{{commit}}").strip()
        except GitError as error:
            if "ambiguous" in str(error):
                raise GitError(f"{self._url} has several commits {wanted}. Give more digits.") from None
            raise GitError(f'{self._url} has no branch, tag or commit "{wanted}".') from None
        self._git.local(str(self._path), "update-ref", f"refs/kept/{commit}", commit)
        return commit

    def _copy(self, commit: str, folder: str) -> None:
        """Shares no file with the mirror, since the job may write to all that it has."""
        self._init(folder, commit)
        self._git.local(
            folder, "fetch", "-q", "--depth=1", "--no-tags", str(self._path), f"refs/kept/{commit}"
        )
        self._git.local(folder, "checkout", "-q", "--detach", commit)
        self._git.local(folder, "config", "remote.origin.url", self._url)
        os.unlink(f"{folder}/.git/FETCH_HEAD")  # it names the mirror

    def _init(self, folder: str, commit: str, *options: str) -> None:
        os.makedirs(folder, exist_ok=True)
        hashing = ["--object-format=sha256"] if len(commit) == 64 else []
        self._git.local(folder, "init", "-q", "--template=", *hashing, *options)

    def _fetch(self, options: list[str], refs: list[str]) -> None:
        command = ["--git-dir", str(self._path), "fetch", "--progress", "--no-tags", *options]
        self._git.remote(self._url, command, refs, run=runner(self._set_up, shown=True))


@contextmanager
def locked(set_up: SetUp, mirror: Path) -> Iterator[None]:
    mirror.parent.mkdir(parents=True, exist_ok=True)
    with open(lock_of(mirror), "a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                set_up.pause()
        os.utime(lock.fileno())
        yield
