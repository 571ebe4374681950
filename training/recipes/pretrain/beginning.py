"""What a run begins with: a checkpoint, or a config, a tokenizer and perhaps weights."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from training.catalog.mixtures import parse_list
from training.catalog.presets import preset_named
from training.catalog.pretrain import PretrainParams
from training.catalog.sizes import padded
from training.engine import causal_models, fetching, next_token, weights_files
from training.engine.checkpoints import Checkpoint
from training.engine.console import UserError, say
from training.engine.folders import published
from training.engine.pretrained import could_be_hub_name, load_config, load_weights, set_dropout
from training.engine.resume import fetched_folder
from training.engine.tokenization import load_tokenizer, own_tokenizer, train_tokenizer
from training.engine.world import World
from training.recipes.pretrain import custom_weights

Fetch = Callable[[str, Path, float], Path]


@dataclass(frozen=True)
class Beginning:
    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase | None
    length: int
    weights: dict[str, Tensor]


def begin(
    params: PretrainParams,
    checkpoint: Checkpoint | None,
    sample_text: Callable[[], Iterator[str] | None],
    results: Path,
    scratch: Path,
    world: World,
) -> Beginning:
    def fetched(location: str | None, fetch: Fetch) -> str | None:
        if not location or checkpoint or (could_be_hub_name(location) and not Path(location).exists()):
            return location
        return world.on_each_machine(
            lambda: str(fetch(location, scratch / fetch.__name__, params.store_patience))
        )

    tokenizer_origin = fetched(params.tokenizer, fetching.fetch_tokenizer)
    weights_origin = None if checkpoint else fetched(params.custom_weights_path, fetching.fetch_weights)
    preset = preset_named(params.model)
    with world.together():
        if checkpoint:
            config, tokenizer = load_config(str(checkpoint.folder)), own_tokenizer(str(checkpoint.folder))
        else:
            config = (
                causal_models.preset_config(preset, params.sequence_length())
                if preset
                else load_config(params.model)
            )
            tokenizer = _tokenizer(params, tokenizer_origin, weights_origin)
        positions = causal_models.positions_of(
            config, params.model, params.max_length or params.model_max_length
        )
        weights = (
            custom_weights.read_weights(weights_origin, str(params.custom_weights_path))
            if weights_origin
            else {}
        )
    length = params.sequence_length(positions)
    if preset and not (checkpoint or weights) and tokenizer is None:
        tokenizer = _trained_tokenizer(sample_text, preset.vocabulary, length, results, world)
    with world.together():
        if not checkpoint:
            _fit_together(params, config, tokenizer, weights_files.vocabulary_of(weights))
    set_dropout(config, params.dropout)
    return Beginning(config, tokenizer, length, weights)


def build_model(
    params: PretrainParams, beginning: Beginning, checkpoint: Checkpoint | None
) -> PreTrainedModel:
    if checkpoint:
        return load_weights(AutoModelForCausalLM, str(checkpoint.folder), beginning.config)
    model = causal_models.fresh_model(beginning.config, params.seed)
    if beginning.weights:
        custom_weights.apply_weights(model, beginning.weights, str(params.custom_weights_path), params.model)
        beginning.weights.clear()
        say(f"Starting from the weights of {params.custom_weights_path}.")
    if not preset_named(params.model):
        next_token.check_is_causal(model, params.model)
    return model


def _tokenizer(
    params: PretrainParams, origin: str | None, weights: str | None
) -> PreTrainedTokenizerBase | None:
    if origin:
        try:
            return load_tokenizer(origin, "tokenizer")
        except UserError as error:
            raise UserError(str(error).replace(origin, str(params.tokenizer))) from None
    if weights and not Path(weights).is_file() and (own := own_tokenizer(weights, custom_weights.PARAMETER)):
        return own
    return None if preset_named(params.model) else own_tokenizer(params.model)


def _trained_tokenizer(
    sample_text: Callable[[], Iterator[str] | None], size: int, length: int, results: Path, world: World
) -> PreTrainedTokenizerBase | None:
    folder = fetched_folder(results) / "tokenizer"

    def train() -> bool:
        shutil.rmtree(folder, ignore_errors=True)
        if (text := sample_text()) is None:
            return False
        tokenizer = train_tokenizer(text, size, length)
        with published(folder) as draft:
            tokenizer.save_pretrained(draft)
        say(f"No tokenizer is named, so one of {len(tokenizer):,} tokens was trained on the data's opening.")
        return True

    is_trained = world.on_leader(train)
    with world.together():
        return load_tokenizer(str(folder), "tokenizer") if is_trained else None


def _fit_together(
    params: PretrainParams,
    config: PreTrainedConfig,
    tokenizer: PreTrainedTokenizerBase | None,
    saved: int | None,
) -> None:
    """`saved` is the vocabulary of the weights that the run starts from."""
    text_config, is_own = config.get_text_config(), not (params.tokenizer or preset_named(params.model))
    if not is_own:
        causal_models.take_special_tokens(config, tokenizer)
    if tokenizer is None:
        text_config.vocab_size = saved or text_config.vocab_size
        return
    if saved and saved < len(tokenizer):
        raise UserError(
            f"tokenizer: it has {len(tokenizer):,} tokens, "
            f"and the weights of {params.custom_weights_path} have {saved:,}."
        )
    text_config.vocab_size = saved or (
        max(len(tokenizer), text_config.vocab_size) if is_own else padded(len(tokenizer))
    )
    if params.model_max_length:
        tokenizer.model_max_length = tokenizer.init_kwargs["model_max_length"] = params.model_max_length
    if params.model_input_names:
        names = parse_list(params.model_input_names)
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names
