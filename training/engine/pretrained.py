"""Loads configs and weights from the hub or a folder, never running code that comes with them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from training.catalog.presets import PRESETS
from training.engine.console import UserError, brief


def could_be_hub_name(name: str) -> bool:
    return re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) is not None


@contextmanager
def loading(name: str, parameter: str, presets: Iterable[str] = PRESETS) -> Iterator[str]:
    """Yield what to give `from_pretrained`, and turn its failure into the user's error."""
    path = Path(name).expanduser()
    if not path.is_dir() and (path.exists() or not could_be_hub_name(name)):
        raise UserError(f"{parameter}: there is no folder {name}.")
    try:
        yield str(path) if path.is_dir() else name
    # The hub client and each file format raise their own kinds, some of them plain Exception.
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UserError(f"{parameter}: {name} needs code of its own, which recipes never run.") from None
        if path.is_dir():
            raise UserError(f"{parameter}: cannot load {name}: {brief(error)}") from None
        others = f" or a preset ({', '.join(presets)})" if parameter == "model" else ""
        raise UserError(
            f"{parameter}: {name} is not a folder{others}, and loading it from the hub failed: {brief(error)}"
        ) from None


def load_config(name: str, parameter: str = "model", presets: Iterable[str] = PRESETS) -> PreTrainedConfig:
    folder = Path(name).expanduser()
    if folder.is_dir() and not (folder / "config.json").exists():
        inside = sorted(str(path.parent) for path in folder.glob("*/config.json"))
        hint = f" Did you mean {inside[-1]}?" if inside else ""
        raise UserError(f"{parameter}: {name} holds no config.json.{hint}")
    with loading(name, parameter, presets) as location:
        return AutoConfig.from_pretrained(location, trust_remote_code=False)


def load_weights(
    auto_class: Any, name: str, config: PreTrainedConfig, parameter: str = "model"
) -> PreTrainedModel:
    with loading(name, parameter) as location:
        model, report = auto_class.from_pretrained(
            location,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        advice = " Set from_scratch to train one from random weights." if parameter == "model" else ""
        raise UserError(
            f"{parameter}: {name} lacks {len(missing)} of the weights of a {type(model).__name__}, such as "
            f"{missing[0]}.{advice}"
        )
    copy_into_memory(model)
    return model


def copy_into_memory(model: PreTrainedModel) -> None:
    """Loaded weights may be mapped from their file, which may be a checkpoint that is soon deleted."""
    for weight in model.parameters():
        weight.data = weight.data.clone()


def set_dropout(config: PreTrainedConfig, rate: float) -> None:
    """Each architecture names its rates differently: resid_pdrop, attention_dropout, dropout_rate..."""
    for name, value in list(vars(config).items()):
        if isinstance(value, PreTrainedConfig):
            set_dropout(value, rate)
        elif re.search("dropout|pdrop", name) and type(value) in (int, float):
            setattr(config, name, rate)
