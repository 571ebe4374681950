"""Bring the paths that a job names as its outputs into its results."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from training.supervisor import copying, interpreter
from training.supervisor.command import with_host_paths
from training.supervisor.images import fetching
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Launch, Mount
from training.supervisor.paths import is_within, overlap
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.view import SYSTEM

_NO_MOUNT_POINTS = (*SYSTEM, "/dev", "/etc", "/proc", "/run", "/tmp", "/var/tmp")
_CHECKPOINT = re.compile(r"checkpoint-[0-9]+")


class Outputs:
    def __init__(self, launch: Launch, scratch: Scratch, events: Events) -> None:
        """`self.launch` has a mount for each output that the job would have no way to write.

        With an image, its `outputs` are instead those to fetch from the container.
        """
        self.launch = launch
        self._scratch, self._events = scratch, events
        self._on_host = launch.isolation == "none" and not launch.image
        self._names: dict[str, str] = {}
        for output in launch.outputs:
            if (path := _absolute(output, launch, scratch)) not in self._names:
                self._names[path] = _unused(os.path.basename(path) or "root", self._names.values())
        # Those that are a folder of the results all along, and so outlast even a crash of the machine.
        self._in_place: set[str] = set()
        if launch.image:
            files = JobFiles(self._mounts())
            self.launch = replace(launch, outputs=[path for path in self._names if not files.mount_of(path)])
        else:
            for path in sorted(self._names):
                self._make_writable(path)

    def places(self) -> dict[str, str]:
        """Each output by the path that the job uses, with its name in the results."""
        paths = list(self._names)
        if self._on_host:
            paths = with_host_paths(replace(self.launch, args=paths)).args
        return dict(zip(paths, self._names.values(), strict=True))

    def collect(self) -> None:
        """Call once the job's processes are gone."""
        if not self._names:
            return
        if self._on_host:
            seen = with_host_paths(self.launch)
            files = JobFiles([seen.results, Mount("/", "/", True, "")])
        else:
            seen, files = self.launch, JobFiles([*self._mounts(), *self._fetched()], self.launch.hidden)
        paths = {name: path for path, name in self.places().items()}
        results = os.open(seen.results.source, os.O_RDONLY)
        try:
            for shown, name in self._names.items():
                copy = _Copy(files, results, seen.results.target)
                if text := self._collect(copy, shown, paths.get(name, shown), name):
                    self._events.notice(f"output {shown}", text)
        finally:
            os.close(results)

    def _fetched(self) -> Iterator[Mount]:
        for index, path in enumerate(self.launch.outputs if self.launch.image else []):
            try:
                if copy := fetching.fetched(self._scratch.folder, index):
                    yield Mount(str(copy), path, False, "")
            except OSError as error:
                self._events.notice(f"output {path}", f"The output {path} could not be copied: {error}")

    def _collect(self, copy: "_Copy", shown: str, path: str, name: str) -> str:
        """What the owner should be told."""
        if shown in self._in_place:
            try:
                os.rmdir(name, dir_fd=copy.results)
            except OSError:
                return ""
            # With no real mounts, a shell command writes to the path itself.
            if not self._on_host or not copy.files.kind(path := shown):
                return f"The job wrote nothing to its output {shown}."
        if not copy.files.kind(path):
            if copy.files.link(path) is not None:
                return f"The output {shown} is a link to nothing in the job's mounts, so it was not copied."
            return f"The output {shown} did not exist when the job ended, so it was not copied."
        copy.run(path, name)
        if not copy.faults:
            return ""
        more = f", and {len(copy.faults) - 3} more" if len(copy.faults) > 3 else ""
        return f"Of the output {shown} this was not copied: {', '.join(copy.faults[:3])}{more}."

    def _mounts(self) -> list[Mount]:
        launch, scratch = self.launch, self._scratch
        own = [
            Mount(f"{scratch.given}/home", f"{scratch.given_in_job}/home", True, ""),
            Mount(launch.cache, scratch.cache_in_job, True, ""),
            *([] if launch.image else [Mount(scratch.temp, "/tmp", True, "")]),
        ]
        return [launch.results, *launch.mounts, *own]

    def _make_writable(self, path: str) -> None:
        launch = self.launch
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


class _Copy:
    """One output. A file that cannot be copied does not stop the others."""

    def __init__(self, files: JobFiles, results: int, results_path: str) -> None:
        self.files, self.results, self._results_path = files, results, results_path
        self.faults: list[str] = []
        self._top = ""

    def run(self, path: str, name: str) -> None:
        self._top = self.files.resolve(path)
        if not is_within(self._top, self._results_path):
            self._entry(self._top, self.results, name)

    def _entry(self, path: str, folder: int, name: str) -> None:
        try:
            if (link := self.files.link(path)) is not None:
                self._link(path, link, folder, name)
                return
            with self.files.opened(path) as descriptor:
                if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                    copying.copy_file(descriptor, folder, name)
                    return
            self._folder(path, folder, name)
        except OSError as error:
            self.faults.append(f"{os.path.relpath(path, os.path.dirname(self._top))} ({error.strerror})")
        except RecursionError:
            self.faults.append("folders that are nested too deep")

    def _folder(self, path: str, parent: int, name: str) -> None:
        if path == self._results_path:
            return
        faults = len(self.faults)
        with copying.subfolder(parent, name) as folder:
            for inner, _ in self.files.entries(path):
                self._entry(os.path.join(path, inner), folder, inner)
        if len(self.faults) > faults and _CHECKPOINT.fullmatch(name):
            with suppress(OSError):  # it must not pass for a whole checkpoint
                os.rename(name, f"{name}.partial", src_dir_fd=parent, dst_dir_fd=parent)

    def _link(self, path: str, link: str, folder: int, name: str) -> None:
        destination = self.files.resolve(path)
        if is_within(destination, self._top):
            with copying.replacing(folder, name) as draft:
                os.symlink(os.path.relpath(destination, os.path.dirname(path)), draft, dir_fd=folder)
        elif self.files.kind(destination) == "file":
            self._entry(destination, folder, name)
        else:
            raise OSError(errno.ELOOP, f"a link to {link}")


def _absolute(output: str, launch: Launch, scratch: Scratch) -> str:
    if is_within(output, "~"):
        output = f"{scratch.given_in_job}/home{output[1:]}"
    return "/" + os.path.normpath(os.path.join(launch.workdir or "/", output)).lstrip("/")


def _unused(name: str, names: Iterable[str]) -> str:
    taken = set(names)
    stem, ending = os.path.splitext(name)
    numbered = (f"{stem}-{number}{ending}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)
