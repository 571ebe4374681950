"""A real MinIO on a free loopback port, which talks to nobody else."""

import contextlib
import socket
import subprocess
import uuid

import httpx
import pytest

from tests.support import needs
from tests.support.waiting import wait_for


class Minio:
    """`s3` is a boto3 client with the root credentials."""

    username, password, region = "runyard-test", "not-a-real-secret", "us-east-1"

    def __init__(self, port):
        import boto3
        from botocore.config import Config

        self.port, self.endpoint = port, f"http://127.0.0.1:{port}"
        self.s3 = boto3.session.Session().client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=self.region,
            aws_access_key_id=self.username,
            aws_secret_access_key=self.password,
            config=Config(proxies={}, s3={"addressing_style": "path"}),
        )

    @property
    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.username,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }

    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.endpoint}/minio/health/cluster", trust_env=False).is_success

    def bucket(self, objects=None):
        """Make a bucket that no other test uses, holding `{key: bytes}`, and return its name."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.s3.create_bucket(Bucket=name)
        for key, content in (objects or {}).items():
            self.s3.put_object(Bucket=name, Key=key, Body=content)
        return name

    def contents(self, bucket):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return {key: self.s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program, folder = needs.program("minio"), tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        server = Minio(placeholder.getsockname()[1])
    env = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": server.username,
        "MINIO_ROOT_PASSWORD": server.password,
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CI_CD": "on",  # Without it, MinIO sets aside more than a gigabyte of buffers.
    }
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{server.port}", folder / "data"]
    log = folder / "minio.log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            wait_for(lambda: process.poll() is not None or server.is_ready())
            assert process.poll() is None, log.read_text()
            yield server
        finally:
            process.kill()
