"""The server's settings, and what it stores its data in."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from difflib import get_close_matches
from ipaddress import ip_network
from pathlib import Path

import psutil
from django.conf import settings
from django.db import DatabaseError, connection

from jobs import home
from jobs.secrets import vault
from jobs.storage import space
from runyard.errors import RunyardError
from runyard.units import count_of, format_bytes
from webapp.backups import stored_folders
from webapp.doctor import malformed
from webapp.doctor.results import Result, failure, ok, warning
from webapp.server import bootstrap, upgrading

# All that the server, a node or the command line reads.
VARIABLES = [
    f"RUNYARD_{name}"
    for names in (
        "ALLOWED_HOSTS APPROVED_TOKENIZERS ARCHIVE_LIMIT CODE_LIMIT CONFIG_DIR CONTAINER_RUNTIME CURRENCY",
        "DATABASE_URL DATASET_ROOTS DISK_RESERVE EMAIL_FROM EMAIL_URL GRACE_SECONDS HOME IMPORT_ALLOW",
        "ISOLATION KEYS LIMITS NODE_GONE_SECONDS NODE_LOST_SECONDS NODE_TOKEN OIDC_CLIENT_ID",
        "OIDC_CLIENT_SECRET OIDC_ISSUER OIDC_NAME OIDC_SCOPES OUTBOUND PORTS_DOMAIN PUBLIC_URL REDIS_URL",
        "REPOSITORY_ROOTS REQUESTS_PER_MINUTE RETRY_SECONDS TEAM TOKEN UPGRADE_BACKUP URL",
    )
    for name in names.split()
]
_HOST = re.compile(r"[\w.-]+|\[[0-9A-Fa-f:.]+\]")
_COMFORTABLE_BYTES = 10 << 30
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "fuse.sshfs", "9p")


def configuration() -> Iterator[Result]:
    found = [*malformed.found, *_misspelt_hosts()]
    for name in sorted(os.environ):
        if name.upper().startswith("RUNYARD_") and name not in VARIABLES:
            close = get_close_matches(name.upper(), VARIABLES, n=1, cutoff=0.8)
            found.append(
                warning(f"{name} is no setting.", f"Did you mean {close[0]}?" if close else "Unset it.")
            )
    for name in ("RUNYARD_DATASET_ROOTS", "RUNYARD_REPOSITORY_ROOTS"):
        for root in getattr(settings, name):
            if not os.path.isdir(root):
                found.append(
                    warning(f"{name} names {root}, which is no folder.", "Mount it, or take it out.")
                )
    if settings.RUNYARD_PUBLIC_URL.startswith("http:"):
        remedy = "Put a TLS proxy in front, such as deploy/nginx.conf, and give its https address."
        found.append(
            warning("RUNYARD_PUBLIC_URL is plain HTTP, which shows passwords to the network.", remedy)
        )
    if "*" in settings.ALLOWED_HOSTS:
        found.append(warning("RUNYARD_ALLOWED_HOSTS lets any name through.", "List the server's names."))
    yield from found or [ok("All are understood.")]


def _misspelt_hosts() -> Iterator[Result]:
    for host in settings.ALLOWED_HOSTS:
        if host != "*" and not _HOST.fullmatch(host):
            remedy = "Give the name alone, with no scheme or port."
            yield warning(f'RUNYARD_ALLOWED_HOSTS has "{host}", which matches no request.', remedy)
    for place in settings.RUNYARD_IMPORT_ALLOW:
        try:
            ip_network(place.strip("[]"), strict=False)
        except ValueError:
            if not _HOST.fullmatch(place):
                remedy = "Give a name with no scheme or port, or a network such as 10.20.0.0/16."
                yield warning(f'RUNYARD_IMPORT_ALLOW has "{place}", which matches no address.', remedy)


def home_folder() -> Iterator[Result]:
    here = home.current()
    if not os.access(nearest := _nearest_folder(), os.W_OK | os.X_OK):
        yield failure(
            f"This user cannot write to {nearest}.", "Run as its owner, or name another with --home."
        )
    elif not here.format.exists():
        here.check_unused()
        yield ok(f"The first start makes {here.root}.")
    else:
        here.check()
        yield ok(str(here.root))
        for folder in dict.fromkeys([here.root, here.keys]):
            if not folder.exists() or (folder == here.keys and not here.secret_key.exists()):
                yield warning(f"{folder} holds no keys.", "Set RUNYARD_KEYS as the server has it.")
            elif folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                yield warning(f"Other users can enter {folder}.", f"Run `chmod 700 {folder}`.")


def disk() -> Iterator[Result]:
    is_made = home.current().format.exists()
    free = space.room_for_jobs() if is_made else shutil.disk_usage(_nearest_folder()).free
    remedy = "Delete results or datasets (Admin > Storage shows the largest), or move the home."
    if free < settings.RUNYARD_DISK_RESERVE:
        reserve = format_bytes(settings.RUNYARD_DISK_RESERVE)
        yield failure(f"{format_bytes(free)} are free, and no job starts below {reserve}.", remedy)
    elif free < _COMFORTABLE_BYTES:
        yield warning(f"Only {format_bytes(free)} are free.", remedy)
    else:
        yield ok(f"{format_bytes(free)} are free.")
    mounts = [
        each
        for each in psutil.disk_partitions(all=True)
        if home.current().root.is_relative_to(each.mountpoint)
    ]
    kind = max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype if mounts else ""
    if kind.startswith(_NETWORK_FILE_SYSTEMS) and not settings.RUNYARD_DATABASE_URL:
        yield failure(
            f"The home is on {kind}, where SQLite can be corrupted.",
            "Move it to a local disk, or run `runyard-server movetopostgres`.",
        )
    elif kind == "tmpfs":
        yield warning(
            "The home is in memory, and a reboot empties it.", "Name a folder on a disk with --home."
        )


def database() -> Iterator[Result]:
    bootstrap.check_database_kind()
    if settings.RUNYARD_DATABASE_URL:
        try:
            upgrading.connect()
        except RunyardError as error:
            yield failure(str(error), "Start it, or correct RUNYARD_DATABASE_URL.")
            return
        if not shutil.which("pg_dump"):
            yield warning("Backups and upgrades need pg_dump.", "Install PostgreSQL's client.")
    elif not home.current().database.exists():
        yield ok("The first start makes a SQLite database.")
        return
    elif damage := _sqlite_damage():
        yield failure(f"SQLite's file is damaged: {damage}.", "Restore a backup.")
        return
    bootstrap.check_database_belongs()
    due = upgrading.backlog()
    if due.migrations:
        unchecked = " Only then can its folders and keys be checked." if due.applied else ""
        migrations = count_of(due.migrations, "migration")
        yield ok(f"{connection.display_name}. The next start applies {migrations}.{unchecked}")
        return
    yield ok(f"{connection.display_name}, up to date.")
    if absent := stored_folders.absent():
        yield failure(
            f"The home lacks or only links to {count_of(len(absent), 'folder')}, such as {absent[0]}.",
            "Mount the disk, move the folder back, or restore a backup.",
        )
    vault.checked_keys()


def broker() -> Iterator[Result]:
    if not settings.RUNYARD_REDIS_URL:
        yield ok("It is in the server's process.")
    elif trouble := bootstrap.check_redis():
        yield failure(f"Redis does not answer: {trouble}", "Start it, or correct RUNYARD_REDIS_URL.")
    else:
        yield ok("Redis answers, and asks for its password.")


def _sqlite_damage() -> str:
    try:
        with connection.cursor() as cursor:
            [verdict] = cursor.execute("PRAGMA quick_check(1)").fetchone()
    except DatabaseError as error:
        return str(error)
    return "" if verdict == "ok" else " ".join(verdict.split())


def _nearest_folder() -> Path:
    root = home.current().root
    return next(folder for folder in (root, *root.parents) if os.path.exists(folder))
