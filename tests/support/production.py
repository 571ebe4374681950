"""Real PostgreSQL, Redis and clusters."""

import os
import socket

import pytest

from benchmarks.cluster.services import Postgres, Redis, postgres_programs
from benchmarks.cluster.testbed import Cluster
from tests.support import needs


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def need_services():
    needs.program("redis-server")
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed")


def new_cluster(folder, **options):
    need_services()
    needs.program("ip")
    if os.getuid():
        pytest.skip("network namespaces need root")
    return Cluster(folder, **options)


@pytest.fixture
def postgres(tmp_path):
    need_services()
    server = Postgres(tmp_path / "postgres.log", free_port())
    server.start()
    yield server
    server.remove()


@pytest.fixture
def redis(tmp_path):
    need_services()
    server = Redis(tmp_path / "redis.log", "127.0.0.1", free_port())
    server.start()
    yield server
    server.kill()
