"""An account that is not root and can run Runyard. It exists only in a private mount namespace."""

import grp
import itertools
import os
import pwd
import shlex
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import needs
from tests.support.waiting import wait_for

REPOSITORY = Path(__file__).parents[2]


class Account:
    name = "researcher"

    def __init__(self, folder, needed=(), kept=()):
        """Everyone must be able to enter `folder`. The account reaches `needed`; root still finds `kept`."""
        self._folder = Path(folder)
        taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
        self.uid = next(number for number in itertools.count(4200) if number not in taken)
        self.home = self.new_folder()
        python = Path(sys.executable).resolve().parent
        steps = [
            "umask 022",
            *self._uncover([sys.prefix, sys.base_prefix, python, REPOSITORY, *needed], kept),
        ]
        for name, line in [
            ("passwd", f"{self.name}:*:{self.uid}:{self.uid}::{self.home}:/bin/bash"),
            ("group", f"{self.name}:*:{self.uid}:"),
        ]:
            copy = self._folder / name
            copy.write_text(f"{Path('/etc', name).read_text().rstrip()}\n{line}\n")
            copy.chmod(0o644)
            steps.append(_line("mount", "--bind", copy, f"/etc/{name}"))
        script = "\n".join([*steps, "echo ready", "exec cat"])
        command = [needs.program("unshare"), "--mount", "--propagation=slave", "sh", "-ec", script]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as maker:
            assert maker.stdout.readline(), f"no mount namespace from:\n{script}"
            self._members = Members(maker.pid, "mnt")
        self.enter = [needs.program("nsenter"), f"--mount={self._members.path}"]

    def close(self):
        self._members.close()

    def new_folder(self):
        folder = Path(tempfile.mkdtemp(prefix="", dir=self._folder))
        self.give(folder)
        return folder

    def give(self, path):
        os.chown(path, self.uid, self.uid)

    def wrap(self, program):
        """An executable that becomes `program`, with the same process id, as this account."""
        become = [needs.program("setpriv"), f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        variables = [f"HOME={self.home}", f"USER={self.name}", f"LOGNAME={self.name}"]
        if not _is_open(tempfile.gettempdir(), stat.S_IWOTH):
            variables.append("TMPDIR=/tmp")
        path = Path(tempfile.mkdtemp(prefix="", dir=self._folder), Path(program).name)
        # Entering a mount namespace resets the working folder.
        path.write_text(
            f'#!/bin/sh\nexec {_line(*self.enter)} env --chdir="$PWD" '
            f'{_line(*variables, *become, program)} "$@"\n'
        )
        path.chmod(0o755)
        return path

    def _uncover(self, needed, kept):
        """Commands that put an open tmpfs, holding only these paths, over each closed folder above them."""
        paths = set()
        for path in _spellings(needed):
            paths.update([path] if _is_open(path) else filter(Path.exists, path.iterdir()))
        closed = {next((up for up in path.parents[::-1] if not _is_open(up)), None) for path in paths}
        stage = self._folder / "stage"
        stage.mkdir()
        for cover in closed - {None}:
            yield _line("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", stage)
            for path in sorted(path for path in paths | _spellings(kept) if cover in path.parents):
                place = stage / path.relative_to(cover)
                yield _line("mkdir", "-p", place if path.is_dir() else place.parent)
                yield f"{_line('test', '-e', place)} || {_line('touch', place)}"
                yield _line("mount", "--rbind", path, place)
            yield _line("mount", "--no-mtab", "--move", stage, cover)


class Members:
    """The processes in a namespace that a test made, and their children. Daemons leave the process tree."""

    def __init__(self, pid, kind):
        # While it is open the namespace lasts, and no other one can get its number.
        self._kind, self._handle = kind, os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._handle}"
        assert not self._holds(os.getpid()), "this is the tests' own namespace"

    def close(self):
        """Kills them all."""
        wait_for(lambda: not self._kill())
        os.close(self._handle)

    def _kill(self):
        found = []
        for pid in filter(self._holds, psutil.pids()):
            with suppress(psutil.NoSuchProcess):
                member = psutil.Process(pid)
                found += [member, *member.children(recursive=True)]
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return found

    def _holds(self, pid):
        with suppress(OSError):
            return os.path.samefile(f"/proc/{pid}/ns/{self._kind}", self.path)


def _spellings(paths):
    return {spelling for path in paths for spelling in (Path(path).absolute(), Path(path).resolve())}


def _is_open(path, how=stat.S_IXOTH):
    return os.stat(path).st_mode & how


def _line(*words):
    return shlex.join(map(str, words))
