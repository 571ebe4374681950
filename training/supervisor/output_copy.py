"""Copy one of a job's outputs into its results, following only links that the job could follow."""

import errno
import os
import re
import stat
from contextlib import suppress

from training.supervisor import copying
from training.supervisor.job_files import JobFiles
from training.supervisor.paths import is_within

_STORAGE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)
_CHECKPOINT = re.compile(r"checkpoint-[0-9]+")


class OutputCopy:
    """A file that cannot be copied does not stop the others."""

    def __init__(self, files: JobFiles, results: int, results_path: str, scratch: str) -> None:
        self.files, self.results, self._results_path = files, results, results_path
        self.faults: list[str] = []
        self.storage_failed = False
        self._scratch, self._top = scratch, ""

    def is_in_results(self, path: str) -> bool:
        return is_within(self.files.resolve(path), self._results_path)

    def run(self, path: str, name: str) -> None:
        self._top = self.files.resolve(path)
        try:
            with copying.subfolder(self.results, os.path.dirname(name)) as folder:
                self._entry(self._top, folder, os.path.basename(name))
        except OSError as error:
            self._note_fault(self._top, error)

    def _note_fault(self, path: str, error: OSError) -> None:
        self.storage_failed |= error.errno in _STORAGE_FAULTS
        self.faults.append(f"{os.path.relpath(path, os.path.dirname(self._top))} ({error.strerror})")

    def _entry(self, path: str, folder: int, name: str) -> None:
        try:
            if (link := self.files.link(path)) is not None:
                self._link(path, link, folder, name)
                return
            with self.files.opened(path) as descriptor:
                if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                    if not copying.take_file(descriptor, self._scratch, folder, name):
                        copying.copy_file(descriptor, folder, name)
                    return
            self._folder(path, folder, name)
        except OSError as error:
            self._note_fault(path, error)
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
