"""Reads weights that Runyard, transformers, Composer or NVIDIA saved, never running code from the file."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from training.engine.console import UserError, brief

_EMBEDDINGS = ("wte.weight", "embed_tokens.weight", "embed_in.weight", "word_embeddings.weight")
# How torch.save began a file before version 1.6.
_BEFORE_ZIP = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"


class _Inert:
    """Stands in for every class and function that a checkpoint names beside its tensors."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_file(path: Path, blamed: str) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    """The weights, and the config if Composer has put it beside them."""
    try:
        saved: Any = _unpickled(path) if _is_pickled(path) else load_file(path)
    # Both readers raise several kinds, some of them plain Exception.
    except Exception as error:
        raise UserError(
            f"{blamed} is not a whole safetensors or torch.save file, or it would run code: {brief(error)}"
        ) from None
    config = None
    if isinstance(saved, dict) and isinstance(saved.get("state"), dict):
        with suppress(KeyError, TypeError):
            config = dict(saved["state"]["integrations"]["huggingface"]["model"]["config"]["content"])
        # Composer's wrapper holds the model as `model`, and DDP holds that as `module`.
        wrapped = saved["state"].get("model", {})
        saved = {
            name.removeprefix("module.").removeprefix("model."): value for name, value in wrapped.items()
        }
    elif isinstance(saved, dict) and isinstance(saved.get("model"), dict):  # NVIDIA's
        saved = {name.removeprefix("module."): value for name, value in saved["model"].items()}
    if not (isinstance(saved, dict) and saved and all(isinstance(value, Tensor) for value in saved.values())):
        raise UserError(f"{blamed} holds neither a Composer checkpoint nor a model's weights.")
    return saved, config


def vocabulary_of(weights: dict[str, Tensor]) -> int | None:
    return next((len(weight) for name, weight in weights.items() if name.endswith(_EMBEDDINGS)), None)


def _is_pickled(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_BEFORE_ZIP)) == _BEFORE_ZIP or zipfile.is_zipfile(file)


def _unpickled(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Inert, name) for name in others]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
