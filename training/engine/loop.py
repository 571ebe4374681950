"""The training loop that all recipes share."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from runyard import track
from training.catalog.params import RecipeParams
from training.engine.checkpoints import (
    Checkpoint,
    Progress,
    prune_checkpoints,
    remove_checkpoints,
    write_checkpoint,
    write_model,
)
from training.engine.console import say
from training.engine.micro_batch import MicroBatch
from training.engine.optimization import Optimization
from training.engine.peak_speed import tokens_per_second_at_peak
from training.engine.precision import autocast, choose_precision
from training.engine.profiling import Profiler
from training.engine.reporting import Reporter
from training.engine.step_result import StepResult
from training.engine.task import Task
from training.engine.world import SharedError, World

# More than the fp16 scaler needs to find its scale.
MAX_SKIPPED_STEPS = 25


class Stopped(SharedError):
    """The run was told to stop, and has saved a checkpoint."""


def run(task: Task, params: RecipeParams, results: Path, world: World, checkpoint: Checkpoint | None) -> None:
    """Train to `max_steps` and save the model; with no steps, only evaluate."""
    with world.together():
        loop = _Loop(task, params, results, world, checkpoint)
    outcome = "failed"
    try:
        if params.max_steps:
            loop.train()
        else:
            loop.evaluate(MicroBatch(task, params.batch_size, world).size)
        outcome = "finished"
    except Stopped:
        outcome = "killed"
        raise
    finally:
        loop.reporter.close(outcome)


class _Loop:
    def __init__(
        self, task: Task, params: RecipeParams, results: Path, world: World, checkpoint: Checkpoint | None
    ) -> None:
        self.task, self.params, self.results, self.world = task, params, results, world
        self.checkpoint = checkpoint
        self.skipped = 0
        self.step = checkpoint.progress.step if checkpoint else 0
        self.samples_seen = checkpoint.progress.samples_seen if checkpoint else 0
        self.precision = choose_precision(params.precision, world.device)
        tokens_seen = checkpoint.progress.tokens_seen if checkpoint else 0
        full_speed = tokens_per_second_at_peak(task.flops_per_token, self.precision, world)
        self.reporter = Reporter(results, params, self.step, tokens_seen, world, full_speed)
        say(
            f"{task.model.num_parameters():,} parameters in {self.precision} on {world.device.type}, "
            f"{world.size} {'process' if world.size == 1 else 'processes'}."
        )

    def train(self) -> None:
        params, world = self.params, self.world
        optimization = Optimization(self.task, params, self.precision, self.samples_seen, world)
        if self.checkpoint:
            with world.together():
                optimization.restore(self.checkpoint)
            # Checkpoints are written first, so the earlier attempt may have ended during this one.
            if self._evaluation_is_due():
                self.evaluate(optimization.micro_batch.size)
        with _noting_sigterm() as signals:
            for result, stopping in self._pauses(optimization, signals):
                # Weights that no longer give a loss must not push out the checkpoints that do.
                is_last = self.step == params.max_steps
                worth_saving = self.task.saves_result if is_last else math.isfinite(result.loss)
                if worth_saving and (stopping or self._is_due(params.checkpoint_every)):
                    self._save(optimization)
                if stopping:
                    raise Stopped(f"Stopped by SIGTERM after step {self.step}.", 128 + signal.SIGTERM)
                if self._evaluation_is_due():
                    self.evaluate(optimization.micro_batch.size)
        if not self.task.saves_result:
            world.on_leader(lambda: remove_checkpoints(self.results))
        elif self.task.saves_model:
            say(f"Saved the model to {write_model(self.results, self.task, world)}")

    def evaluate(self, micro_batch_size: int) -> None:
        self.task.model.eval()
        with torch.no_grad(), autocast(self.task, self.precision, self.world.device):
            if self.task.evaluate:
                self.reporter.evaluation(self.step, self.task.evaluate(micro_batch_size))
            self.reporter.texts(self.step, {name: write() for name, write in self.task.writers.items()})

    def _pauses(self, optimization: Optimization, signals: list[int]) -> Iterator[tuple[StepResult, bool]]:
        """Trains, and yields where more than training is due, with whether the run is to stop.

        Elsewhere a step is reported once the next is under way, so that the GPU always has work.
        """
        params, first = self.params, self.step + 1
        profiler = Profiler(params.profile_steps, self.step, params.max_steps, self.results, self.world)
        unreported: list[StepResult] = []
        while self.step < params.max_steps:
            self.step += 1
            self.task.model.train()
            with profiler.step(self.step):
                result = optimization.step(
                    self.step, self.task.order.take(self.samples_seen, params.batch_size)
                )
            self.samples_seen += params.batch_size
            stopping = self.world.total([len(signals)])[0] > 0
            pauses = stopping or self._is_due(params.checkpoint_every) or self._evaluation_is_due()
            unreported.append(result)
            while len(unreported) > (0 if pauses or self.step == first else 1):
                self._report(unreported.pop(0))
            if pauses:
                yield result, stopping

    def _report(self, result: StepResult) -> None:
        samples = self.samples_seen - (self.step - result.step) * self.params.batch_size
        self.reporter.training(result, self.task.order.epochs(samples))
        self.skipped = 0 if math.isfinite(result.grad_norm) else self.skipped + 1
        if self.skipped == 1 and self.precision != "fp16":
            say(f"Step {result.step} is skipped: its gradients are not finite.")
        ends_broken = (
            result.step == self.params.max_steps and self.skipped > 1 and not math.isfinite(result.loss)
        )
        if self.skipped >= MAX_SKIPPED_STEPS or ends_broken:
            raise SharedError(
                f"Training diverged: no finite gradients since step {result.step - self.skipped + 1}. "
                "Lower learning_rate or use a wider precision."
            )

    def _is_due(self, every: int) -> bool:
        return self.step == self.params.max_steps or (every > 0 and self.step % every == 0)

    def _evaluation_is_due(self) -> bool:
        at_checkpoint = self.task.evaluates_checkpoints and self._is_due(self.params.checkpoint_every)
        return at_checkpoint or self._is_due(self.params.eval_every)

    def _save(self, optimization: Optimization) -> None:
        progress = Progress(
            step=self.step,
            samples_seen=self.samples_seen,
            data_fingerprint=self.task.samples.fingerprint,
            params=self.params.model_dump(),
            tokens_seen=self.reporter.tokens_seen,
            scaler=optimization.scaler.state_dict(),
            data_state=self.task.order.state(),
        )
        folder = write_checkpoint(self.results, self.task, optimization.moments(), progress, self.world)

        def announce() -> None:
            track.checkpoint(folder, self.step)
            say(f"Saved {folder}")
            if self.task.archive:
                self.task.archive.add(folder)
            prune_checkpoints(self.results, self.step, self.params.keep_checkpoints, self.task.archive)

        self.world.on_leader(announce)


@contextmanager
def _noting_sigterm() -> Iterator[list[int]]:
    """Put SIGTERM off until the step ends, so that a preempted run loses no work."""
    signals: list[int] = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        yield signals
    finally:
        signal.signal(signal.SIGTERM, previous)
