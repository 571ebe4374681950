"""Upload files: offer them, then send what the server lacks, from where it stopped."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote

from runyard.client.batches import SLOW_ANSWER, Progress, Tally, batched
from runyard.client.connection import Connection, Json
from runyard.errors import RunyardError
from runyard.files import bundles, local
from runyard.files.checksums import BLOCK_BYTES


class Sending(Connection):
    def _send(self, route: str, files: Mapping[str, Path], progress: Progress | None) -> list[str]:
        """Returns the names of the files that had to travel."""
        sizes = {name: path.stat().st_size for name, path in files.items()}
        tally = Tally(sum(sizes.values()), progress)
        sent: set[str] = set()
        for names in batched(files, str, sizes.__getitem__):
            offers = [_offer(name, files[name]) for name in names]
            tally.persist(partial(self._send_batch, route, files, offers, tally, sent))
        return [name for name in files if name in sent]

    def _send_batch(
        self, route: str, files: Mapping[str, Path], offers: list[Json], tally: Tally, sent: set[str]
    ) -> None:
        plan = self._json("POST", f"{route}.plan", json={"files": offers}, timeout=SLOW_ANSWER)
        offsets: dict[str, int] = {needed["path"]: needed["offset"] for needed in plan["needed"]}
        sent.update(offsets)
        small = []
        for offer in offers:
            name: str = offer["path"]
            tally.set(name, offsets.get(name, int(offer["size"])))
            if name in offsets and offer["size"] > bundles.MAX_FILE_BYTES:
                self._send_large(route, files[name], offer, offsets[name], tally)
            elif name in offsets:
                small.append(offer)
        if small:
            self._request(
                "PUT",
                f"{route}.bundle",
                content=b"".join(_frame(files[offer["path"]], offer) for offer in small),
            )
            for offer in small:
                tally.set(offer["path"], offer["size"])

    def _send_large(self, route: str, source: Path, offer: Json, offset: int, tally: Tally) -> None:
        def blocks() -> Iterator[bytes]:
            with source.open("rb") as file:
                file.seek(offset)
                while left := offer["size"] - file.tell():
                    if not (block := file.read(min(left, BLOCK_BYTES))):
                        raise _changed(source)
                    yield block
                    tally.set(offer["path"], file.tell())

        self._request(
            "PUT",
            f"{route}/{quote(offer['path'])}",
            params={key: offer[key] for key in ("size", "checksum", "executable")} | {"offset": offset},
            headers={"Content-Length": str(offer["size"] - offset)},
            content=blocks(),
            timeout=SLOW_ANSWER,
        )


def _offer(name: str, path: Path) -> Json:
    status = path.stat()
    checksum = local.checksum_at(path, status.st_size)
    return {
        "path": name,
        "size": status.st_size,
        "checksum": checksum,
        "executable": local.is_executable(status),
    }


def _frame(source: Path, offer: Json) -> bytes:
    with source.open("rb") as file:
        content = file.read(bundles.MAX_FILE_BYTES + 1)
    if len(content) > bundles.MAX_FILE_BYTES:
        raise _changed(source)
    return bundles.frame(offer["path"], content, offer["executable"])


def _changed(source: Path) -> RunyardError:
    return RunyardError(f"{source} changed while it was being sent. Try again once nothing writes to it.")
