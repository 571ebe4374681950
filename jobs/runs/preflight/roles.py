"""Guess from an option's name what a program does with its value."""

import re
from enum import Enum, auto


class Role(Enum):
    NEEDED = auto()  # certainly read
    INPUT = auto()  # read, unless the program first downloads it there
    OUTPUT = auto()
    EITHER = auto()  # such as a folder of checkpoints or logs
    SCRATCH = auto()  # written, and perhaps not wanted afterwards
    OTHER = auto()
    NONE = auto()  # no path, or one that need neither exist nor last


# The first row with one of the name's words decides.
_WORDS = [
    (Role.NONE, "url uri remote route endpoint api regex regexp pattern glob filter exclude include ignore"),
    (Role.NONE, "cache tmp temp scratch offload lock pid socket sock download hdfs s3 gcs repo"),
    (Role.OTHER, "resume restore"),
    (Role.INPUT, "load from init pretrained"),
    (Role.OUTPUT, "o out output outputs outdir outfile outpath save savedir export"),
    (Role.EITHER, "log logs logdir logfile logging tensorboard result results checkpoint checkpoints ckpt"),
    (Role.EITHER, "work workdir run exp experiment dest dst destination"),
    (Role.INPUT, "data dataset datasets datadir dataroot input inputs corpus config cfg weights"),
]
_TEXTS = {
    "name",
    "id",
    "format",
    "template",
    "prompt",
    "text",
    "sep",
    "suffix",
    "key",
    "tag",
    "tags",
    "group",
}
_FILES = {"file", "files"}
_PATHS = {*_FILES, "dir", "directory", "folder", "path", "root", "outdir", "savedir", "logdir", "outfile"}
_READ = {"train", "valid", "validation", "val", "dev", "test", "vocab", "merges"}


def role_of(name: str) -> Role:
    words = words_of(name)
    if not words:
        return Role.OTHER
    if words[-1] in _TEXTS or words == ["prefix"]:
        return Role.NONE
    if words[-3:] == ["default", "root", "dir"]:  # Lightning's
        return Role.OUTPUT
    if words[-3:] == ["name", "or", "path"] or (
        words[0] in _READ and words[-1] in _FILES and len(words) == 2
    ):
        return Role.INPUT
    return next((role for role, known in _WORDS if set(known.split()) & set(words)), Role.OTHER)


def says_path(name: str) -> bool:
    words = words_of(name)
    return bool(_PATHS & set(words[-1:])) and words[-2:] != ["or", "path"]


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
