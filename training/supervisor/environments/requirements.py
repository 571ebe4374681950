"""The set-up step that gives a job its Python, building the team's cached layer if there is none yet."""

import os
import shlex
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from training.supervisor import copying, environment
from training.supervisor.command import with_host_paths
from training.supervisor.environments import key, own, pip_failure
from training.supervisor.environments.requirement_files import RequirementFiles
from training.supervisor.environments.store import Entry
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import CODE_VARIABLE, Mount, Requirements, SetupError
from training.supervisor.paths import is_within
from training.supervisor.set_up import SetUp

_PIP_OPTIONS = ("--no-input", "--no-cache-dir", "--disable-pip-version-check", "--no-warn-script-location")
_IMAGES_PYTHON = (
    "python=$(command -v python || command -v python3) || "
    '{ echo "ERROR: The image has no python or python3 on its PATH."; exit 1; }; exec "$python"'
)
# Read now, since an upgrade may replace the files while an earlier phase runs.
_BUILDER = {name: Path(__file__).with_name(name).read_bytes() for name in ("build.py", "layers.py")}


def provide(set_up: SetUp) -> None:
    assert set_up.launch.requirements
    with set_up.phase("requirements"):
        _Step(set_up, set_up.launch.requirements).run()


class _Step:
    def __init__(self, set_up: SetUp, requirements: Requirements) -> None:
        self._set_up, self._scratch, self._store = set_up, set_up.scratch, requirements.store
        launch = set_up.launch
        self._real_mounts = launch.isolation != "none"
        path = os.path.normpath(requirements.path)
        in_code = launch.code and is_within(path, launch.code.target)
        workdir = launch.code.target if launch.code and in_code else os.path.dirname(path)
        # As the script, the file's path is translated with the rest.
        seen = replace(launch, script=path, workdir=workdir)
        seen = seen if self._real_mounts else with_host_paths(seen)
        self._workdir = seen.workdir
        mounts = [seen.results, *seen.mounts]
        self._files = JobFiles(mounts, launch.hidden)
        code = next((mount for mount in mounts if mount.variable == CODE_VARIABLE), None)
        self._digests = key.Digests(self._files, code, lambda: set_up.pause(0))

        self._variables = {**environment.inherited(os.environ)[0], **launch.env, **launch.secrets.env}
        expanded = environment.job_environment(seen, self._scratch, self._variables)
        self._wanted = RequirementFiles(self._files, str(seen.script), self._workdir, expanded)
        self._in_code = [
            path
            for path in self._wanted.local
            if code and self._files.mount_of(self._files.resolve(path)) == code
            if self._files.kind(path) == "folder"
        ]

    def run(self) -> None:
        set_up, launch = self._set_up, self._set_up.launch
        contents = self._digests.of(self._wanted.local)
        base = [self._real_mounts, launch.image.id if launch.image else key.node_python()]
        name = key.key_of(self._wanted, contents, self._variables, base)
        os.mkdir(f"{self._scratch.given}/requirements")
        for number in count():
            entry = Entry(self._store, f"{name}-{number}", set_up.pause)
            target = f"{self._scratch.given_in_job}/requirements" if self._real_mounts else entry.venv
            cached = Mount(entry.venv, target, False, "")
            try:
                if self._obtain(entry, cached, contents):
                    for text in own.on_cached(self._scratch, cached):
                        set_up.events.notice(text, text)
                    break
            except BaseException:
                entry.release()
                raise
            entry.release()
        set_up.launch = replace(launch, mounts=[*launch.mounts, cached])

    def _obtain(self, entry: Entry, cached: Mount, contents: key.Contents) -> bool:
        """False if another job has the entry to itself."""
        notes = ["Waiting for another job, which is building the same environment."]

        def wait() -> None:
            if notes:
                self._set_up.say(notes.pop())
            self._set_up.pause()

        if not entry.is_ready():
            with entry.turn_to_build(wait):
                if entry.is_private():
                    return False
                if not entry.is_ready():
                    try:
                        self._build(entry, cached, contents)
                    except BaseException:
                        entry.clear()
                        raise
                    return True
        self._set_up.say(f"Using the cached environment {entry.label} for {self._wanted.path}.")
        entry.touch()
        self._restore_made(entry)
        return True

    def _build(self, entry: Entry, cached: Mount, before: key.Contents) -> None:
        set_up, began = self._set_up, time.monotonic()
        set_up.say(f"Building an environment for {self._wanted.path}.")
        entry.clear()
        os.mkdir(entry.venv)
        self._install(cached)
        self._mask_addresses(cached)
        after = self._digests.of(self._wanted.local)
        changed = [path for path in before if before[path] != after[path] and path not in self._in_code]
        changed += self._wanted.changed()
        if changed:
            entry.keep_private()
            set_up.say(f"{changed[0]} changed during the build, so only this job uses the environment.")
            return
        self._keep_made(entry, before, after)
        entry.publish()
        set_up.say(f"Built the environment {entry.label} in {time.monotonic() - began:.1f} s.")

    def _install(self, cached: Mount) -> None:
        launch, given, given_in_job = self._set_up.launch, self._scratch.given, self._scratch.given_in_job
        for name, source in _BUILDER.items():
            Path(given, name).write_bytes(source)
        # setuptools would keep a file in a workspace's build/ that merely looks newer than its source.
        with open(f"{given}/setuptools.cfg", "w") as settings:
            settings.write("[build]\nforce = 1\n")
        file = self._wanted.for_pip(f"{given}/requirement-files", f"{given_in_job}/requirement-files")
        arguments = [f"{given_in_job}/build.py", cached.target, *_PIP_OPTIONS, "-r", file]
        python = _IMAGES_PYTHON if launch.image else f"exec {shlex.quote(sys.executable)}"
        build = replace(
            launch,
            command=f"{python} -E {shlex.join(arguments)}",
            env={"DIST_EXTRA_CONFIG": f"{given_in_job}/setuptools.cfg", **launch.env},
            # Still mounted, but off the import path, where pip would take it for installed.
            code=None,
            script=None,
            module=None,
            args=[],
            processes=1,
            workdir=self._workdir,
            mounts=[*launch.mounts, replace(cached, writable=True)],
            outputs=[],
            ports=[],
        )
        finished = self._set_up.run_inside(build)
        if finished.code:
            raise SetupError(pip_failure.cause(finished.output, finished.code))

    def _mask_addresses(self, cached: Mount) -> None:
        """pip and git note where each package came from, and an address may have a token in it."""
        files = JobFiles([cached])
        for path in _files_in(files, cached.target):
            folder, name = os.path.split(path)
            if name == "direct_url.json" or (
                "/.git/" in path and "/objects/" not in path and name != "index"
            ):
                text = files.read(path, 1 << 24).decode(errors="replace")
                if (masked := self._set_up.events.mask(text)) != text:
                    with files.opened(folder) as parent, copying.replacing(parent, name) as draft:
                        descriptor = os.open(
                            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent
                        )
                        with open(descriptor, "w", encoding="utf-8") as file:
                            file.write(masked)

    def _keep_made(self, entry: Entry, before: key.Contents, after: key.Contents) -> None:
        """A build leaves compiled modules and metadata in the code, which the next job's copy lacks."""
        for index, project in enumerate(self._in_code):
            made = [name for name, digest in after[project].items() if before[project].get(name) != digest]
            os.makedirs(kept := f"{entry.made}/{index}")
            _copy(self._files, project, made, JobFiles([Mount(kept, kept, True, "")]), kept)

    def _restore_made(self, entry: Entry) -> None:
        for index, project in enumerate(self._in_code):
            kept = f"{entry.made}/{index}"
            files = JobFiles([Mount(kept, kept, False, "")])
            made = [os.path.relpath(path, kept) for path in _files_in(files, kept)]
            _copy(files, kept, made, self._files, self._files.resolve(project))


def _files_in(files: JobFiles, top: str) -> Iterator[str]:
    folders = [top]
    while folders:
        folder = folders.pop()
        with suppress(PermissionError):
            for name, found in files.entries(folder):
                if stat.S_ISDIR(found.st_mode):
                    folders.append(f"{folder}/{name}")
                elif stat.S_ISREG(found.st_mode):
                    yield f"{folder}/{name}"


def _copy(files: JobFiles, source: str, names: list[str], others: JobFiles, destination: str) -> None:
    with others.opened(destination) as top:
        for name in names:
            with (
                files.opened(files.resolve(f"{source}/{name}")) as file,
                copying.subfolder(top, os.path.dirname(name)) as folder,
            ):
                copying.copy_file(file, folder, os.path.basename(name))
