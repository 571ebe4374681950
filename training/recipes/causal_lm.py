"""Train, fine-tune or evaluate a GPT-style language model.

torchrun --nproc-per-node 2 -m training.recipes.causal_lm --train-data corpus/ --max-steps 1000
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

from training.catalog.causal_lm import CausalLMParams
from training.catalog.presets import PRESETS
from training.engine import loop, next_token, sampling
from training.engine.causal_models import (
    fresh_model,
    positions_of,
    preset_config,
    size_of,
    take_special_tokens,
)
from training.engine.console import say
from training.engine.data.corpus import Corpus, ModelNeeds, prepare_corpus
from training.engine.pretrained import load_config, load_weights, set_dropout
from training.engine.program import run_program
from training.engine.randomness import SampleOrder
from training.engine.resume import check_same_data, new_run_advice, open_results
from training.engine.task import Task
from training.engine.tokenization import load_tokenizer, own_tokenizer
from training.engine.world import World

FINE_TUNING_RATE, FROM_SCRATCH_RATE = 5e-5, 3e-4
MAX_DEFAULT_LENGTH = 1024
GPT2_VOCABULARY = 50257


def causal_lm(params: CausalLMParams, results: Path, world: World) -> None:
    checkpoint = open_results(params, results, world, identity=["model", "from_scratch", "tokenizer", "seed"])
    # Where the config and the tokenizer come from; a new preset has no such place.
    origin = str(checkpoint.folder) if checkpoint else None if params.model in PRESETS else params.model
    fresh = checkpoint is None and (origin is None or params.from_scratch)

    with world.together():
        config = load_config(origin) if origin else preset_config(PRESETS[params.model])
        needs = model_needs(params, config, origin, fresh, resuming=checkpoint is not None)

    corpus = prepare_corpus(params, needs, world)

    with world.together():
        if checkpoint and params.max_steps:
            check_same_data(checkpoint, corpus.train.fingerprint, new_run_advice(params))
        if params.dropout is not None:
            set_dropout(config, params.dropout)
        if origin and not fresh:
            model = load_weights(AutoModelForCausalLM, origin, config)
        else:
            if origin is None or params.tokenizer:
                fit_vocabulary(config, corpus)
            model = fresh_model(config, params.seed)
        next_token.check_is_causal(model, params.model)
        torch.nn.Module.to(model, world.device)

    longest = max(corpus.train.longest, corpus.eval.longest)
    micro_batch_size = params.micro_batch_size or next_token.first_micro_batch(model, longest)
    objective = next_token.NextToken(model, balances_experts=params.model in PRESETS)
    writers: dict[str, Callable[[], str]] = {}
    if params.sample_prompt and corpus.tokenizer:
        writers["sample"] = partial(
            sampling.continuation, objective, corpus.tokenizer, params.sample_prompt, longest
        )
    elif params.sample_prompt:
        say("sample_prompt is not used, because the model has no tokenizer.")
    task = Task(
        model=model,
        objective=objective,
        tokenizer=corpus.tokenizer,
        samples=corpus.train,
        order=SampleOrder(len(corpus.train), params.seed),
        summed_loss=next_token.summed_loss,
        evaluate=partial(next_token.evaluate, objective, corpus.eval, len(corpus.eval), world),
        learning_rate=params.learning_rate or default_learning_rate(params),
        micro_batch_size=micro_batch_size,
        writers=writers,
        flops_per_token=size_of(model).flops_per_token(config.get_text_config().vocab_size, longest),
    )
    loop.run(task, params, results, world, checkpoint)


def model_needs(
    params: CausalLMParams, config: PreTrainedConfig, origin: str | None, fresh: bool, resuming: bool
) -> ModelNeeds:
    positions = positions_of(config, params.model, params.max_length)
    tokenizer = own_tokenizer(origin) if origin and (resuming or not params.tokenizer) else None
    if tokenizer is None and params.tokenizer:
        tokenizer = load_tokenizer(params.tokenizer, "tokenizer")
    vocabulary = config.get_text_config().vocab_size
    if fresh and (origin is None or params.tokenizer):
        vocabulary = None if tokenizer is None else len(tokenizer)
    preset = PRESETS.get(params.model)
    length = preset.max_length if preset else MAX_DEFAULT_LENGTH
    return ModelNeeds(
        tokenizer=tokenizer,
        vocabulary=vocabulary,
        positions=positions,
        default_length=min(length, positions or length),
        new_tokenizer_size=preset.vocabulary if preset and fresh else None,
    )


def fit_vocabulary(config: PreTrainedConfig, corpus: Corpus) -> None:
    config, tokenizer = config.get_text_config(), corpus.tokenizer
    take_special_tokens(config, tokenizer)
    if tokenizer is not None:
        config.vocab_size = len(tokenizer)
        return
    needed = max(corpus.train.largest_id, corpus.eval.largest_id) + 1
    # Ids in this range are most likely GPT-2's, and then its tokenizer should fit the trained model.
    config.vocab_size = GPT2_VOCABULARY if 2**15 < needed <= GPT2_VOCABULARY else needed
    say(
        f"The data is already tokenised, so the model gets a vocabulary of {config.vocab_size:,}. "
        "It is saved without a tokenizer unless you set one."
    )


def default_learning_rate(params: CausalLMParams) -> float:
    if params.model in PRESETS:
        return PRESETS[params.model].learning_rate
    return FROM_SCRATCH_RATE if params.from_scratch else FINE_TUNING_RATE


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(causal_lm, CausalLMParams, argv)


if __name__ == "__main__":
    sys.exit(main())
