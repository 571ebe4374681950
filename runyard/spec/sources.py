"""Where code and images come from. These values reach git and a container runtime as arguments."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from runyard.spec.fields import Line

_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])"
_USER = r"[A-Za-z0-9_][A-Za-z0-9._-]*@"
_REPOSITORY = re.compile(
    rf"(?:https?|git)://{_HOST}(?::[0-9]{{1,5}})?/\S*"
    rf"|ssh://(?:{_USER})?{_HOST}(?::[0-9]{{1,5}})?/[^-\s]\S*"
    rf"|{_USER}{_HOST}:[^-:\s]\S*"
    r"|(?:file://)?/.+"
)
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_UNTAGGED = rf"(?:{_HOST}(?::[0-9]{{1,5}})?/)?{_PART}(?:/{_PART})*"
_TAG = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}"
_IMAGE = re.compile(rf"{_UNTAGGED}(?::{_TAG})?(?:@sha256:[0-9a-f]{{64}})?")
# Podman reads these as ways into the node's own files and daemons, not as names.
_TRANSPORTS = (
    *("containers-storage", "dir", "docker", "docker-archive", "docker-daemon"),
    *("oci", "oci-archive", "ostree", "sif", "tarball"),
)


def is_image_name(name: str) -> bool:
    return bool(_IMAGE.fullmatch(name)) and not _names_a_transport(name)


def _names_a_transport(name: str) -> bool:
    return ":" in name and name.partition(":")[0] in _TRANSPORTS


def _no_dash(text: str) -> str:
    if text.startswith("-"):
        raise ValueError('This cannot start with "-".')
    return text


def _repository(url: str) -> str:
    # The messages never repeat the URL, which may have a token in it.
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*::", url):
        raise ValueError("Git transports that run a program are refused. Use https, ssh or git.")
    if re.match(r"https?://[^/]*@|ssh://[^/]*:[^/]*@", url, re.IGNORECASE):
        raise ValueError("Leave the credentials out, and save them as a git connection instead.")
    if url.startswith((".", "~")):
        raise ValueError("This takes a URL. To send a folder of yours, use --code.")
    if not _REPOSITORY.fullmatch(url) or ("://" in url and re.search("[?#]", url)):
        raise ValueError("Write it as in https://git.example.com/team/repo or git@git.example.com:team/repo.")
    return url


def _revision(name: str) -> str:
    if re.search(r"[\s~^:?*\[\\]|\.\.|@\{|^\+", name):
        raise ValueError("Give a branch, a tag or a commit.")
    return name


def _image(name: str) -> str:
    if name.startswith(("http://", "https://")):
        raise ValueError("Leave out the http:// or https://, as in registry.example.com/team/bert:21.")
    if _names_a_transport(name):
        transport = name.partition(":")[0]
        raise ValueError(f'"{transport}:" is a transport. Name an image, as in registry.example.com/bert:21.')
    if not _IMAGE.fullmatch(name):
        raise ValueError("Write it as in python:3.12 or registry.example.com/team/bert:21, in lower case.")
    return name


def _untagged(name: str) -> str:
    if not re.fullmatch(_UNTAGGED, name):
        raise ValueError("Give the name alone, and its tags apart.")
    return name


def _tag(tag: str) -> str:
    if not re.fullmatch(_TAG, tag):
        raise ValueError(f'"{tag[:200]}" is not a tag. Write it as in latest or 21.11-py3.')
    return tag


_Argument = Annotated[Line, Field(max_length=1000), AfterValidator(_no_dash)]
Repository = Annotated[_Argument, AfterValidator(_repository)]
Revision = Annotated[_Argument, AfterValidator(_revision)]
FilePath = _Argument
ImageName = Annotated[_Argument, AfterValidator(_image)]
UntaggedImageName = Annotated[ImageName, AfterValidator(_untagged)]
ImageTag = Annotated[Line, AfterValidator(_tag)]
