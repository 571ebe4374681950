"""S3 and what speaks its protocol, through boto3."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from training.engine.console import brief
from training.engine.stores.base import Outage, Store

_ADVICE = "Save a connection for the bucket, or give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY as secrets"


class S3Store(Store):
    def __init__(self, location: str, parameter: str, path: str) -> None:
        super().__init__(location, parameter)
        self._bucket, _, self._prefix = path.partition("/")
        boto3 = self.require("boto3", "Add it to the image or the requirements")
        from botocore import UNSIGNED
        from botocore.config import Config

        saved = _connection_for(f"s3://{path}")
        with self._explained(""):
            session = boto3.session.Session(
                aws_access_key_id=saved.get("USERNAME"),
                aws_secret_access_key=saved.get("PASSWORD"),
                region_name=saved.get("REGION"),
            )
            is_public = (saved and "USERNAME" not in saved) or not session.get_credentials()
            config = Config(
                signature_version=UNSIGNED if is_public else None,
                connect_timeout=10,
                retries={"mode": "standard", "total_max_attempts": 4},
                # Some stores that are not Amazon's refuse the newer checksums.
                request_checksum_calculation="when_required",
            )
            self._client: Any = session.client("s3", endpoint_url=saved.get("ENDPOINT"), config=config)

    def sizes(self) -> dict[str, int]:
        folder = f"{self._prefix}/" if self._prefix else ""
        with self._explained(""):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=folder)
            found = {
                entry["Key"].removeprefix(folder): entry["Size"]
                for page in pages
                for entry in page.get("Contents", [])
                if not entry["Key"].endswith("/")
            }
            if found or not self._prefix:
                return found
            try:
                return {"": self._client.head_object(Bucket=self._bucket, Key=self._prefix)["ContentLength"]}
            except self._client.exceptions.ClientError as error:
                # One who may list only a folder is told 403 for a file that is not there.
                if error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404):
                    return {}
                raise

    def get(self, name: str, target: Path) -> None:
        with self._explained(name):
            self._client.download_file(self._bucket, self._key(name), str(target))

    def put(self, source: Path, name: str) -> None:
        with self._explained(name), source.open("rb") as file:
            self._client.upload_fileobj(file, self._bucket, self._key(name))

    def delete(self, name: str) -> None:
        with self._explained(name):
            self._client.delete_object(Bucket=self._bucket, Key=self._key(name))

    def _key(self, name: str) -> str:
        return "/".join(filter(None, [self._prefix, name]))

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        from boto3.exceptions import RetriesExceededError
        from botocore import exceptions

        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            code = error.response["Error"]["Code"]
            if status >= 500 or status in (408, 429) or code in ("RequestTimeout", "NoSuchUpload"):
                raise self.error(name, f"the store answered {code}", Outage) from None
            causes = {404: "there is no such file", 403: f"access was refused ({code}). {_ADVICE}"}
            if code == "NoSuchBucket":
                causes[404] = f'there is no bucket "{self._bucket}"'
            raise self.error(name, causes.get(status) or brief(error)) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, RetriesExceededError) as error:
            raise self.error(name, f"the store does not answer ({type(error).__name__})", Outage) from None
        except (exceptions.BotoCoreError, ValueError, OSError) as error:
            raise self.error(name, brief(error)) from None


def _connection_for(url: str) -> dict[str, str]:
    """Runyard sets boto3's variables unless a job names several connections. Then the closest counts."""
    if "AWS_ACCESS_KEY_ID" in os.environ or "AWS_PROFILE" in os.environ or "AWS_ENDPOINT_URL" in os.environ:
        return {}
    covering = {
        prefix: variable.removesuffix("PREFIX")
        for variable, prefix in os.environ.items()
        if variable.startswith("RUNYARD_CONNECTION_")
        and variable.endswith("_PREFIX")
        and f"{url}/".startswith(prefix.removesuffix("/") + "/")
    }
    if not covering:
        return {}
    stem = covering[max(covering, key=len)]
    parts = ("PREFIX", "USERNAME", "PASSWORD", "ENDPOINT", "REGION")
    return {part: os.environ[stem + part] for part in parts if stem + part in os.environ}
