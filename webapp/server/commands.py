"""What the commands that serve share."""

import socket
import tempfile
import time
from contextlib import suppress

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser
from django.db import transaction

from jobs import home
from jobs.accounts.models import User
from jobs.compute.actions import default_cluster
from jobs.runs.models import Job
from jobs.storage import space
from runyard.errors import RunyardError
from training.supervisor.removal import remove_tree
from webapp.server import address, bootstrap

_DAY_SECONDS = 86400


class ServerCommand(BaseCommand):
    requires_system_checks = []
    suppressed_base_arguments = {
        *(
            "--version",
            "--verbosity",
            "--settings",
            "--pythonpath",
            "--traceback",
            "--no-color",
            "--force-color",
        )
    }

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--home", metavar="DIR", help="where all data lives (RUNYARD_HOME, or ~/.runyard)"
        )


def add_web_arguments(parser: CommandParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="the port (8000); 0 takes any free one")


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    listener = address.listen(host, port)
    settings.ALLOWED_HOSTS.extend(address.host_names(host))
    settings.RUNYARD_LISTENING_PORT = listener.getsockname()[1]
    return listener, address.url_of(host, listener)


def prepare() -> None:
    temp = home.current().temp
    # A crash leaves half-sent files here, and perhaps the SSH key that git was using.
    if settings.RUNYARD_DATABASE_URL:  # other processes may be using the newer ones
        for path in temp.iterdir():
            with suppress(OSError):
                if path.lstat().st_mtime < time.time() - _DAY_SECONDS:
                    remove_tree(path) if path.is_dir() else path.unlink()
    else:
        remove_tree(temp)
    space.require_room_to_start()
    temp.mkdir(exist_ok=True)
    # Uploads wait in a temporary file, and /tmp is often memory.
    tempfile.tempdir = str(temp)
    bootstrap.check_redis()
    bootstrap.open_database()
    with transaction.atomic():
        default_cluster()


def prepare_as_one_of_several(name: str) -> None:
    if missing := [
        key for key in ("RUNYARD_DATABASE_URL", "RUNYARD_REDIS_URL") if not getattr(settings, key)
    ]:
        raise RunyardError(
            f"`{name}` is one of several processes, and needs {' and '.join(missing)}. `up` runs alone."
        )
    settings.RUNYARD_RUNS_JOBS = False
    prepare()


def sign_in_lines(url: str, admin: User | None, starter: Job | None = None) -> list[str]:
    if admin is None or admin.has_usable_password():
        return []
    return [
        "",
        f"Sign in as {admin} with this one-time link:",
        f"  {bootstrap.sign_in_url(url, admin, starter)}",
    ]
