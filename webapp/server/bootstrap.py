"""Bring a home to the point where it can serve."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection, transaction
from django.urls import reverse
from django.utils import timezone

from jobs import home
from jobs.accounts import actions as accounts
from jobs.accounts.models import User
from jobs.compute import machine
from jobs.compute.actions import register_local_node
from jobs.compute.models import Node
from jobs.runs.actions import submit
from jobs.runs.models import Job
from runyard import __version__
from runyard.errors import RunyardError
from runyard.spec import JobSpec
from training.catalog import STARTER_PARAMS
from webapp.server import upgrading


@contextmanager
def sole_server() -> Iterator[None]:
    with home.current().lock.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunyardError(f"A server is already running from {home.current().root}.") from None
        yield


def check_database_kind() -> None:
    here = home.current()
    if settings.RUNYARD_DATABASE_URL and here.database.exists():
        raise RunyardError(f"{here.root} holds a SQLite database. Run `runyard-server movetopostgres` first.")
    if not settings.RUNYARD_DATABASE_URL and here.uses_postgresql.exists():
        raise RunyardError(f"The database of {here.root} is in PostgreSQL. Set RUNYARD_DATABASE_URL.")
    if not settings.RUNYARD_DATABASE_URL and not here.database.exists() and here.holds_work():
        raise RunyardError(
            f"{here.root} has jobs or data, but no {here.database.name}. Put that back, or restore a backup."
        )


def check_database_belongs() -> None:
    """Refuses one that does not go with the home. Its ids would name the folders of other jobs."""
    here = home.current()
    if settings.RUNYARD_DATABASE_URL:
        upgrading.connect()
    # Read before the database, in case another process is just beginning both.
    holds_work = here.holds_work()
    has_tables = User._meta.db_table in connection.introspection.table_names()
    if holds_work and not has_tables:
        raise RunyardError(
            f"{here.root} has jobs or data, but its database is empty. Put that back, or restore a backup."
        )
    is_used = settings.RUNYARD_DATABASE_URL and has_tables and User.objects.exists()
    if is_used and not here.uses_postgresql.exists():
        raise RunyardError(f"That database goes with another home than {here.root}. Name it with --home.")


def open_database() -> None:
    check_database_kind()
    check_database_belongs()
    upgrading.migrate()
    if settings.RUNYARD_DATABASE_URL:
        home.current().uses_postgresql.touch()


def check_redis() -> str:
    """Returns why it is down, which costs only delay. One that anyone may use is refused."""
    if not settings.RUNYARD_REDIS_URL:
        return ""
    import redis

    parts = urlsplit(settings.RUNYARD_REDIS_URL)
    anonymous = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    with (
        suppress(redis.RedisError),
        redis.Redis.from_url(anonymous, socket_timeout=2, retry=None) as stranger,
    ):
        stranger.ping()
        raise RunyardError(
            "Redis answers without a password, and jobs may reach it. Set `requirepass` in Redis."
        )
    try:
        with redis.Redis.from_url(settings.RUNYARD_REDIS_URL, socket_timeout=2, retry=None) as client:
            client.ping()
    except redis.AuthenticationError:
        raise RunyardError("Redis refuses the password in RUNYARD_REDIS_URL.") from None
    except redis.RedisError as error:
        return str(error)
    return ""


@transaction.atomic
def first_admin() -> User | None:
    if User.objects.exists():
        return User.objects.filter(is_superuser=True, is_active=True).order_by("id").first()
    admin = accounts.create_first_admin()
    home.write_private(home.current().admin_token, accounts.create_token(admin, "admin.token"))
    return admin


def register_this_machine(cpus: int | None, address: str | None = None) -> Node:
    found = machine.survey(
        cpus, settings.RUNYARD_ISOLATION, settings.RUNYARD_OUTBOUND, settings.RUNYARD_CONTAINER_RUNTIME
    )
    try:
        address = socket.gethostbyname(address) if address else ""
    except OSError as error:
        raise RunyardError(f"--address {address}: {error.strerror}.") from None
    heard_at = timezone.now() if settings.RUNYARD_DATABASE_URL else None
    return register_local_node(found | {"address": address, "version": __version__, "heard_at": heard_at})


def queue_starter(admin: User) -> Job | None:
    if Job.objects.exists():
        return None
    return submit(admin, JobSpec(name="starter-gpt2", recipe="causal-lm", params=STARTER_PARAMS))


def sign_in_url(server_url: str, user: User, job: Job | None = None) -> str:
    path = reverse("sign-in-link", args=[accounts.create_sign_in_link(user)])
    url = (settings.RUNYARD_PUBLIC_URL or server_url) + path
    return f"{url}?next={reverse('job', args=[job.pk])}" if job else url
