"""Download files: only those that differ, each checked, and a large one from where it stopped."""

import logging
import os
from functools import partial
from pathlib import Path
from urllib.parse import quote

from runyard.client.batches import SLOW_ANSWER, Progress, Tally, batched
from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError
from runyard.files import bundles, local
from runyard.files.checksums import PATTERN, Checksum

logger = logging.getLogger("runyard")
MAX_TRIES = 3


class Fetching(Connection):
    def _listing(self, route: str, path: str, recursive: bool) -> list[Json]:
        query = {"path": path, "recursive": recursive}
        return self._json("GET", f"{route}/", params=query, timeout=SLOW_ANSWER)["results"]

    def _preview(self, route: str, path: str, rows: int | None) -> Json:
        return self._json("GET", f"{route}.preview", params=given(path=path, rows=rows))

    def _fetch(self, route: str, path: str, folder: Path, progress: Progress | None) -> list[Path]:
        """Copy all that is at or under `path` to the same place under `folder`, and return those files."""
        entries: list[Json] = []
        for entry in self._listing(route, path, recursive=True):
            if entry["kind"] == "file":
                entries.append(entry | {"target": local.inside(folder, entry["path"])})
            else:
                logger.warning("Skipped %r: a link or special file.", entry["path"])
        tally = Tally(sum(entry["size"] for entry in entries), progress)
        large = [entry for entry in entries if entry["size"] > bundles.MAX_FILE_BYTES]
        small = [entry for entry in entries if entry["size"] <= bundles.MAX_FILE_BYTES]
        for batch in batched(small, lambda entry: entry["path"], lambda entry: entry["size"]):
            for tries_left in reversed(range(MAX_TRIES)):
                try:
                    tally.persist(partial(self._fetch_bundle, route, batch, large, tally))
                    break
                except bundles.BrokenBundle:
                    if not tries_left:
                        raise
        _find_drafts(large)
        for entry in large:
            tally.persist(partial(self._fetch_large, route, entry, tally))
        return [entry["target"] for entry in entries if "gone" not in entry]

    def _fetch_bundle(self, route: str, batch: list[Json], large: list[Json], tally: Tally) -> None:
        wanted = [given(path=entry["path"], checksum=_held(entry)) for entry in batch]
        with self._open("POST", f"{route}.bundle", json={"files": wanted}) as response:
            for entry, (header, content) in zip(batch, bundles.read(response.iter_bytes()), strict=True):
                omitted = header.get("omitted")
                if omitted == "large":
                    large.append(entry)
                    continue
                if omitted == "unreadable":
                    raise RunyardError(f'"{entry["path"]}" is unreadable on the server.')
                if omitted == "absent":
                    logger.warning("Skipped %r: it was deleted meanwhile.", entry["path"])
                    entry["gone"] = True
                elif not omitted:
                    _save(content, entry)
                tally.set(entry["path"], entry["size"])

    def _fetch_large(self, route: str, entry: Json, tally: Tally) -> None:
        entry["target"].parent.mkdir(parents=True, exist_ok=True)
        if not any(self._try_large(route, entry, tally) for _ in range(MAX_TRIES)):
            raise RunyardError(
                f'"{entry["path"]}" does not match its checksum. It is damaged, or is being rewritten.'
            )
        tally.set(entry["path"], entry["size"])

    def _try_large(self, route: str, entry: Json, tally: Tally) -> bool:
        """The draft's name holds the checksum of the whole, so only a start of the same bytes is taken up."""
        headers = {"If-None-Match": f'"{held}"'} if (held := _held(entry)) else {}
        draft = entry["draft"] if "draft" in entry and entry["draft"].exists() else None
        # From the last byte that we have, since asking for nothing is an error.
        offset = max(draft.stat().st_size - 1, 0) if draft else 0
        if draft:
            headers |= {"Range": f"bytes={offset}-", "If-Range": f'"xxh128:{draft.suffixes[-2][1:]}"'}
        options = {"params": {"checksum": True}, "headers": headers, "timeout": SLOW_ANSWER}
        with self._open("GET", f"{route}/{quote(entry['path'])}", **options) as response:
            if draft and response.status_code != 206:
                draft.unlink()
                offset = 0
            if response.status_code == 304:
                return True
            expected = response.headers.get("ETag", "").removeprefix("W/").strip('"')
            if not PATTERN.fullmatch(expected):
                raise RunyardError(f'The server gave no checksum for "{entry["path"]}".')
            draft = entry["draft"] = _draft(entry, expected.partition(":")[2])
            with open(os.open(draft, os.O_RDWR | os.O_CREAT, _mode(entry)), "r+b") as file:
                checksum = Checksum().add_file(file, offset)
                for block in response.iter_bytes():
                    file.write(block)
                    checksum.add(block)
                    tally.set(entry["path"], file.tell())
        if str(checksum) != expected:
            draft.unlink()
            return False
        draft.replace(entry["target"])
        return True


def _held(entry: Json) -> str | None:
    """The checksum of the copy here, if it could be the same."""
    target = entry["target"]
    if target.is_file() and target.stat().st_size == entry["size"]:
        return local.checksum_at(target, entry["size"])
    return None


def _save(content: bytes, entry: Json) -> None:
    entry["target"].parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(entry, f"new{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, _mode(entry)), "wb") as file:
            file.write(content)
        draft.replace(entry["target"])
    finally:
        draft.unlink(missing_ok=True)


def _stem(entry: Json) -> Path:
    # Not the name itself, which may be as long as a name can be.
    name = str(Checksum("crc32").add(os.fsencode(entry["target"].name))).partition(":")[2]
    return entry["target"].with_name(f".runyard-{name}")


def _draft(entry: Json, mark: str) -> Path:
    return Path(f"{_stem(entry)}.{mark}.part")


def _find_drafts(entries: list[Json]) -> None:
    """Note what earlier runs left. Each folder is read once, however many files it is to get."""
    drafts = {
        draft.with_name(draft.name.rsplit(".", 2)[0]): draft
        for folder in {entry["target"].parent for entry in entries}
        for draft in folder.glob(f".runyard-*.{'?' * 32}.part")
    }
    for entry in entries:
        if draft := drafts.get(_stem(entry)):
            entry["draft"] = draft


def _mode(entry: Json) -> int:
    return 0o777 if entry["executable"] else 0o666
