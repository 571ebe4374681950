"""Bring a home to the point where it can serve."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.urls import reverse

from jobs import home
from jobs.accounts import actions as accounts
from jobs.accounts.models import User
from jobs.compute.actions import register_local_node
from jobs.compute.hardware import describe_this_machine
from jobs.compute.models import Node
from jobs.runs.actions import submit
from jobs.runs.models import Job
from runyard.errors import RunyardError
from runyard.spec import JobSpec
from training.catalog import STARTER_PARAMS
from training.supervisor import networking
from training.supervisor.images import runtimes


def migrate() -> None:
    # `migrate` is slow even with nothing to do, so look first.
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, interactive=False)


@transaction.atomic
def first_admin() -> User | None:
    if User.objects.exists():
        return User.objects.filter(is_superuser=True, is_active=True).order_by("id").first()
    admin = accounts.create_first_admin()
    home.write_private(home.current().admin_token, accounts.create_token(admin, "admin.token"))
    return admin


def register_this_machine(cpus: int | None) -> Node:
    # A runtime takes about as long to answer as the trial jobs below.
    pool = ThreadPoolExecutor()
    asking = pool.submit(runtimes.detect, settings.RUNYARD_CONTAINER_RUNTIME)
    pool.shutdown(wait=False)
    try:
        hardware = describe_this_machine(cpus, settings.RUNYARD_ISOLATION)
    except ValueError as error:
        raise RunyardError(f"RUNYARD_ISOLATION: {error}") from None
    try:
        network = networking.detect(hardware["isolation"], settings.RUNYARD_OUTBOUND)
    except ValueError as error:
        raise RunyardError(f"RUNYARD_OUTBOUND: {error}") from None
    try:
        containers = asking.result()
    except ValueError as error:
        raise RunyardError(f"RUNYARD_CONTAINER_RUNTIME: {error}") from None
    if "runtime" in containers:
        containers |= asdict(networking.for_containers(containers, network, settings.RUNYARD_OUTBOUND))
    return register_local_node(hardware | {"networking": asdict(network), "containers": containers})


def queue_starter(admin: User) -> Job | None:
    if Job.objects.exists():
        return None
    return submit(admin, JobSpec(name="starter-gpt2", recipe="causal-lm", params=STARTER_PARAMS))


def sign_in_url(server_url: str, user: User, job: Job | None = None) -> str:
    path = reverse("sign-in-link", args=[accounts.create_sign_in_link(user)])
    url = (settings.RUNYARD_PUBLIC_URL or server_url) + path
    return f"{url}?next={reverse('job', args=[job.pk])}" if job else url
