"""A job's results, or a part of them, as a new version. The bytes are copied: the job may write on."""

import os

from jobs.storage import listings
from jobs.storage.models import UploadKind
from jobs.storage.space import require_room
from jobs.storage.volumes import Entry, Volume, quoted
from jobs.transfers import results, versions
from jobs.transfers.models import Transfer, TransferKind
from jobs.transfers.progress import Progress
from runyard.errors import RunyardError

CHUNK_BYTES = 1 << 20


def run(transfer: Transfer, progress: Progress) -> None:
    is_model = transfer.kind == TransferKind.TO_MODEL
    progress.begin("listing")
    listing = results.listing(transfer, progress)
    if listing.broken_links:
        raise RunyardError(
            f"{quoted(listing.broken_links[0])} is a link that leads outside the results, or to nothing. "
            "Choose a part of the results without it."
        )
    if len(listing.files) < transfer.options.get("files", 0):
        raise listings.changed(transfer.options["path"])
    if not listing.files:
        raise RunyardError(f"There are no files in {transfer.source}.")

    def fill(volume: Volume) -> None:
        require_room(volume.root, listing.size)
        progress.begin("copying", listing.size, len(listing.files))
        for path, entry in listing.files.items():
            _copy(listing, entry, volume, path, progress)
        if is_model:  # its files belong together, so all must be of one moment
            now = results.listing(transfer, progress).files
            if stale := [entry for path, entry in listing.files.items() if now.get(path) != entry]:
                raise listings.changed(stale[0].path)
        progress.save(note=listings.left_out(listing.uncopyable))

    if is_model:
        lineage = {"job_id": transfer.job_id, "step": transfer.options.get("step")}
        versions.make(transfer, progress, UploadKind.MODEL, fill, transfer.source, **lineage)
    else:
        versions.make(transfer, progress, UploadKind.DATASET, fill, transfer.source)


def _copy(listing: listings.Listing, entry: Entry, volume: Volume, path: str, progress: Progress) -> None:
    """A file that grows, such as a log, is copied as far as it went when it was opened."""
    with listing.open(entry) as source, volume.creating(path, entry.executable) as copy:
        before = os.fstat(source.fileno())
        left = before.st_size
        while left and (chunk := source.read(min(left, CHUNK_BYTES))):
            require_room(volume.root, len(chunk))
            copy.write(chunk)
            left -= len(chunk)
            progress.add(len(chunk))
        after = os.fstat(source.fileno())
        if left or (after.st_mtime_ns != before.st_mtime_ns and after.st_size <= before.st_size):
            raise listings.changed(entry.path)
    progress.add(files=1)
