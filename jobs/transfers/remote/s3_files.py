"""The object at an s3:// URL, or those in the folder of that name."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from jobs.secrets.connections import Access
from jobs.transfers.progress import Progress
from jobs.transfers.remote import s3, urls
from jobs.transfers.remote.files import CHUNK_BYTES, RemoteFile, Source, Stream, digest, hexadecimal

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_CHECKSUMS = {"sha256": "ChecksumSHA256", "sha1": "ChecksumSHA1", "crc32": "ChecksumCRC32"}


@contextmanager
def opened(url: str, access: Access | None, progress: Progress) -> Iterator[Source]:
    with s3.client(access) as client:
        yield Source(_objects(client, *urls.bucket_and_key(url), progress))


@dataclass
class S3Object(RemoteFile):
    """Its version is its ETag."""

    client: "S3Client"
    bucket: str
    key: str
    checksums: dict[str, str] | None = None  # known once an answer has described the whole object

    @contextmanager
    def read_from(self, offset: int) -> Iterator[Stream]:
        extent = {"Range": f"bytes={offset}-"} if offset else {"ChecksumMode": "ENABLED"}
        with s3.explained(self.bucket, self.key):
            answer = self._ask(self.client.get_object, **extent)
            with closing(answer["Body"]) as body:
                if not offset:
                    self.checksums = self._offered(answer)
                yield (offset if answer.get("ContentRange") else 0), body.iter_chunks(CHUNK_BYTES)

    def verify(self, file: BinaryIO, progress: Progress) -> None:
        if self.checksums is None:
            self.checksums = self._offered(self._head(progress, ChecksumMode="ENABLED"))
        if "parts" in self.checksums:
            self._verify_parts(file, progress, self.checksums["parts"])
        else:
            self.compare(file, progress, self.checksums)

    def _offered(self, answer: Mapping[str, Any]) -> dict[str, str]:
        for algorithm, field in _CHECKSUMS.items():
            is_whole = answer.get("ChecksumType", "COMPOSITE" if "-" in self.version else "") != "COMPOSITE"
            if is_whole and (value := hexadecimal(algorithm, answer.get(field, ""))):
                return {algorithm: value}
        # An ETag is no MD5 under KMS, nor in a directory bucket.
        if answer.get("ServerSideEncryption", "AES256") != "AES256" or self.bucket.endswith("--x-s3"):
            return {}
        tag, in_parts, _ = self.version.strip('"').partition("-")
        return {"parts" if in_parts else "md5": tag} if hexadecimal("md5", tag) == tag else {}

    def _verify_parts(self, file: BinaryIO, progress: Progress, wanted: str) -> None:
        """Such an ETag is the MD5 of the parts' MD5s. Parts are nearly always of one size."""

        def matches(sizes: list[int]) -> bool:
            file.seek(0)
            digests = b"".join(digest(file, progress, "md5", size) for size in sizes)
            return hashlib.md5(digests, usedforsecurity=False).hexdigest() == wanted

        try:
            first = self._head(progress, PartNumber=1)
        except s3.StoreRefused:
            return  # the store does not tell where its parts end
        count = first.get("PartsCount", 0)
        if count and not matches([first["ContentLength"]] * count):
            sizes = [self._head(progress, PartNumber=index + 1)["ContentLength"] for index in range(count)]
            if not matches(sizes):
                raise self.mismatch("ETag")

    def _head(self, progress: Progress, **options: Any) -> Any:
        def ask() -> Any:
            with s3.explained(self.bucket, self.key):
                return self._ask(self.client.head_object, **options)

        return progress.insist(ask)

    def _ask(self, method: Any, **options: Any) -> Any:
        answer = method(Bucket=self.bucket, Key=self.key, **options)
        if answer.get("ETag", "").strip('"') != self.version.strip('"'):
            if "Body" in answer:
                answer["Body"].close()
            raise self.changed()
        return answer


def _objects(client: "S3Client", bucket: str, key: str, progress: Progress) -> Iterator[S3Object]:
    def ask(method: Any, **options: Any) -> Any:
        with s3.explained(bucket, key):
            return method(Bucket=bucket, **options)

    if key and not key.endswith("/"):
        try:
            found = progress.insist(partial(ask, client.head_object, Key=key))
        except s3.StoreRefused:
            pass  # it is a folder, or else the listing says what is wrong: an answer to HEAD has no words
        else:
            size, tag = found["ContentLength"], found.get("ETag", "")
            # Some tools mark a folder with an empty object of its name.
            if size or "directory" not in found.get("ContentType", ""):
                yield S3Object(key.rpartition("/")[2], size, tag, client, bucket, key)
                return
    prefix = key if not key or key.endswith("/") else f"{key}/"
    position: dict[str, str] | None = {}
    while position is not None:
        page = progress.insist(partial(ask, client.list_objects_v2, Prefix=prefix, **position))
        progress.check()
        for entry in page.get("Contents", []):
            if entry["Size"] or not entry["Key"].endswith(("/", "_$folder$")):
                path = entry["Key"].removeprefix(prefix)
                yield S3Object(path, entry["Size"], entry.get("ETag", ""), client, bucket, entry["Key"])
        position = {"ContinuationToken": page["NextContinuationToken"]} if page.get("IsTruncated") else None
