"""The URLs that transfers take. No message repeats one, since it may hold a password."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from runyard.errors import SpecError

MAX_LENGTH = 8000
_S3 = re.compile(r"s3://([A-Za-z0-9][A-Za-z0-9._-]*)(?:/(.*))?")
_HUB_NAME = r"[A-Za-z0-9_][\w.-]*"
_HUB = re.compile(
    rf"hf://datasets/({_HUB_NAME}/{_HUB_NAME})(?:@(refs/convert/[\w.-]+|refs/pr/[0-9]+|[^/?#]+))?(?:/(.*))?",
    re.ASCII,
)
_EXAMPLES = "Give a URL that starts with s3://, https:// or hf://datasets/."


class HubPlace(NamedTuple):
    repository: str
    revision: str
    path: str


def check_source(text: str) -> tuple[str, str]:
    """The URL to fetch, and the one to show."""
    scheme, _, rest = _one_line("source", text).partition("://")
    url = f"{scheme.lower()}://{rest}"
    if url.startswith("s3://"):
        _check_s3("source", url)
    elif url.startswith("hf://"):
        if not _HUB.fullmatch(url) or _has_dots(unquote(rest).replace("@", "/")):
            raise SpecError({"source": "Write it as in hf://datasets/OWNER/NAME[@REVISION][/PATH]."})
    elif url.startswith(("http://", "https://")):
        url = url.partition("#")[0]
        if not _has_host(url):
            advice = 'In a password, write "/", "?" and "#" as %2F, %3F and %23.'
            raise SpecError({"source": f"This URL has no valid host and port. {advice}"})
    else:
        raise SpecError({"source": _EXAMPLES})
    return url, without_credentials(url)


def check_folder(field: str, text: str) -> str:
    url = _one_line(field, text)
    _check_s3(field, url)
    return url.rstrip("/") + "/"


def without_credentials(url: str) -> str:
    """Any query goes, since there is no telling a signature from other parameters."""
    if not url.startswith("http"):
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def bucket_and_key(url: str) -> tuple[str, str]:
    """As for the AWS CLI, a key is taken literally."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def hub_place(url: str) -> HubPlace:
    repository, revision, path = next(_HUB.finditer(url)).groups("")
    return HubPlace(repository, unquote(revision) or "main", path.strip("/"))


def _one_line(field: str, text: str) -> str:
    text = text.strip()
    if len(text) > MAX_LENGTH or re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text):
        raise SpecError({field: f"Give one line of at most {MAX_LENGTH:,} characters."})
    return text


def _check_s3(field: str, url: str) -> None:
    # Some stores resolve "..", which would lead out of a connection's prefix.
    if not _S3.fullmatch(url) or _has_dots(url) or re.search("[?&](X-Amz-|AWSAccessKeyId)", url):
        raise SpecError({field: 'Write it as in s3://bucket/folder, without credentials or "..".'})


def _has_dots(path: str) -> bool:
    return bool({".", ".."} & set(path.split("/")))


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and not re.search(r"[\\ ]", parts.netloc)
    except ValueError:
        return False
