"""The recipe from start to end. Each phase is one run of the loop, and the second resumes the first."""

import json
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from transformers import MODEL_FOR_MASKED_LM_MAPPING, BertConfig, BertForPreTraining

from training.catalog.encoders import BERT_BASE, BERT_POSITIONS, BERT_PRESETS
from training.catalog.masked_lm import DEFAULT_DURATION, MaskedLMParams
from training.engine import loop
from training.engine.checkpoints import Checkpoint, read_checkpoint
from training.engine.console import UserError, brief, say
from training.engine.encoders import building
from training.engine.encoders.origins import Origin, find_origin
from training.engine.encoders.settling import settle
from training.engine.named_archive import NamedArchive
from training.engine.program import run_program
from training.engine.resume import (
    check_params,
    check_same_data,
    checkpoint_to_resume,
    fetched_folder,
    new_run_advice,
)
from training.engine.sending import sending_on_failure
from training.engine.stores.base import FIRST_PATIENCE_SECONDS, patiently
from training.engine.task import Task
from training.engine.tokenization import load_tokenizer, train_bert_tokenizer
from training.engine.world import World, machine_scratch
from training.recipes.masked_lm import objective
from training.recipes.masked_lm.data import Data, PhaseOrder

IDENTITY = ("model", "from_scratch", "shape", "tokenizer", "seed", "optimizer")
FRESH_RATE, ONWARD_RATE = 5e-4, 5e-5


@dataclass(frozen=True)
class Run:
    results: Path
    scratch: Path
    archive: NamedArchive | None
    longest: int
    world: World


def masked_lm(params: MaskedLMParams, results: Path, world: World) -> None:
    phases = _phases(params)
    with machine_scratch(world) as scratch, ExitStack() as stack:
        if world.is_leader:
            stack.callback(shutil.rmtree, fetched_folder(results), ignore_errors=True)
        checkpoint = checkpoint_to_resume(params, results, world, params.store_patience)
        # A run that has come this far knows that its stores exist.
        patience = params.store_patience if checkpoint else min(FIRST_PATIENCE_SECONDS, params.store_patience)
        with world.together():
            data = []
            for number, phase in enumerate(phases):
                (folder := scratch / f"phase-{number + 1}").mkdir(exist_ok=True)
                data.append(stack.enter_context(closing(patiently(partial(Data, phase, folder), patience))))
            if data[0].is_masked != data[-1].is_masked:
                raise UserError("phase2_train_data: either both phases read HDF5 shards, or neither.")
            archive = None
            if world.is_leader and params.save_folder and params.max_steps != 0:
                archive = patiently(lambda: NamedArchive(params, results, checkpoint), patience)
                stack.callback(archive.close)
        run = Run(results, scratch, archive, max(phase.max_length for phase in phases), world)
        with sending_on_failure(archive):
            _train(phases, data, checkpoint, run)
        world.on_leader(lambda: archive.finish(params.store_patience) if archive else None)


def _phases(params: MaskedLMParams) -> list[MaskedLMParams]:
    rate = params.learning_rate or (FRESH_RATE if _is_fresh(params) else ONWARD_RATE)
    first = params.model_copy(update={"learning_rate": rate})
    if not params.phase2_steps or params.max_steps == 0:
        return [first]
    names = ("max_length", "batch_size", "learning_rate", "warmup_steps", "train_data")
    own = {name: value for name in names if (value := getattr(params, f"phase2_{name}")) is not None}
    return [first, first.model_copy(update=own | {"max_steps": params.phase2_steps})]


def _train(phases: list[MaskedLMParams], data: list[Data], checkpoint: Checkpoint | None, run: Run) -> None:
    state = checkpoint.progress.data_state if checkpoint else {}
    if len(phases) == 2 and checkpoint and state.get("first"):
        start = checkpoint.progress.params["max_steps"] - checkpoint.progress.params["phase2_steps"]
    else:
        start = _train_phase(phases[0], data[0], checkpoint, 0, run)
        if len(phases) == 1:
            return
        data[0].close()
        if not checkpoint or checkpoint.progress.step < start:
            with run.world.together():
                checkpoint = read_checkpoint(run.results / f"checkpoint-{start}")
    say(f"Phase 2 follows step {start}, with sequences of {phases[1].max_length} tokens.")
    _train_phase(phases[1], data[1], checkpoint, start, run)


