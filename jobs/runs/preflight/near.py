"""Guess what a path that does not exist was meant to be."""

import posixpath
from collections import deque
from contextlib import suppress
from difflib import get_close_matches

from jobs.runs.preflight.trees import Unknowable
from jobs.runs.preflight.view import Place, View
from jobs.storage.volumes import quoted

_MAX_LOOKS = 500


def did_you_mean(view: View, path: str, start: str | None = None) -> str:
    """A sentence, or nothing. With `start`, a path under that folder is told relative to it."""
    near = _respelt(view, path) or _elsewhere(view, posixpath.basename(path))
    return f"Did you mean {quoted(near.removeprefix(f'{start}/') if start else near)}?" if near else ""


def _respelt(view: View, path: str) -> str | None:
    """With its first wrong name, or its mount point, spelt as one that exists."""
    with suppress(OSError, Unknowable):
        if place := view.place_of(path):
            wrong = f"/{place.find(path)[1]}"
            folder, name = posixpath.split(wrong)
            rest = path.removeprefix(place.target + wrong)
            for other in _alike(name, place.tree.names(folder[1:])) if rest != path else []:
                if _exists(place, guess := place.target + posixpath.join(folder, other) + rest):
                    return guess
            return None
        parts = path.split("/")
        for place in view.places:
            depth = place.target.count("/") + 1
            guess = "/".join([place.target, *parts[depth:]])
            if _alike("/".join(parts[:depth]), [place.target]) and _exists(place, guess):
                return guess
    return None


def _alike(name: str, names: list[str]) -> list[str]:
    """Endings are compared apart, or main.py would pass for train.py."""
    stem, ending = posixpath.splitext(name.lower())
    by_stem: dict[str, list[str]] = {}
    for each in sorted(names):
        by_stem.setdefault(posixpath.splitext(each.lower())[0], []).append(each)
    close = [each for near in get_close_matches(stem, by_stem, cutoff=0.75) for each in by_stem[near]]
    return sorted((each for each in close if each != name), key=lambda each: not each.endswith(ending))


def _exists(place: Place, path: str) -> bool:
    return place.find(path)[0] != "missing"


def _elsewhere(view: View, name: str) -> str | None:
    """The same name in another folder. The code comes first, so that a dataset cannot use up the search."""
    looks = 0
    for place in view.places:
        folders = deque([""])
        with suppress(OSError, Unknowable):
            while folders and looks < _MAX_LOOKS:
                names = place.tree.names(folder := folders.popleft())
                if name in names:
                    return posixpath.join(place.target, folder, name)
                inside = [posixpath.join(folder, each) for each in sorted(names) if "." not in each][:50]
                folders += [each for each in inside if place.tree.kind(each) == "folder"]
                looks += 1 + len(inside)
    return None
