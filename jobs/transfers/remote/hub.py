"""A dataset repository of the Hugging Face hub.

Three of its routes are called directly. `huggingface_hub` has one HTTP client for the whole process, sends
the server's own token unless told not to, and fetches through native code that the guard cannot see.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote, urljoin

from jobs.secrets.connections import Access
from jobs.storage.volumes import quoted
from jobs.transfers.progress import Progress
from jobs.transfers.remote import urls, web
from jobs.transfers.remote.files import RemoteFile, Source, Stream
from runyard.errors import RunyardError

DEFAULT_ENDPOINT = "https://huggingface.co"
MAX_ANSWER_BYTES = 64 << 20


@contextmanager
def opened(url: str, access: Access | None, progress: Progress) -> Iterator[Source]:
    place = urls.hub_place(url)
    endpoint = (access and access.endpoint) or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT
    endpoint = endpoint.rstrip("/")
    token = f"Bearer {access.password}" if access and access.password else ""
    with closing(web.Web(endpoint, token)) as client:
        api, files = (f"{endpoint}{part}/datasets/{place.repository}" for part in ("/api", ""))
        repository = Repository(client, api, files, progress)
        commit = repository.commit(place.revision)
        origin = f"hf://datasets/{place.repository}@{commit}/{place.path}".rstrip("/")
        yield Source(repository.files(commit, place.path), origin)


@dataclass
class HubFile(RemoteFile):
    """Its version is its hash."""

    algorithm: str
    client: web.Web
    url: str

    @contextmanager
    def read_from(self, offset: int) -> Iterator[Stream]:
        with web.streaming(self.client.get(self.url, web.range_from(offset)), offset) as stream:
            yield stream

    def verify(self, file: BinaryIO, progress: Progress) -> None:
        self.compare(file, progress, {self.algorithm: self.version})


@dataclass
class Repository:
    client: web.Web
    api_url: str
    files_url: str
    progress: Progress

    def commit(self, revision: str) -> str:
        """Everything is then read at this commit, whatever is pushed meanwhile."""
        try:
            with _understood():
                about, _ = self._ask(f"{self.api_url}/revision/{quote(revision, safe='')}")
                return quote(about["sha"], safe="")
        except web.Refused as refusal:
            raise RunyardError(
                f"The hub has no such dataset with a revision {quoted(revision)}. "
                f"It answered {refusal.status}. For a private or gated one, add a Hugging Face connection."
            ) from None

    def files(self, commit: str, path: str) -> Iterator[HubFile]:
        with _understood():
            parent, _, name = path.rpartition("/")
            top = {"type": "directory"}
            if path:  # the hub lists only folders, so a path is looked up in its parent
                top = next((each for each in self._tree(commit, parent, False) if each["path"] == path), {})
            if top.get("type") == "file":
                yield self._file(commit, name, top)
            elif top:
                for entry in self._tree(commit, path, True):
                    if entry["type"] == "file" and entry["path"] != ".gitattributes":
                        yield self._file(commit, entry["path"].removeprefix(f"{path}/"), entry)

    def _file(self, commit: str, name: str, entry: dict[str, Any]) -> HubFile:
        algorithm, hashed = ("sha256", entry["lfs"]) if entry.get("lfs") else ("git hash", entry)
        url = f"{self.files_url}/resolve/{commit}/{quote(entry['path'])}"
        if not re.fullmatch("[0-9a-f]+", hashed["oid"]):  # the hub blanks it for those without access
            raise RunyardError("The dataset is gated. Add a Hugging Face connection whose token may read it.")
        return HubFile(name, int(hashed["size"]), hashed["oid"], algorithm, self.client, url)

    def _tree(self, commit: str, folder: str, recursive: bool) -> Iterator[dict[str, Any]]:
        url = f"{self.api_url}/tree/{commit}/{quote(folder)}".rstrip("/") + "?recursive=true" * recursive
        while url:
            try:
                entries, url = self._ask(url)
            except web.Refused as refusal:
                if refusal.status == 404:
                    return
                raise
            self.progress.check()
            yield from entries

    def _ask(self, url: str) -> tuple[Any, str]:
        """The answer, and the URL of its next page if it has one."""
        return self.progress.insist(partial(self._ask_once, url))

    def _ask_once(self, url: str) -> tuple[Any, str]:
        response, body = self.client.get(url), bytearray()
        with web.streaming(response, 0) as (_, chunks):
            for chunk in chunks:
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise ValueError("too long")
        link = re.search(r'<([^>]+)>\s*;\s*rel="?next', response.headers.get("Link", ""))
        return json.loads(body), urljoin(url, link[1]) if link else ""


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise RunyardError("The endpoint does not answer as the Hugging Face hub does.") from None