def _train_phase(
    params: MaskedLMParams, data: Data, checkpoint: Checkpoint | None, start: int, run: Run
) -> int:
    """`start` is the steps before this phase. Returns its last step."""
    world = run.world
    origin = _origin(params, data, checkpoint, run)
    with world.together():
        tokenizer = building.checked_tokenizer(origin, run.longest)
    opened = data.open(tokenizer, origin.config.vocab_size, world)
    with world.together():
        first = seen = checkpoint.progress.samples_seen if checkpoint else 0
        if checkpoint and checkpoint.progress.step > start and params.max_steps != 0:
            check_same_data(checkpoint, opened.mixture.fingerprint, new_run_advice(params))
            opened.mixture.restore(checkpoint.progress.data_state)
            first = checkpoint.progress.data_state["first"]
        if params.max_steps != 0:
            opened.mixture.read_at(seen - first)  # so that bad data is found before the model is built
        params, stepping = settle(params, DEFAULT_DURATION, opened.mixture.epoch_size, start)
        if checkpoint and params.max_steps and not (start and checkpoint.progress.step == start):
            check_params(checkpoint, params, IDENTITY)  # phase 1 has checked the one that it ended with
        has_pairs = data.is_masked and origin.config.model_type == "bert"
        if data.is_masked and not has_pairs:
            say(f"A {origin.config.model_type} has no next-sentence head, so those labels are not used.")
        mapping = {BertConfig: BertForPreTraining} if has_pairs else MODEL_FOR_MASKED_LM_MAPPING
        masked = objective.MaskedTokens(building.build(mapping, origin, params, params.max_steps != 0))
    masked.to(world.device)
    task = Task(
        model=masked.model,
        objective=masked,
        tokenizer=tokenizer,
        samples=opened.train,
        order=PhaseOrder(opened.mixture, first),
        summed_loss=building.summed_loss,
        evaluate=partial(objective.evaluate, masked, opened.evaluated, opened.evaluated_count, world),
        learning_rate=params.learning_rate or 0,
        micro_batch_size=params.micro_batch_size or building.first_micro_batch(masked.model, params),
        archive=run.archive,
        saves_model=bool(start) or not params.phase2_steps,
        **stepping,
    )
    loop.run(task, params, run.results, world, checkpoint)
    return params.max_steps or 0


def _origin(params: MaskedLMParams, data: Data, checkpoint: Checkpoint | None, run: Run) -> Origin:
    origin = find_origin(params, checkpoint, run.scratch, run.world)
    if checkpoint or not _is_fresh(params):
        return origin
    tokenizer = origin.tokenizer
    if tokenizer is None:
        place = run.world.on_each_machine(lambda: _new_tokenizer(origin, data, run.scratch / "trained"))
        with run.world.together():
            tokenizer = load_tokenizer(place, "tokenizer")
    with run.world.together():
        changes = json.loads(params.shape or "{}")
        if unknown := [name for name in changes if not hasattr(origin.config, name)]:
            raise UserError(f"shape: the config of a {origin.config.model_type} has no {unknown[0]}.")
        try:
            origin.config.update(changes)
        except Exception as error:  # transformers' checks raise kinds of their own
            raise UserError(f"shape: {brief(error)}") from None
    return replace(origin, tokenizer=tokenizer, weights=None)


def _new_tokenizer(origin: Origin, data: Data, folder: Path) -> str:
    if data.is_masked:
        say(f"No tokenizer is named, so the shards are taken to have the ids of {BERT_BASE}, as NVIDIA's do.")
        return BERT_BASE
    if (text := data.sample_text()) is None:
        raise UserError("tokenizer: the data is token ids. Name the tokenizer that made them.")
    tokenizer = train_bert_tokenizer(text, origin.config.vocab_size, BERT_POSITIONS)
    say(f"No tokenizer is named, so one of {len(tokenizer):,} tokens was trained on the data's opening.")
    tokenizer.save_pretrained(folder)
    return str(folder)


def _is_fresh(params: MaskedLMParams) -> bool:
    return params.from_scratch or params.model in BERT_PRESETS


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(masked_lm, MaskedLMParams, argv)
