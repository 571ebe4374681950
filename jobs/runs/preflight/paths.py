"""What the job reads lies under a mount, and exists there."""

import posixpath
import re
from collections.abc import Iterator

from jobs.runs.preflight.findings import Finding, Unchecked
from jobs.runs.preflight.mentions import FILE, Mention
from jobs.runs.preflight.near import did_you_mean
from jobs.runs.preflight.roles import Role
from jobs.runs.preflight.trees import MAX_NAMES, Unknowable, why_unchecked
from jobs.runs.preflight.view import Place, View
from jobs.storage.volumes import quoted
from training.supervisor.paths import overlap

# Where people keep files. Anything else that begins with a slash may be a route or a name.
_USUAL_TOPS = re.compile(r"/(home|Users|root|mnt|media|content|scratch|data|datasets?|input|workspace)(/|$)")


def check(view: View, mentions: list[Mention]) -> Iterator[Finding]:
    for mention in mentions:
        if mention.role in (Role.OUTPUT, Role.SCRATCH):
            continue
        try:
            if finding := _check(view, mention):
                yield finding
        except (Unknowable, OSError) as error:
            reason = why_unchecked(error)
            if _is_surely_a_path(mention):
                yield Unchecked("path_missing", mention.field, f"{quoted(mention.text)}, since {reason}.")


def _check(view: View, mention: Mention) -> Finding | None:
    if (path := mention.path) is None:
        raise Unknowable(view.why_no_folder)
    place = view.place_of(path)
    if place is None:
        return _outside(view, mention, path) if _is_surely_a_path(mention) else None
    if place.writable and mention.role is Role.EITHER:
        return None
    kind, found = place.find(path)
    if kind != "missing" or _begins_names(place, path, found):
        return None
    if mention.is_relative and not _is_anchored(view, mention, path):
        raise Unknowable("it is not in the working folder, but the program may look elsewhere")
    if place.writable and not _is_read_at_once(mention, place):
        raise Unknowable("it does not exist yet, but the job may make it")
    advice = did_you_mean(view, path) or (
        "The results start empty. Mount it as a dataset, a workspace or an input."
        if place.kind == "results"
        else f"Correct the path, or add it to the {place.kind} at {quoted(place.target)}."
    )
    return Finding("path_missing", mention.field, f"{quoted(path)} does not exist. {advice}")


def _outside(view: View, mention: Mention, path: str) -> Finding | None:
    if view.is_special(path) or any(overlap(path, output) for output in view.outputs()):
        return None
    if view.is_temporary(path) and not _is_read_at_once(mention, None):
        return None
    if reason := view.why_unknown(path):
        raise Unknowable(reason)
    targets = ", ".join(quoted(place.target) for place in view.places[:5])
    advice = did_you_mean(view, path) or f"Mount its data, or use a path under {targets}."
    message = f"{quoted(mention.text)} lies under no mount, so the job will not find it. {advice}"
    return Finding("path_unmounted", mention.field, message)


def _is_surely_a_path(mention: Mention) -> bool:
    text = mention.text
    if mention.is_relative:
        is_said = mention.role is Role.NEEDED or mention.says_path
        return text.startswith(("./", "../")) or is_said or bool(FILE.search(text))
    return (
        mention.says_path
        or mention.role is not Role.OTHER
        or bool(_USUAL_TOPS.match(text) or FILE.search(text))
    )


def _is_anchored(view: View, mention: Mention, path: str) -> bool:
    """A relative path may be a hub's name, or relative to a folder of the program's own choosing."""
    if mention.role is Role.NEEDED or mention.text.startswith(("./", "../")):
        return True
    below = posixpath.normpath(mention.text).partition("/")[2]
    place = view.place_of(top := path.removesuffix(f"/{below}"))
    return bool(FILE.search(path) and place and place.find(top)[0] == "folder")


def _is_read_at_once(mention: Mention, place: Place | None) -> bool:
    """Many programs download into the folder that they are given for their data."""
    in_workspace = place is not None and place.kind == "workspace" and not mention.is_relative
    is_input = mention.role is Role.INPUT and (in_workspace or bool(FILE.search(mention.text)))
    return mention.is_first and (mention.role is Role.NEEDED or is_input)


def _begins_names(place: Place, path: str, missing: str) -> bool:
    """Megatron's data and TensorFlow's checkpoints are named by what their files begin with."""
    folder, name = posixpath.split(missing)
    if name != posixpath.basename(path) or (folder and place.tree.kind(folder) != "folder"):
        return False
    names = place.tree.names(folder)
    if any(each.startswith((f"{name}.", f"{name}-", f"{name}_")) for each in names):
        return True
    if len(names) == MAX_NAMES and not FILE.search(name):
        raise Unknowable("its folder has too many files")
    return False
