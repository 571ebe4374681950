"""Brings a checkpoint or a tokenizer from a store to this machine."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import urlopen

from training.engine.checkpoints import MANIFEST, OPTIMIZER_FILES
from training.engine.console import UserError, brief
from training.engine.stores import open_store
from training.engine.stores.base import FIRST_PATIENCE_SECONDS, Outage, patiently

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".gguf")


def fetch_tokenizer(location: str, scratch: Path, patience: float) -> Path:
    store = open_store(location, "tokenizer")
    names = [
        name
        for name in patiently(store.existing, FIRST_PATIENCE_SECONDS)
        if "/" not in name and not name.endswith(_WEIGHT_SUFFIXES)
    ]
    if not any(names):
        raise store.error("", "give the folder that holds tokenizer_config.json")
    return patiently(partial(store.fetch_folder, names, scratch), patience)


def fetch_checkpoint(location: str, scratch: Path, patience: float) -> Path:
    return _fetch(location, "resume_from", MANIFEST, lambda _: True, scratch, patience)


def fetch_weights(
    location: str, scratch: Path, patience: float, parameter: str = "custom_weights_path"
) -> Path:
    def is_wanted(name: PurePosixPath) -> bool:
        return len(name.parts) == 1 and not name.match(OPTIMIZER_FILES) and name.name != "optimizer.pt"

    return _fetch(location, parameter, "config.json", is_wanted, scratch, patience)


def download(url: str, scratch: Path, parameter: str) -> Path:
    """Errors leave out the URL's query, which may be a signature."""
    shown, target = url.partition("?")[0], scratch / "weights"

    def get() -> Path:
        try:
            with urlopen(url, timeout=60) as answer, target.open("wb") as file:
                shutil.copyfileobj(answer, file)
                if answer.length:
                    raise Outage(f"{parameter}: {shown}: the download broke off.")
        except HTTPError as error:
            kind = Outage if error.code >= 500 or error.code == 429 else UserError
            raise kind(f"{parameter}: {shown}: the server answered {error.code}.") from None
        except (OSError, HTTPException) as error:
            raise Outage(f"{parameter}: {shown}: {brief(getattr(error, 'reason', error))}.") from None
        return target

    scratch.mkdir(parents=True, exist_ok=True)
    return patiently(get, FIRST_PATIENCE_SECONDS)


def _fetch(
    location: str,
    parameter: str,
    sign: str,
    is_wanted: Callable[[PurePosixPath], bool],
    scratch: Path,
    patience: float,
) -> Path:
    """The file, the folder if it has the file `sign`, or else the newest checkpoint in it that has."""
    store = open_store(location, parameter)
    sizes = patiently(store.existing, FIRST_PATIENCE_SECONDS)
    if "" in sizes:
        return patiently(partial(store.fetch, "", scratch), patience)
    if any(name.endswith(".distcp") for name in sizes):
        raise store.error("", "it is a sharded checkpoint with a pickled index. Merge it into one file first")
    folder = "" if sign in sizes else _newest(sizes, sign)
    if folder is None:
        raise store.error("", f"it holds no {sign}, nor a checkpoint-N folder that does")
    names = [
        name
        for name in sizes
        if name.startswith(folder) and is_wanted(PurePosixPath(name.removeprefix(folder)))
    ]
    return patiently(partial(store.fetch_folder, names, scratch), patience) / folder


def _newest(sizes: dict[str, int], sign: str) -> str | None:
    form = re.compile(rf"((hf_)?(?:checkpoints/)?checkpoint-([0-9]+)/){re.escape(sign)}")
    found = [match for match in map(form.fullmatch, sizes) if match]
    # Among a run's resumable checkpoints in a bucket, config.json may be there before the weights.
    whole = [
        match for match in found if not match[1].startswith("checkpoints/") or match[1] + MANIFEST in sizes
    ]
    return max(whole, key=lambda match: int(match[3]))[1] if whole else None
