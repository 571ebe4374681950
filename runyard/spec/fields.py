"""The kinds of value in a spec. Each message says how to mend the value."""

import math
import posixpath
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from runyard.spec.documents import Bare

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
NAME_RULE = "Use up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit."
VARIABLE_PATTERN = r"[A-Za-z_][A-Za-z0-9_]*"
SYSTEM_FOLDERS = (
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/proc", "/run", "/sbin", "/sys", "/usr"),
)
# Linux refuses to start a program with a longer argument or variable than 128 KiB.
MAX_TEXT_BYTES = 100_000
_DURATION = re.compile(r"(?:([0-9]+)d)?(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?", re.IGNORECASE)
_MAX_RUNTIME_DAYS = 3650


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(first: str, second: str) -> bool:
    return is_within(first, second) or is_within(second, first)


def split_version(reference: str) -> tuple[str, int | None]:
    """Of a valid NAME or NAME:VERSION."""
    name, _, number = reference.partition(":")
    return name, int(number) if number else None


def duration_seconds(duration: int | str) -> int:
    if isinstance(duration, int):
        return duration
    match = _DURATION.fullmatch(duration)
    if not match:
        raise ValueError("Give seconds, such as 86400, or a duration, such as 1d2h30m.")
    return sum(int(count) * unit for count, unit in zip(match.groups("0"), (86400, 3600, 60, 1), strict=True))


def _text(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError('Give text. Write "" for an empty value.' if value is None else "Give text.")
    if re.search("[\0\ud800-\udfff]", value):
        raise ValueError("Remove the NUL or invalid Unicode character.")
    if len(value.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"At most {MAX_TEXT_BYTES:,} bytes fit here. Put longer text in a file.")
    return str(value)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("This cannot be blank.")
    return text


def _one_line(text: str) -> str:
    if re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise ValueError("Use one line, without control characters.")
    return _not_blank(text).strip()


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        example = posixpath.normpath("/" + path.lstrip("~/"))
        raise ValueError(f'"{path}" is a relative path. Start it with a slash, as in {example}.')
    if ".." in path.split("/"):
        raise ValueError('Write the path without "..".')
    if len(path) > 1024 or any(len(part.encode()) > 255 for part in path.split("/")):
        raise ValueError("This path is too long.")
    if any(part != part.strip() for part in path.split("/")):
        raise ValueError("Remove the space beside the slash.")
    return posixpath.normpath("/" + path.lstrip("/"))


def _outside_system(path: str) -> str:
    if path in ("/", "/tmp") or any(is_within(path, folder) for folder in SYSTEM_FOLDERS):
        raise ValueError(f"{path} belongs to the system. Choose a folder of its own, such as /data.")
    return path


def _inside_results(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or ":/" in path:
        raise ValueError('Give a path inside the results, such as model, without ".." or ":/".')
    if posixpath.normpath(path) == ".":
        raise ValueError("Leave the path out to mount all of the results.")
    return posixpath.normpath(path)


def _checkpoint(value: Any) -> int | str:
    text = _text(value).strip()
    if not re.fullmatch("latest|[0-9]{1,18}", text):
        raise ValueError("Give a step, such as 500, or latest.")
    return text if text == "latest" else int(text)


def _pattern(text: str) -> str:
    try:
        groups = set(re.compile(text).groupindex) - {"step"}
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"This is not a Python regular expression: {error}.") from None
    if not groups or groups == {"name"}:
        raise ValueError(r"Name a group after each series, as in step (?P<step>\d+): (?P<loss>\S+).")
    return text


def _whole(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Give a whole number.")
    return value


def _duration(value: Any) -> int | str:
    text = _text(value).strip()
    duration = int(text) if re.fullmatch("[0-9]{1,18}", text) else text
    if not 0 < duration_seconds(duration) <= _MAX_RUNTIME_DAYS * 86400:
        raise ValueError(f"Give a time between 1 second and {_MAX_RUNTIME_DAYS} days.")
    return duration


def one_value(value: Any) -> Any:
    if isinstance(value, Bare):
        return value.value()
    if isinstance(value, list | dict):
        raise ValueError("Give one value: text, a number, true or false.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Give a finite number.")
    return value if value is None or isinstance(value, int | float) else _text(value)


Text = Annotated[str, BeforeValidator(_text)]
ShellText = Annotated[Text, AfterValidator(_not_blank)]
Line = Annotated[Text, AfterValidator(_one_line)]
Title = Annotated[Line, Field(max_length=200)]
Name = Annotated[Text, _matching(NAME_PATTERN, NAME_RULE)]
VersionedName = Annotated[
    Text, _matching(NAME_PATTERN + "(:[1-9][0-9]{0,8})?", "Give a name, or name:version as in wikitext:2.")
]
WorkspaceName = Annotated[Text, _matching(f"({NAME_PATTERN}/)?{NAME_PATTERN}", NAME_RULE)]
Label = Annotated[Line, _matching("[^,]{1,100}", "A label has up to 100 characters and no comma.")]
Variable = Annotated[
    Text, _matching(VARIABLE_PATTERN, "Name it with letters, digits and underscores, not a digit first.")
]
Option = Annotated[Text, _matching(r"[A-Za-z_][A-Za-z0-9_.-]{0,99}", "Give a name such as learning_rate.")]
Pattern = Annotated[Line, Field(max_length=1000), AfterValidator(_pattern)]
AbsolutePath = Annotated[Line, AfterValidator(_absolute)]
MountPoint = Annotated[AbsolutePath, AfterValidator(_outside_system)]
Count = Annotated[int, Field(ge=1, le=1024), BeforeValidator(_whole)]
Retries = Annotated[int, Field(ge=0, le=100), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_whole)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_whole)]
Duration = Annotated[int | str, BeforeValidator(_duration)]
Param = Annotated[Any, BeforeValidator(one_value)]
JobId = Annotated[int, Field(ge=1, le=2**53), BeforeValidator(_whole)]
CheckpointStep = Annotated[int | str, BeforeValidator(_checkpoint)]
ResultPath = Annotated[Line, AfterValidator(_inside_results)]
AcceleratorType = Annotated[
    Title,
    _matching("[A-Za-z0-9][A-Za-z0-9 ._-]*", "Give a type alone, as in A100-80GB, and the count apart."),
]
Digest = Annotated[Text, _matching("[0-9a-f]{64}", "Give the digest that the upload answered with.")]
S3Url = Annotated[
    Line,
    _matching(r"s3://[A-Za-z0-9][A-Za-z0-9._-]*(/.*)?", "Give a bucket and a folder, as in s3://runs/bert."),
]
