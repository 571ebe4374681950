"""A workspace as WebDAV sees it: files and folders, and no links.

A link looks like its target. So a linked folder can only be read, or `rm -r` on a mount would empty
the folder that it points to.
"""

import os
import time
from contextlib import suppress
from pathlib import PurePosixPath

from jobs.accounts.models import User
from jobs.storage.actions import workspaces
from jobs.storage.models import Workspace
from jobs.storage.receiving import receive_plain
from jobs.storage.space import require_room
from jobs.storage.volumes import Entry, Readable, Volume, check_path
from webapp.dav.errors import Refusal

_SECOND = 10**9


class Tree:
    def __init__(self, user: User, workspace: Workspace) -> None:
        self.user, self.workspace, self.volume = user, workspace, workspace.volume

    def find(self, path: str) -> Entry | None:
        with suppress(OSError):
            if (entry := self.volume.entry(path)).kind != "other":
                return entry
        return None

    def get(self, path: str) -> Entry:
        if (entry := self.find(path)) is None:
            raise FileNotFoundError(path)
        return entry

    def children(self, path: str) -> list[Entry]:
        """Inside a linked folder no others are listed, since links can form a loop."""
        is_linked = self._is_linked(path)
        return [
            entry
            for entry in self.volume.entries(path)
            if entry.kind == "file" or (entry.kind == "folder" and not (is_linked and entry.is_link))
        ]

    def put(self, path: str, body: Readable, size: int) -> None:
        volume, old = self._volume_to_change(path), self.find(path)
        require_room(volume.root, size)
        source = _Peeked(body)
        # WebDAV has no file modes, and editors save a script by making a new file.
        receive_plain(volume, path, source, old.executable if old else source.opening == b"#!")

    def set_time(self, path: str, seconds: int) -> None:
        with self._volume_to_change(path).open(path) as file:
            # The fraction keeps apart the ETags of two writes within a second.
            moment = seconds * _SECOND + time.time_ns() % _SECOND
            os.utime(file.fileno(), ns=(moment, moment))

    def make_folder(self, path: str) -> None:
        self._volume_to_change(path).make_folder(path)

    def delete(self, path: str) -> None:
        self._volume_to_change(path)
        workspaces.delete_path(self.user, self.workspace, path)

    def move(self, source: Entry, path: str) -> None:
        volume = self._volume_to_change(source.path)
        self._make_way(source, path)
        volume.move(source.path, path)

    def copy(self, source: Entry, path: str, with_contents: bool) -> None:
        volume = self._volume_to_change(path)
        entries = self._below(source) if with_contents else [source]
        targets = {entry: path + entry.path.removeprefix(source.path) for entry in entries}
        for target in targets.values():
            check_path(target)
        require_room(volume.root, sum(entry.size for entry in entries))
        self._make_way(source, path)
        for entry, target in targets.items():
            if entry.kind == "folder":
                volume.make_folder(target)
                continue
            with suppress(FileNotFoundError), volume.open(entry.path) as file:  # a job may delete as we read
                volume.write(target, file, entry.executable)

    def _below(self, top: Entry) -> list[Entry]:
        entries = [top]
        for entry in entries:
            if entry.kind == "folder":
                entries.extend(self.children(entry.path))
        return entries

    def _make_way(self, source: Entry, path: str) -> None:
        self._volume_to_change(path)
        for origin in (source.path, self.volume.real_path(source.path)):
            if PurePosixPath(path).is_relative_to(origin) or PurePosixPath(origin).is_relative_to(path):
                raise Refusal(403, f'"{source.path}" and "{path}" are the same, or one is inside the other.')
        # A file replaces a file in one step.
        if (old := self.find(path)) and "folder" in (old.kind, source.kind):
            self.delete(path)

    def _volume_to_change(self, path: str) -> Volume:
        volume = workspaces.writable_volume(self.user, self.workspace)
        if not path:
            raise Refusal(403, "The workspace itself cannot be changed over WebDAV.")
        folder = path.rpartition("/")[0]
        if (parent := self.find(folder)) is None or parent.kind != "folder":
            raise Refusal(409, f'There is no folder "{folder}". Make it first.')
        if self._is_linked(folder):
            raise Refusal(403, f'"{folder}" is a link. Change "{volume.real_path(folder)}" instead.')
        return volume

    def _is_linked(self, path: str) -> bool:
        return self.volume.real_path(path) != path


class _Peeked:
    def __init__(self, source: Readable) -> None:
        self._source = source
        self.opening = self._unread = source.read(2)

    def read(self, size: int = -1, /) -> bytes:
        if not self._unread:
            return self._source.read(size)
        opening, self._unread = self._unread, b""
        return opening
