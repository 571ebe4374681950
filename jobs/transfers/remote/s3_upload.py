"""Put files into a bucket, unless they are there already. The store checks each part's MD5."""

import base64
import hashlib
import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from jobs.transfers.errors import Interrupted
from jobs.transfers.progress import Progress
from jobs.transfers.remote import s3
from jobs.transfers.remote.files import digest
from runyard.errors import RunyardError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PART_BYTES = 16 << 20
MAX_PARTS = 10_000
# Holds the ETag that the object would have in a bucket without encryption.
_TAG_NOTE = "runyard-etag"


class FileChanged(RunyardError):
    pass


@dataclass(frozen=True)
class _Part:
    number: int
    start: int
    size: int
    md5: bytes


@dataclass
class Uploader:
    client: "S3Client"
    bucket: str
    progress: Progress
    scratch: Path  # where unfinished uploads are noted, for a run after a restart

    def send(self, file: BinaryIO, key: str, in_parallel: bool) -> None:
        """A file that grows is sent as far as it went when it was opened."""
        size = os.fstat(file.fileno()).st_size
        step = max(PART_BYTES, -(-size // MAX_PARTS))
        extents = [(start, min(step, size - start)) for start in range(0, size or 1, step)]
        parts = [
            _Part(number, start, length, digest(file, self.progress, "md5", length))
            for number, (start, length) in enumerate(extents, 1)
        ]
        tag = parts[0].md5.hex()
        if parts[1:]:
            digests = b"".join(part.md5 for part in parts)
            tag = f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(parts)}"
        if self._is_there(key, size, tag):
            self.progress.add(size)
        elif parts[1:]:
            self._send_parts(file, key, tag, parts, in_parallel)
        else:
            self._send(self.client.put_object, file, key, parts[0], Metadata={_TAG_NOTE: tag})

    def _is_there(self, key: str, size: int, tag: str) -> bool:
        try:
            found = self._ask(self.client.head_object, key)
        except s3.StoreRefused:  # also for keys that may only write
            return False
        tags = [found.get("ETag", "").strip('"'), *found.get("Metadata", {}).values()]
        return found["ContentLength"] == size and tag in tags

    def _send_parts(self, file: BinaryIO, key: str, tag: str, parts: list[_Part], in_parallel: bool) -> None:
        self.scratch.mkdir(parents=True, exist_ok=True)
        note = self.scratch / hashlib.sha256(f"{key}\0{tag}".encode()).hexdigest()
        upload_id, sent = self._resumed(key, note) or (self._begin(key, tag, note), {})

        def send(part: _Part) -> None:
            if part.number in sent:
                self.progress.add(part.size)
            else:
                options = {"UploadId": upload_id, "PartNumber": part.number}
                sent[part.number] = self._send(self.client.upload_part, file, key, part, **options)["ETag"]

        try:
            if in_parallel:
                self.progress.in_parallel(send, parts)
            else:
                for part in parts:
                    send(part)
            listed = {"Parts": [{"PartNumber": part.number, "ETag": sent[part.number]} for part in parts]}
            self._ask(self.client.complete_multipart_upload, key, UploadId=upload_id, MultipartUpload=listed)
        except Interrupted:
            raise  # the parts stay for a retry
        except Exception:
            with suppress(RunyardError), s3.explained(self.bucket, key):
                self.client.abort_multipart_upload(Bucket=self.bucket, Key=key, UploadId=upload_id)
            raise
        note.unlink(missing_ok=True)

    def _begin(self, key: str, tag: str, note: Path) -> str:
        upload_id = self._ask(self.client.create_multipart_upload, key, Metadata={_TAG_NOTE: tag})["UploadId"]
        note.write_text(upload_id)
        return upload_id

    def _resumed(self, key: str, note: Path) -> tuple[str, dict[int, str]] | None:
        """An unfinished upload of the same bytes, and the ETags of the parts that it has."""
        if not note.exists() or not (upload_id := note.read_text()):
            return None
        sent: dict[int, str] = {}
        try:
            while True:
                after = max(sent, default=0)
                page = self._ask(self.client.list_parts, key, UploadId=upload_id, PartNumberMarker=after)
                sent |= {part["PartNumber"]: part["ETag"] for part in page.get("Parts", [])}
                if not page.get("IsTruncated") or max(sent, default=0) == after:
                    return upload_id, sent
        except s3.StoreRefused:
            return None

    def _send(self, method: Any, file: BinaryIO, key: str, part: _Part, **options: Any) -> Any:
        def attempt() -> Any:
            with s3.explained(self.bucket, key):
                body, md5 = _Slice(file, part, self.progress), base64.b64encode(part.md5).decode()
                return method(Bucket=self.bucket, Key=key, Body=body, ContentMD5=md5, **options)

        try:
            answer = self.progress.insist(attempt)
        except s3.StoreRefused as refusal:
            raise (FileChanged() if refusal.code == "BadDigest" else refusal) from None
        self.progress.add(part.size)
        return answer

    def _ask(self, method: Any, key: str, **options: Any) -> Any:
        def attempt() -> Any:
            with s3.explained(self.bucket, key):
                return method(Bucket=self.bucket, Key=key, **options)

        return self.progress.insist(attempt)


class _Slice(io.RawIOBase):
    """One part of a file, with a position of its own, so that no part is ever held in memory."""

    def __init__(self, file: BinaryIO, part: _Part, progress: Progress) -> None:
        self._descriptor, self._part, self._progress, self._position = file.fileno(), part, progress, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._part.size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._progress.check()
        wanted = max(min(len(buffer), self._part.size - self._position), 0)
        data = os.pread(self._descriptor, wanted, self._part.start + self._position)
        if wanted and not data:
            raise FileChanged
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
