"""The recipe from start to end."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from runyard.units import count_of
from training.catalog.durations import parse_duration
from training.catalog.mixtures import parse_list
from training.catalog.presets import preset_named
from training.catalog.pretrain import DEFAULT_RATE, PretrainParams
from training.engine import loop, next_token, sampling
from training.engine.causal_models import size_of
from training.engine.checkpoints import Checkpoint
from training.engine.console import UserError, say
from training.engine.program import run_program
from training.engine.resume import check_params, check_same_data, checkpoint_to_resume, fetched_folder
from training.engine.run_archive import RunArchive
from training.engine.sending import default_run_name, sending_on_failure
from training.engine.stores import open_store
from training.engine.stores.base import FIRST_PATIENCE_SECONDS, patiently
from training.engine.streaming.mixing import Mixture
from training.engine.task import Task
from training.engine.world import World, machine_scratch
from training.recipes.pretrain.beginning import Beginning, begin, build_model
from training.recipes.pretrain.data import Data
from training.recipes.pretrain.layout import lay_out

IDENTITY = ("model", "tokenizer", "seed")
MAX_STEPS_BETWEEN_CHECKPOINTS = 1000
_NEW_DATA_ADVICE = "Set resume_on_new_data to go on all the same."


def pretrain(params: PretrainParams, results: Path, world: World) -> None:
    with ExitStack() as stack:
        scratch = stack.enter_context(machine_scratch(world))
        if world.is_leader:
            stack.callback(shutil.rmtree, fetched_folder(results), ignore_errors=True)
        checkpoint = checkpoint_to_resume(params, results, world, params.store_patience)
        # A run that has come this far knows that its stores exist.
        patience = params.store_patience if checkpoint else min(FIRST_PATIENCE_SECONDS, params.store_patience)
        with world.together():
            archive = (
                patiently(lambda: _open_archive(params, results, checkpoint), patience)
                if world.is_leader
                else None
            )
            if archive:
                stack.callback(archive.close)
            data = patiently(lambda: Data(params, scratch), patience)
        stack.callback(data.close)
        beginning = begin(params, checkpoint, data.sample_text, results, scratch, world)
        mixture = data.mixture(beginning, world)
        params, task = _task(params, beginning, checkpoint, data, mixture, archive, world)
        with sending_on_failure(archive):
            loop.run(task, params, results, world, checkpoint)
        _say_mix(mixture, params, checkpoint)
        data.close()
        world.on_leader(lambda: archive.finish(params.store_patience) if archive else None)


def _task(
    params: PretrainParams,
    beginning: Beginning,
    checkpoint: Checkpoint | None,
    data: Data,
    mixture: Mixture,
    archive: RunArchive | None,
    world: World,
) -> tuple[PretrainParams, Task]:
    """With the parameters as the loop needs them."""
    with world.together():
        if checkpoint and checkpoint.progress.data_fingerprint == mixture.fingerprint:
            mixture.restore(checkpoint.progress.data_state)
        elif checkpoint and params.max_steps != 0 and not params.resume_on_new_data:
            check_same_data(checkpoint, mixture.fingerprint, _NEW_DATA_ADVICE)
        mixture.read_at(_done(checkpoint)[1])  # so that bad data is found before the model is built
    evaluated = data.evaluation(beginning, world)
    with world.together():
        model = build_model(params, beginning, checkpoint)
        params = _settled(params, beginning.length, model.num_parameters(), mixture, checkpoint)
        if checkpoint and params.max_steps:
            check_params(checkpoint, params, IDENTITY)
    objective, size = next_token.NextToken(model, balances_experts=True), size_of(model)
    preset = preset_named(params.model)
    return params, Task(
        model=model,
        objective=objective,
        tokenizer=beginning.tokenizer,
        samples=mixture,
        order=mixture,
        summed_loss=next_token.summed_loss,
        evaluate=partial(next_token.evaluate, objective, evaluated, len(evaluated), world)
        if evaluated
        else None,
        learning_rate=params.learning_rate or (preset.learning_rate if preset else DEFAULT_RATE),
        micro_batch_size=lay_out(params, objective, size, beginning.length, world),
        writers=_writers(params, objective, beginning),
        flops_per_token=size.flops_per_token(model.config.get_text_config().vocab_size, beginning.length),
        evaluates_checkpoints=True,
        archive=archive,
    )


def _done(checkpoint: Checkpoint | None) -> tuple[int, int]:
    """Steps and sequences."""
    return (checkpoint.progress.step, checkpoint.progress.samples_seen) if checkpoint else (0, 0)


def _settled(
    params: PretrainParams, length: int, parameters: int, mixture: Mixture, checkpoint: Checkpoint | None
) -> PretrainParams:
    def epoch_size() -> int:
        say("The duration is in epochs, so all of the data is read once to count it.")
        return mixture.epoch_size()

    batch_size, steps, every = params.global_batch_size(), 0, params.checkpoint_every
    if params.max_steps != 0:
        steps = parse_duration(duration := params.duration(parameters)).steps(
            batch_size, length, epoch_size, _done(checkpoint)
        )
        batch = f"{count_of(batch_size, 'sequence')} of {length:,} tokens"
        say(f"{duration} is {count_of(steps, 'step')} of {batch}.")
    if steps and (params.warmup_steps or 0) > steps:
        raise UserError(f"warmup_steps: must not exceed the {steps:,} steps of the run.")
    every = min(-(-steps // 10), MAX_STEPS_BETWEEN_CHECKPOINTS) if every is None else every
    return params.model_copy(
        update={"max_steps": steps, "batch_size": batch_size, "max_length": length, "checkpoint_every": every}
    )


def _writers(
    params: PretrainParams, objective: next_token.NextToken, beginning: Beginning
) -> dict[str, Callable[[], str]]:
    prompts = parse_list(params.prompts) if params.prompts else []
    if beginning.tokenizer is None:
        if prompts:
            say("The prompts are not used, because the run has no tokenizer.")
        return {}
    return {
        f"prompt {number}": partial(
            sampling.continuation, objective, beginning.tokenizer, prompt, beginning.length
        )
        for number, prompt in enumerate(prompts, 1)
    }


def _open_archive(params: PretrainParams, results: Path, checkpoint: Checkpoint | None) -> RunArchive | None:
    if not params.save_folder or params.max_steps == 0:
        return None
    name = params.run_name or default_run_name(results)
    store = open_store(f"{params.save_folder.rstrip('/')}/{name}", "save_folder")
    continues_it = f"{params.resume_from}/".startswith(f"{store.location}/")
    archive = RunArchive(store, results, _done(checkpoint)[0], continues_it)
    say(f"Checkpoints go to {store.location}")
    return archive


def _say_mix(mixture: Mixture, params: PretrainParams, checkpoint: Checkpoint | None) -> None:
    steps, seen = _done(checkpoint)
    if len(mixture.streams) > 1 and params.max_steps:
        drawn = mixture.drawn(seen + (params.max_steps - steps) * params.global_batch_size())
        say("Sequences trained on: " + ", ".join(f"{count:,} of {name}" for name, count in drawn.items()))


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(pretrain, PretrainParams, argv)
