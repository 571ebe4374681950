"""A dataset's version from a URL. Files gather in the scratch folder, where a later run finds them."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from jobs.secrets import connections
from jobs.storage import listings
from jobs.storage.models import UploadKind
from jobs.storage.space import require_room
from jobs.storage.volumes import Volume, check_path, quoted
from jobs.transfers import versions
from jobs.transfers.archives.extraction import extract
from jobs.transfers.archives.formats import is_archive
from jobs.transfers.errors import Interrupted
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress
from jobs.transfers.remote import urls
from jobs.transfers.remote.files import RemoteFile, Source
from runyard.errors import RunyardError, SpecError

_ARCHIVE_NAME = re.compile(r".*\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))", re.IGNORECASE | re.DOTALL)
# Other names are taken at their word: .npz, .pt and .xlsx files are zips too.
_UNTELLING_NAME = re.compile(r"[^.]*|.*\.(gz|bz2|xz)", re.IGNORECASE | re.DOTALL)


def run(transfer: Transfer, progress: Progress) -> None:
    progress.begin("listing")
    with _source(transfer, progress) as source:
        files = _checked(source.files, progress)
        if not files:
            raise RunyardError(f"There are no files at {transfer.source}.")
        _download_all(files, transfer.scratch, progress)

    def fill(volume: Volume) -> None:
        for remote in files:
            with (transfer.scratch / _local_name(remote)).open("rb") as file:
                if len(files) == 1 and transfer.options["unpack"] and _is_to_unpack(remote.path, file):
                    extract(file, remote.path, volume, progress, transfer.options["encoding"])
                else:
                    volume.adopt(remote.path, file)
            progress.check()

    versions.make(transfer, progress, UploadKind.DATASET, fill, source.origin or transfer.source)


def _source(transfer: Transfer, progress: Progress) -> AbstractContextManager[Source]:
    # Imported here, so that a server which never imports carries no HTTP or S3 library.
    from jobs.transfers.remote import hub, s3_files, web_file

    url = (
        transfer.private_url_file.read_text().strip() if transfer.options["private_url"] else transfer.source
    )
    opener = {"s3": s3_files, "hf": hub}.get(url.partition(":")[0], web_file).opened
    return opener(url, connections.for_url(transfer.team, urls.without_credentials(url)), progress)


def _checked(listed: Iterable[RemoteFile], progress: Progress) -> list[RemoteFile]:
    """Refuses, before any byte is fetched, names that a folder cannot hold."""
    files: dict[str, RemoteFile] = {}
    folders: set[str] = set()
    for remote in listed:
        progress.check()
        try:
            names = check_path(remote.path)
        except SpecError:
            raise RunyardError(f"The name {quoted(remote.path)} is not a path inside a folder.") from None
        if files.setdefault("/".join(names), remote) is not remote:
            raise RunyardError(f"Two files would both be named {quoted('/'.join(names))}.")
        if len(files) > listings.MAX_FILES:
            raise RunyardError(f"The source has more than {listings.MAX_FILES:,} files. Import a part.")
        folders.update("/".join(names[:depth]) for depth in range(1, len(names)))
    if both := folders & files.keys():
        raise RunyardError(f"{quoted(min(both))} is the name of both a file and a folder.")
    return list(files.values())


def _download_all(files: list[RemoteFile], scratch: Path, progress: Progress) -> None:
    sizes = [remote.size for remote in files if remote.size is not None]
    progress.begin("downloading", sum(sizes) if len(sizes) == len(files) else None, len(files))
    scratch.mkdir(parents=True, exist_ok=True)
    wanted, kept = {_local_name(remote) for remote in files}, 0
    for path in scratch.iterdir():
        if path.stem in wanted:
            kept += _size(path)
        else:
            path.unlink()  # the source has changed since
    require_room(scratch, sum(sizes) - kept)
    progress.add(kept)
    progress.in_parallel(lambda remote: _download(remote, scratch / _local_name(remote), progress), files)


def _download(remote: RemoteFile, path: Path, progress: Progress) -> None:
    if not path.exists():
        part = path.with_suffix(".part")
        progress.insist(lambda: _continue(remote, part, progress), lambda: _size(part))
        if remote.size is not None and _size(part) != remote.size:
            raise RunyardError(f"{quoted(remote.path)} has more than the {remote.size:,} bytes it should.")
        with part.open("rb") as file:
            remote.verify(file, progress)
        part.rename(path)
    progress.add(files=1)


def _continue(remote: RemoteFile, part: Path, progress: Progress) -> None:
    with part.open("ab") as file:
        if (had := file.tell()) and remote.size is not None and had >= remote.size:
            return
        with remote.read_from(had) as (start, chunks):
            if start != had:
                file.truncate(0)
                file.seek(0)
                progress.add(-had)
            for chunk in chunks:
                require_room(part.parent, len(chunk))
                file.write(chunk)
                progress.add(len(chunk))
                if remote.size is not None and file.tell() > remote.size:
                    return
        if remote.size is not None and file.tell() < remote.size:
            raise Interrupted(f"{quoted(remote.path)} broke off at {file.tell():,} of {remote.size:,} bytes.")


def _is_to_unpack(path: str, file: BinaryIO) -> bool:
    name = path.rpartition("/")[2]
    return bool(_ARCHIVE_NAME.fullmatch(name) or (_UNTELLING_NAME.fullmatch(name) and is_archive(file)))


def _local_name(remote: RemoteFile) -> str:
    return hashlib.sha256(repr((remote.path, remote.size, remote.version)).encode()).hexdigest()[:32]


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
