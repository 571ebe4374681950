"""Where data and checkpoints lie: a path, or the URL of a folder or file in a store."""

import re

BUILT_IN_TEXT = "python-docs"
SCHEMES = ("s3", "gs", "oci", "azure", "dbfs")
_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+]*(?=://)|dbfs(?=:/)):/*(?P<path>.*)", re.DOTALL)


def split_location(location: str) -> tuple[str, str]:
    """The scheme, which is empty for a path, and what follows it."""
    match = _URL.fullmatch(location)
    return (match["scheme"].lower(), match["path"].strip("/")) if match else ("", location)


def checked_location(location: str) -> str:
    scheme, path = split_location(location)
    if scheme and scheme not in SCHEMES:
        raise ValueError(f"{scheme}:// is no store. Give a path, or s3://, gs://, oci://, azure:// or dbfs:/")
    if not path:
        raise ValueError("Name a bucket too, as in s3://corpus/web" if scheme else "Give a path or URL")
    return location


def checked_run_name(name: str | None) -> str | None:
    if name and ("/" in name or name.startswith(".") or not name.isprintable()):
        raise ValueError("It names a folder, so it can neither hold a slash nor begin with a dot")
    return name
