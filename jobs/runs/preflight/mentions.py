"""The paths that a spec names. Whatever may as well be something else is left out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from jobs.runs.preflight.calls import READERS, Call
from jobs.runs.preflight.roles import Role, role_of, says_path
from jobs.runs.preflight.view import absolute
from runyard.spec import JobSpec
from runyard.spec.model import CODE_MOUNT
from training.catalog import RECIPES
from training.catalog.mixtures import parse_mixture

_MAX_MENTIONS = 200
# No URL, glob, variable, placeholder, regular expression or sentence fits this.
PLAIN = re.compile(r"(?!//|-)(?:~(?=/|$))?[\w./+=-]{0,190}(?<=.)")
FILE = re.compile(
    r"\.(jsonl?|ya?ml|toml|cfg|ini|[ct]sv|txt|raw|parquet|arrow|np[yz]|h5|hdf5|pkl|bin|pth?|ckpt|safetensors"
    r"|tar|t?gz|zip|py)$"
)
_NAMED = re.compile(r"(-{0,2}\+{0,2}[A-Za-z][\w./-]{0,100})=(.*)", re.DOTALL)
_FLAG = re.compile(r"--?[A-Za-z][\w.-]{0,100}")
# Their arguments are texts, other machines' paths, or files that need not exist.
_NOT_ABOUT_FILES = (
    *("cd", "echo", "printf", "export", "set", "grep", "egrep", "rg", "sed", "awk", "find", "rm", "rmdir"),
    *("mkdir", "touch", "ln", "ssh", "scp", "rsync", "git", "docker", "podman", "kubectl", "hdfs", "hadoop"),
    *("aws", "gsutil", "rclone", "runyard", "curl", "wget", "uv", "conda", "apt-get"),
)


@dataclass(frozen=True)
class Mention:
    field: str
    text: str
    path: str | None  # None if it is relative to a folder that is not known
    role: Role
    says_path: bool = False  # as `--data-dir` does
    is_first: bool = True
    is_last: bool = True

    @property
    def is_relative(self) -> bool:
        return not self.text.startswith(("/", "~"))


def mentions_of(spec: JobSpec, calls: list[Call], start: str | None) -> list[Mention]:
    def found() -> Iterator[Mention]:
        if spec.code and (file := spec.code.requirements):
            yield Mention("code.requirements", file, absolute(file, CODE_MOUNT), Role.NEEDED)
        yield from _of_recipe(spec, start)
        for call in calls:
            yield from _of_call(call)

    return list(islice(found(), _MAX_MENTIONS))


def _of_recipe(spec: JobSpec, start: str | None) -> Iterator[Mention]:
    swept = spec.sweep.values if spec.sweep else {}
    for name in RECIPES[spec.recipe].params.path_fields() if spec.recipe else []:
        if name == "save_folder":  # a launch refuses one that would vanish
            continue
        for value in swept.get(name) or [spec.params.get(name) or ""]:
            locations = [str(value)]
            with suppress(ValueError):
                locations = [place for each in parse_mixture(str(value)) for place in each.locations]
            for text in locations:
                if text.startswith(("/", "./", "../", "~/")) and PLAIN.fullmatch(text):
                    field = f"sweep.values.{name}" if name in swept else f"params.{name}"
                    role = Role.OTHER if name == "resume_from" else Role.NEEDED
                    yield Mention(field, text, absolute(text, start), role, says_path=True)


def _of_call(call: Call) -> Iterator[Mention]:
    # A program that uploads its output has no need to keep it.
    is_last = call.is_last and not any(re.match("--push.to.hub", word) for _, word in call.arguments)
    for field, value, role, is_named in _values(call):
        is_list = all(part.startswith("/") for part in value.split(","))
        for text in value.split(",") if is_list else [value]:
            is_path = "/" in text or text == "~" or role is Role.NEEDED or (is_named and role is Role.OUTPUT)
            is_path |= role is Role.INPUT and bool(FILE.search(text))
            spelt = text.replace(" ", "_") if role is Role.INPUT and text.startswith("/") else text
            if is_path and role is not Role.NONE and PLAIN.fullmatch(spelt):
                yield Mention(field, text, absolute(text, call.start), role, is_named, call.is_first, is_last)


def _values(call: Call) -> Iterator[tuple[str, str, Role, bool]]:
    for sign, target in call.redirects:
        if not sign.endswith("&"):
            yield "command", target, Role.NEEDED if sign == "<" else Role.SCRATCH, True
    if call.program in READERS:
        yield from ((field, word, Role.NEEDED, True) for field, word in call.arguments if "/" in word)
    elif call.program in ("pip", "pip3"):
        for (_, flag), (field, word) in pairwise(call.arguments):
            if flag in ("-r", "--requirement"):
                yield field, word, Role.NEEDED, True
    elif call.program not in _NOT_ABOUT_FILES:
        flag = ""
        for field, word in call.arguments:
            if _FLAG.fullmatch(word):
                flag = word
                continue
            named = _NAMED.fullmatch(word)
            name, value = (named[1], named[2]) if named else (flag, word)
            yield field, value, role_of(name), says_path(name)
            # Further values may be the option's, or the program's own.
            flag = flag if role_of(flag) is Role.NONE and not word.startswith("-") else ""
