"""Finds an encoder's config, tokenizer and weights, in whichever form and place they were saved."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    BertConfig,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
)

from training.catalog.encoders import BERT_BASE, BERT_POSITIONS, BERT_PRESETS, WIDTH_PER_HEAD, EncoderParams
from training.catalog.locations import split_location
from training.engine import fetching, weights_files
from training.engine.checkpoints import Checkpoint, checkpoint_folders
from training.engine.console import UserError, brief, say
from training.engine.pretrained import could_be_hub_name, load_config
from training.engine.stores.base import FIRST_PATIENCE_SECONDS
from training.engine.tokenization import load_tokenizer, own_tokenizer
from training.engine.world import World

# NVIDIA pads BERT's uncased vocabulary to a multiple of 8.
UNCASED_VOCABULARIES = (30522, 30528)
_WEIGHT_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors")
_STANDARD_NAMES = ("model.safetensors*", "pytorch_model.bin*")
# What NVIDIA's BERT, and BERT as first published, call some of the weights.
_OLD_NAMES = {".dense_act.": ".dense.", "Norm.gamma": "Norm.weight", "Norm.beta": "Norm.bias"}


@dataclass(frozen=True)
class Origin:
    name: str
    """As the user knows it."""
    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase | None
    weights: str | dict[str, Tensor] | None
    """What `from_pretrained` takes, those of a bare file, or none for a preset."""


def find_origin(params: EncoderParams, checkpoint: Checkpoint | None, scratch: Path, world: World) -> Origin:
    if checkpoint:
        with world.together():
            folder = str(checkpoint.folder)
            return Origin(folder, load_config(folder), own_tokenizer(folder), folder)
    place, tokenizer_place = world.on_each_machine(lambda: _fetched(params, scratch))
    name = params.model.partition("?")[0]
    with world.together():
        tokenizer = load_tokenizer(tokenizer_place, "tokenizer") if tokenizer_place else None
        if params.model in BERT_PRESETS:
            return Origin(name, bert_config(*BERT_PRESETS[params.model]), tokenizer, None)
        if Path(place).is_file():
            return _from_file(name, Path(place), params.config, tokenizer)
        config = load_config(place, "model", BERT_PRESETS)
        _check_is_encoder(config, name)
        return Origin(name, config, tokenizer or own_tokenizer(place), place)


def bert_config(layers: int, width: int, vocabulary: int, **others: Any) -> BertConfig:
    shape = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
    shape |= {"num_attention_heads": max(1, width // WIDTH_PER_HEAD), "vocab_size": vocabulary}
    return BertConfig.from_dict(shape | {"max_position_embeddings": BERT_POSITIONS} | others)


def _fetched(params: EncoderParams, scratch: Path) -> tuple[str, str | None]:
    model, tokenizer = params.model, params.tokenizer
    if tokenizer and split_location(tokenizer)[0]:
        tokenizer = str(fetching.fetch_tokenizer(tokenizer, scratch / "tokenizer", FIRST_PATIENCE_SECONDS))
    scheme, path = split_location(model)[0], Path(model).expanduser()
    if scheme in ("http", "https"):
        path = fetching.download(model, scratch / "model", "model")
    elif scheme:
        path = fetching.fetch_weights(model, scratch / "model", FIRST_PATIENCE_SECONDS, "model")
    elif model in BERT_PRESETS or (not path.exists() and could_be_hub_name(model)):
        return model, tokenizer
    elif not path.exists():
        raise UserError(f"model: there is no file or folder {model}. A job sees only what it mounts.")
    return str(_within(path) if path.is_dir() else path), tokenizer


def _within(folder: Path) -> Path:
    """The folder may also be a job's results, or hold nothing but a weights file."""
    files = sorted(path for path in folder.iterdir() if path.suffix in _WEIGHT_SUFFIXES and path.is_file())
    has_config = (folder / "config.json").exists()
    if has_config and (len(files) != 1 or any(any(folder.glob(name)) for name in _STANDARD_NAMES)):
        return folder
    inner = [folder / "model", *checkpoint_folders(folder).values()]
    if found := next((path for path in inner if (path / "config.json").exists()), None):
        say(f"Taking {found}")
        return found
    if len(files) > 1:
        raise UserError(f"model: {folder} holds several weights files. Name one, such as {files[-1]}.")
    return files[0] if files else folder


def _from_file(
    name: str, file: Path, config_place: str | None, tokenizer: PreTrainedTokenizerBase | None
) -> Origin:
    saved, embedded = weights_files.read_file(file, f"model: {name}")
    weights = {_current_name(key): weight for key, weight in saved.items()}
    beside = next(filter(Path.exists, map(file.with_name, ["config.json", "bert_config.json"])), None)
    if config_place and not Path(config_place).expanduser().is_file():
        config = load_config(config_place, "config")
        tokenizer = tokenizer or own_tokenizer(config_place, "config")
    elif embedded and not config_place:
        config = _config_from(embedded, f"model: {name}")
    elif path := (Path(config_place).expanduser() if config_place else beside):
        config = _read_config(path)
        if path.name == "config.json":
            tokenizer = tokenizer or own_tokenizer(str(path.parent), "config")
    else:
        config = _inferred(weights, name)
    _check_is_encoder(config, name)
    config.vocab_size = weights_files.vocabulary_of(weights) or config.vocab_size
    if tokenizer is None and config.vocab_size in UNCASED_VOCABULARIES:
        say(f"{name} comes with no tokenizer, and its vocabulary has the size of {BERT_BASE}'s: taking that.")
        tokenizer = load_tokenizer(BERT_BASE, "tokenizer")
    return Origin(name, config, tokenizer, weights)


def _current_name(name: str) -> str:
    for old, new in _OLD_NAMES.items():
        name = name.replace(old, new)
    return name


def _read_config(path: Path) -> PreTrainedConfig:
    try:
        return _config_from(dict(json.loads(path.read_bytes())), f"config: {path}")
    except (ValueError, TypeError) as error:
        raise UserError(f"config: {path} is not a JSON object: {brief(error)}") from None


def _config_from(values: dict[str, Any], blamed: str) -> PreTrainedConfig:
    try:
        return AutoConfig.for_model(**{"model_type": "bert", **values})
    except Exception as error:  # transformers' checks raise kinds of their own
        raise UserError(f"{blamed} has a config that transformers refuses: {brief(error)}") from None


def _inferred(weights: dict[str, Tensor], name: str) -> PreTrainedConfig:
    own = {key.removeprefix("bert."): weight for key, weight in weights.items()}
    layers = {match[1] for key in own if (match := re.match(r"encoder\.layer\.([0-9]+)\.", key))}
    try:
        vocabulary, width = own["embeddings.word_embeddings.weight"].shape
        sizes = {
            "intermediate_size": len(own["encoder.layer.0.intermediate.dense.weight"]),
            "max_position_embeddings": len(own["embeddings.position_embeddings.weight"]),
            "type_vocab_size": len(own["embeddings.token_type_embeddings.weight"]),
        }
    except KeyError:
        raise UserError(
            f"model: {name} is of another architecture than BERT: it has {next(iter(weights))}. "
            "For another encoder, set config to the model that it was made from."
        ) from None
    config = bert_config(len(layers), width, vocabulary, **sizes)
    say(
        f"{name} comes with no config. It is taken for a BERT of {len(layers)} layers, {width} wide, "
        f"with {config.num_attention_heads} heads. Set config if it has other heads."
    )
    return config


def _check_is_encoder(config: PreTrainedConfig, name: str) -> None:
    if type(config) not in MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
        raise UserError(f"model: {name} is a {config.model_type}, not an encoder such as BERT.")
