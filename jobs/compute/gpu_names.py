"""Read a GPU's name, as its driver gives it or as people write it."""

import re

_NO_PART_OF_THE_MODEL = re.compile(r"nvidia|tesla|geforce|quadro|gpu|generation|edition|sxm\d*|pcie|hbm\w*")
_MEMORY = re.compile(r"(?<![a-z0-9])([0-9]{1,4}) ?g(?:i?b)?(?![a-z0-9])")


def gpu_kind(name: str, memory_bytes: int) -> str:
    """`h100.80g` for "NVIDIA H100 80GB HBM3"."""
    return f"{model_of(name) or 'gpu'}.{stated_gigabytes(name) or round(memory_bytes / 2**30)}g"


def model_of(name: str) -> str:
    words = re.findall("[a-z0-9]+", _MEMORY.sub(" ", name.lower()))
    return "".join(word for word in words if not _NO_PART_OF_THE_MODEL.fullmatch(word))


def stated_gigabytes(name: str) -> int | None:
    stated = _MEMORY.search(name.lower())
    return int(stated[1]) if stated else None
