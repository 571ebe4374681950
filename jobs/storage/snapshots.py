"""Part of one job's results, as hard links in a folder of their own, for another job to mount.

Mounting the part itself would be unsafe and frail: its job may swap it for a symlink, or rotate it away.
"""

import time
from contextlib import suppress

from jobs import home
from jobs.storage import listings
from jobs.storage.discards import remove_folder
from jobs.storage.models import Lease
from jobs.storage.volumes import Volume, quoted
from runyard.errors import RunyardError

# One without a lease is still being made, or a crash cut its submission short.
GRACE_SECONDS = 86400


def take(source: Volume, path: str, key: str) -> str:
    """Returns a sentence on what was left out, if anything was."""
    listing = listings.listing(source, path)
    if not listing.files:
        raise RunyardError(f"There are no files in {quoted(path)}.")
    snapshot = Volume(home.current().snapshots / key)
    snapshot.root.mkdir(parents=True)
    for name, entry in listing.files.items():
        with listing.open(entry) as file:
            snapshot.adopt(name, file)
    # A job removes a checkpoint file by file, and may have begun before the first look.
    if listing.files.keys() - listings.listing(source, path).files.keys():
        raise listings.changed(path)
    return listings.left_out(listing.broken_links + listing.uncopyable)


def remove(key: str) -> None:
    remove_folder(home.current().snapshots / key)


def remove_unused() -> None:
    for folder in home.current().snapshots.glob("*"):
        lease = Lease.objects.filter(name=f"snapshot:{folder.name}").first()
        with suppress(FileNotFoundError):
            if lease.released if lease else time.time() - folder.stat().st_mtime > GRACE_SECONDS:
                remove_folder(folder)
