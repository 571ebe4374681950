"""Comparisons of absolute, normalised paths, by name alone."""

import os


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(first: str, second: str) -> bool:
    return is_within(first, second) or is_within(second, first)


def rebase(path: str, old: str, new: str) -> str:
    """Where `path`, which is within `old`, lies once `old` is called `new`."""
    return os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
