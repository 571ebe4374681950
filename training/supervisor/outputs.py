"""Bring the paths that a job names as its outputs into its results."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from training.supervisor import copying, interpreter
from training.supervisor.code_changes import CodeChanges
from training.supervisor.command import with_host_paths
from training.supervisor.images import fetching
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import CODE_VARIABLE, Launch, Mount
from training.supervisor.output_copy import OutputCopy
from training.supervisor.paths import is_within, overlap
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.view import SYSTEM

_NO_MOUNT_POINTS = (*SYSTEM, "/dev", "/etc", "/proc", "/run", "/tmp", "/var/tmp")
_IN_MOST_IMAGES = ("/home", "/media", "/mnt", "/opt", "/root", "/srv", "/var")


class Outputs:
    def __init__(self, launch: Launch, scratch: Scratch, events: Events) -> None:
        """`self.launch` has a mount for each output that the job would have no way to write.

        With an image, its `outputs` are instead those to fetch from the container.
        """
        self.launch = launch
        self._scratch, self._events = scratch, events
        self._on_host = launch.isolation == "none"
        self._fetches = bool(launch.image and launch.image.keeps_files)
        self._names: dict[str, str] = {}
        for output in launch.outputs:
            if (path := _absolute(output, launch, scratch)) not in self._names:
                self._names[path] = _unused(os.path.basename(path) or "root", self._names.values())
        # Those that are a folder of the results all along, and so outlast even a crash of the machine.
        self._in_place: set[str] = set()
        code = next((mount for mount in launch.mounts if mount.variable == CODE_VARIABLE), None)
        self._code_changes = CodeChanges(code.source) if code and launch.code else None
        self._all_were_written = bool(self._names)
        # Why files that the job wrote could not be stored.
        self.losses: list[str] = []
        for path in sorted(self._names):
            if not launch.image or _is_new_top_folder(path, launch):
                self._make_writable(path)
            elif not (self._fetches or self._on_host or JobFiles(self._mounts()).mount_of(path)):
                self._mount_in_image(path)
        if self._fetches:
            files = JobFiles(self._mounts())
            inside = [path for path in self._names if not files.mount_of(path)]
            self.launch = replace(self.launch, outputs=inside)

    def places(self) -> dict[str, str]:
        """Each output by the path that the job uses, with its name in the results."""
        paths = list(self._names)
        if self._on_host:
            paths = with_host_paths(replace(self.launch, args=paths)).args
        return dict(zip(paths, self._names.values(), strict=True))

    def seen(self, path: str) -> str:
        """A path of the spec's, as the job's processes find it."""
        path = _absolute(path, self.launch, self._scratch)
        return with_host_paths(replace(self.launch, args=[path])).args[0] if self._on_host else path

    def job_files(self) -> JobFiles:
        if self._on_host:
            return JobFiles([with_host_paths(self.launch).results, Mount("/", "/", True, "")])
        return JobFiles(self._mounts(), self.launch.hidden)

    def collect(self) -> None:
        """Call once the job's processes are gone."""
        if not (self._names or self._code_changes):
            return
        if self._on_host:
            seen, files = with_host_paths(self.launch), self.job_files()
        else:
            seen, files = self.launch, JobFiles([*self._mounts(), *self._fetched()], self.launch.hidden)
        paths = {name: path for path, name in self.places().items()}
        results = os.open(seen.results.source, os.O_RDONLY)
        try:
            for shown, name in self._names.items():
                copy = OutputCopy(files, results, seen.results.target, self._scratch.folder)
                if text := self._collect(copy, shown, paths.get(name, shown), name):
                    self._events.notice(f"output {shown}", text)
            if self._code_changes and not self._all_were_written:
                self._rescue(self._code_changes, results)
        finally:
            os.close(results)

    def _rescue(self, changes: CodeChanges, results: int) -> None:
        """Most scripts save beside themselves, and a forgotten or mistyped output must not cost a model."""
        if not (paths := changes.paths()):
            return
        name = _unused("code", os.listdir(results))
        copy = OutputCopy(
            JobFiles([Mount(changes.folder, "/code", True, "")]), results, "/results", self._scratch.folder
        )
        for path in paths:
            copy.run(f"/code/{path}", f"{name}/{path}")
        more = f" and {len(paths) - 1:,} more" if paths[1:] else ""
        text = f"What the job wrote among its code is in its results, under {name}/: {paths[0]}{more}."
        self._events.notice("code changes", " ".join([text, self._faults_of(copy, "its code")]).strip())

    def _faults_of(self, copy: OutputCopy, subject: str) -> str:
        if not copy.faults:
            return ""
        more = f", and {len(copy.faults) - 3} more" if len(copy.faults) > 3 else ""
        text = f"Of {subject} this was not copied: {', '.join(copy.faults[:3])}{more}."
        if copy.storage_failed:
            self.losses.append(text)
        return text

    def _fetched(self) -> Iterator[Mount]:
        for index, path in enumerate(self.launch.outputs if self._fetches else []):
            try:
                if copy := fetching.fetched(self._scratch.folder, index):
                    yield Mount(str(copy), path, False, "")
            except OSError as error:
                text = f"The output {path} could not be copied out of the container: {error}"
                self._events.notice(f"output {path}", text)
                self.losses.append(text)

    def _collect(self, copy: OutputCopy, shown: str, path: str, name: str) -> str:
        """What the owner should be told."""
        if shown in self._in_place:
            try:
                os.rmdir(name, dir_fd=copy.results)
            except OSError:
                return ""
            # With no real mounts, a shell command writes to the path itself.
            if not self._on_host or not copy.files.kind(path := shown):
                self._all_were_written = False
                return f"The job wrote nothing to its output {shown}."
        if not copy.files.kind(path):
            self._all_were_written = False
            if copy.files.link(path) is not None:
                return f"The output {shown} is a link to nothing in the job's mounts, so it was not copied."
            return f"The output {shown} did not exist when the job ended, so it was not copied."
        if copy.is_in_results(path):
            return ""
        if name in (taken := os.listdir(copy.results)):
            name = _unused(name, [*taken, *self._names.values()])
            self._events.notice(f"name {shown}", f"The output {shown} is {name}, as its own name was taken.")
        copy.run(path, name)
        return self._faults_of(copy, f"the output {shown}")

    def _mounts(self) -> list[Mount]:
        launch, scratch = self.launch, self._scratch
        own = [
            Mount(f"{scratch.given}/home", f"{scratch.given_in_job}/home", True, ""),
            Mount(launch.cache, scratch.cache_in_job, True, ""),
            *(Mount(scratch.temp, temp, True, "") for temp in ("/tmp", "/var/tmp") if not launch.image),
        ]
        return [launch.results, *launch.mounts, *own]

    def _make_writable(self, path: str) -> None:
        mounted = [mount.target for mount in self._mounts()]
        taken = [*mounted, *interpreter.folders(), *(each for each in _NO_MOUNT_POINTS if each != "/opt")]
        parts = path.split("/")
        for point in ("/".join(parts[:end]) for end in range(2, len(parts) + 1)):
            in_view = is_within(point, "/opt") and (point == "/opt" or os.path.lexists(point))
            if not in_view and not any(overlap(point, other) for other in taken):
                break
        else:
            return
        if self._on_host and os.path.lexists(point):
            return
        self._mount(point, path)

    def _mount_in_image(self, path: str) -> None:
        """Where the image is read-only, or gone at the job's end."""
        if can_be_mounted(path, self.launch):
            self._mount(path, path)
        else:
            text = f"The output {path} lies among the image's files, where it cannot be kept."
            self._events.notice(
                f"output {path}", f"{text} Write it to the results, or to a folder of its own."
            )

    def _mount(self, point: str, path: str) -> None:
        launch = self.launch
        if point == path:
            os.makedirs(launch.results.source, exist_ok=True)
            results = os.open(launch.results.source, os.O_RDONLY)
            with copying.subfolder(results, self._names[path]):
                source = f"{launch.results.source}/{self._names[path]}"
            os.close(results)
            self._in_place.add(path)
        else:
            # Only its top folder is made, since the output itself may be a file.
            os.mkdir(source := f"{self._scratch.folder}/output-{len(launch.mounts)}")
        self.launch = replace(launch, mounts=[*launch.mounts, Mount(source, point, True, "")])


def can_be_mounted(path: str, launch: Launch) -> bool:
    """As far as can be told from outside the image, whose own folder a mount would hide."""
    is_taken = path in (*_IN_MOST_IMAGES, *_NO_MOUNT_POINTS) or is_within(launch.workdir, path)
    return not is_taken and not os.path.splitext(path)[1]


def _is_new_top_folder(path: str, launch: Launch) -> bool:
    return os.path.dirname(path) == "/" and can_be_mounted(path, launch)


def _absolute(output: str, launch: Launch, scratch: Scratch) -> str:
    if is_within(output, "~"):
        output = f"{scratch.given_in_job}/home{output[1:]}"
    return "/" + os.path.normpath(os.path.join(launch.workdir or "/", output)).lstrip("/")


def _unused(name: str, names: Iterable[str]) -> str:
    taken = set(names)
    stem, ending = os.path.splitext(name)
    numbered = (f"{stem}-{number}{ending}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)
