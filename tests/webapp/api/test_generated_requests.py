"""No request that schemathesis makes from the OpenAPI schema gets a 500."""

import json
import random
import re
import shutil
import socket
import subprocess
import tempfile
import traceback
from urllib.parse import parse_qsl

import hypothesis.core
import pytest
import schemathesis
from asgiref.sync import sync_to_async
from django.test import Client
from django.urls import resolve
from hypothesis.internal.conjecture import engine, providers
from hypothesis.internal.constants_ast import Constants
from hypothesis.strategies._internal import collections

from jobs.accounts.actions import create_token
from jobs.accounts.models import User
from jobs.runs.models import Job
from tests.support import spools
from tests.support.confinement import confined_to
from tests.webapp.access.table import ROUTES, Row
from tests.webapp.access.things import filled_in, make_things, rolled_back
from tests.webapp.api.generated import NO_BODY, Call, calls
from webapp.api import downloads

# For each operation. To search further, raise them.
EXAMPLES, MAX_CALLS = 3, 30
NO_ROOM = 507  # the right answer to a file that is announced as larger than the disk


@pytest.fixture
def things(site, settings, tmp_path, monkeypatch):
    """Their owner is a server admin, and so gets past every check of permission."""
    settings.RUNYARD_DATASET_ROOTS = [str(tmp_path / "data")]
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.RUNYARD_RUNS_JOBS = False  # or a thread would go on measuring this machine
    settings.RUNYARD_REQUESTS_PER_MINUTE = 0
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    # Another thread would not see the test's transaction.
    monkeypatch.setattr(downloads, "sync_to_async", lambda work, **_: sync_to_async(work))
    things = make_things(site, tmp_path / "data")
    replica = spools.replica_of(Job.objects.get(pk=things["job_id"]))
    replica.spool.log.write_text('{"time":1,"rank":0,"text":"a\\n"}\n')
    spools.log(replica, range(10), 1.0)
    User.objects.filter(pk=site.owner.pk).update(is_superuser=True)
    return things


@pytest.fixture
def send(site, things, settings, tmp_path):
    """Returns the status, and then puts the database and the files back as they were."""
    client = Client(headers={"Authorization": f"Bearer {create_token(site.owner, 'generated')}"})
    shutil.copytree(settings.RUNYARD_HOME, tmp_path / "pristine")

    def send(call):
        try:
            with confined_to(tmp_path) as changed, rolled_back():
                response = client.generic(call.method, call.url, call.content, "application/json")
                list(response)  # a stream may fail after its status
                return response.status_code
        finally:
            if changed:
                shutil.rmtree(settings.RUNYARD_HOME)
                shutil.copytree(tmp_path / "pristine", settings.RUNYARD_HOME)

    return send


@pytest.fixture
def operations(site, client, monkeypatch):
    # schemathesis replaces these, and the property tests that follow need them back.
    monkeypatch.setattr(hypothesis.core, "RepresentationPrinter", hypothesis.core.RepresentationPrinter)
    for module in (hypothesis.core, engine, collections):
        monkeypatch.setattr(module, "BUFFER_SIZE", engine.BUFFER_SIZE, raising=False)
    # Hypothesis borrows literals from all loaded modules, so its examples would depend on earlier tests.
    monkeypatch.setattr(providers, "_get_local_constants", Constants)
    schemathesis.serializer.alias("application/gzip", "application/octet-stream")
    client.force_login(site.admin)
    schema = schemathesis.openapi.from_dict(json.loads(client.get("/api/v1/schema/?format=json").content))
    return [found.ok() for found in schema.get_all_operations()]


def good_call(operation, things):
    """That of the access table."""
    method, ids = (
        operation.method.upper(),
        {name: things[name] for name in re.findall(r"{(\w+)}", operation.path)},
    )
    row = ROUTES.get(f"{method} {resolve(operation.path.format_map(ids)).view_name}", Row(()))
    body = NO_BODY if row.body is None else json.loads(filled_in(row.body, things))
    return Call(method, operation.path, ids, dict(parse_qsl(row.query.format_map(things))), body)


def fault_of(send, call):
    try:
        return f"status {status}" if (status := send(call)) >= 500 and status != NO_ROOM else None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} at {place.filename}:{place.lineno}"


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
def test_no_generated_request_gets_a_server_error(operations, things, send):
    failures, unreached = {}, []
    for operation in operations:
        good = good_call(operation, things)
        if send(good) in (401, 403, 404, 429):
            unreached.append(operation.label)
        different = list(
            {(call.url, call.content): call for call in calls(operation, good, EXAMPLES)}.values()
        )
        for call in random.Random(operation.label).sample(different, min(len(different), MAX_CALLS)):
            if cause := fault_of(send, call):
                failures.setdefault(f"{operation.label}: {cause}", f"{call.url[:200]} {call.content[:300]}")
    assert failures == {}
    assert len(operations) > 150 and unreached == []


def test_confinement_refuses_the_network_children_and_other_files(tmp_path):
    (inside := tmp_path / "inside").mkdir()
    (outside := tmp_path / "outside").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as caller, confined_to(inside):
        for forbidden in [
            lambda: caller.connect(listener.getsockname()),
            lambda: socket.getaddrinfo(*listener.getsockname()),
            lambda: subprocess.run(["true"]),
            outside.read_text,
            outside.unlink,
            (inside / "../new").touch,
        ]:
            with pytest.raises(OSError):
                forbidden()
        (inside / "new").write_text("allowed")
    assert {path.name for path in tmp_path.rglob("*")} == {"inside", "outside", "new"}
    assert outside.read_text() == "kept" and not (tmp_path / "new").exists()
