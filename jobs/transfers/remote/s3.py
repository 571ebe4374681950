"""A boto3 client that has only what a connection gives it, and goes through the guard."""

import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, cast

import boto3
import botocore
import botocore.session
from botocore import exceptions
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.httpsession import URLLib3Session
from urllib3.exceptions import HTTPError

from jobs.secrets.connections import Access
from jobs.storage.volumes import quoted
from jobs.transfers.errors import Interrupted, Stopped
from jobs.transfers.progress import PARALLEL_REQUESTS
from jobs.transfers.remote import guard
from runyard.errors import RunyardError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# The server's own profile and files are never read.
_NO_AMBIENT_SETTINGS = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}
_BROKEN_CONNECTION = (
    *(exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError),
    HTTPError,
)


@contextmanager
def client(access: Access | None) -> Iterator["S3Client"]:
    """Without credentials its requests are unsigned. Either way boto3 looks for no others."""
    access = access or Access("s3", "")
    config = cast(Any, Config)(  # its stubs lack some of these
        signature_version="s3v4" if access.password else botocore.UNSIGNED,
        s3={"addressing_style": "path" if access.endpoint else "auto"},
        defaults_mode="legacy",  # "auto" asks the instance metadata service
        ignore_configured_endpoint_urls=True,
        retries={"mode": "standard", "total_max_attempts": 1},  # `Progress.insist` can be cancelled
        # Many compatible stores know none of the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    session = boto3.Session(botocore_session=botocore.session.Session(cast(Any, _NO_AMBIENT_SETTINGS)))
    s3 = session.client(
        "s3",
        endpoint_url=access.endpoint or None,
        region_name=access.region or "us-east-1",
        aws_access_key_id=access.username or None,
        aws_secret_access_key=access.password or None,
        config=config,
    )
    with closing(s3), closing(_Sender()) as sender:
        s3.meta.events.register("before-send", cast(Any, sender.send))
        yield s3


@contextmanager
def explained(bucket: str, key: str) -> Iterator[None]:
    place = quoted(f"s3://{bucket}/{key}")
    try:
        yield
    except exceptions.ClientError as error:
        status, details = status_of(error), error.response.get("Error", {})
        said = f"The store answered {status} for {place}: {details.get('Message') or details.get('Code')}"
        said = said.rstrip(".") + "."
        if status in (408, 429) or (status >= 500 and status not in (501, 507)):
            raise Interrupted(said) from None
        advice = " Check that the team has a connection for it, with keys that may do this."
        raise StoreRefused(said + advice * (status in (401, 403)), status, details.get("Code", "")) from None
    except _BROKEN_CONNECTION as error:
        lasting = isinstance(error, exceptions.SSLError) and "CERTIFICATE" in str(error)
        message = f"Cannot reach the store for {place}: {guard.cause(error)}."
        raise (RunyardError if lasting else Interrupted)(message) from None
    except exceptions.FlexibleChecksumError:
        raise RunyardError(f"{place} arrived damaged: its checksum is not the source's.") from None
    except exceptions.BotoCoreError as error:
        raise RunyardError(f"Cannot use {place}: {error}") from None


class StoreRefused(RunyardError):
    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def status_of(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


class _Sender:
    """Sends each request in boto3's place, also those that it redirects to another region."""

    def __init__(self) -> None:
        self._sessions: dict[str | None, URLLib3Session] = {}

    def send(self, request: Any, **_: object) -> AWSResponse:
        try:
            return self._session(guard.proxy_for(request.url)).send(request)
        except exceptions.HTTPClientError as error:
            if isinstance(ours := error.kwargs.get("error"), RunyardError | Stopped):
                raise ours from None
            raise

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _session(self, proxy: str | None) -> URLLib3Session:
        if proxy not in self._sessions:
            session: Any = URLLib3Session(
                verify=cast(Any, os.environ.get("AWS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True),
                proxies={"http": proxy, "https": proxy} if proxy else None,
                timeout=cast(Any, (guard.CONNECT_SECONDS, guard.READ_SECONDS)),
                max_pool_connections=PARALLEL_REQUESTS,
                socket_options=cast(Any, [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]),
            )
            # botocore has no public way to choose its connections' class.
            session._manager.pool_classes_by_scheme = guard.guarded(session._manager.pool_classes_by_scheme)
            self._sessions.setdefault(proxy, session)
        return self._sessions[proxy]
