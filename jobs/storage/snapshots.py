"""Part of one job's results, as hard links in a folder of their own, for another job to mount.

Mounting the part itself would be unsafe and frail: its job may swap it for a symlink, or rotate it away.
"""

import time

from jobs import home
from jobs.storage.discards import remove_folder
from jobs.storage.models import Lease
from jobs.storage.volumes import Volume

# A snapshot is made just before the commit that gives it a lease.
GRACE_SECONDS = 600


def take(source: Volume, path: str, key: str) -> None:
    snapshot = Volume(home.current().snapshots / key)
    snapshot.root.mkdir(parents=True)
    top = source.entry(path)
    for entry in source.walk(top.path):
        if entry.kind == "file":
            snapshot.link(entry.path.removeprefix(top.path).lstrip("/") or entry.name, source, entry.path)


def remove_unused() -> None:
    for folder in home.current().snapshots.glob("*"):
        held = Lease.objects.filter(name=f"snapshot:{folder.name}", released=False).exists()
        if not held and time.time() - folder.stat().st_mtime > GRACE_SECONDS:
            remove_folder(folder)
