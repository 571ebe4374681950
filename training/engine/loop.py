"""The training loop that all recipes share."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from runyard import track
from training.catalog.params import RecipeParams
from training.engine.checkpoints import Checkpoint, Progress, prune_checkpoints, write_checkpoint, write_model
from training.engine.console import say
from training.engine.optimization import Optimization, StepResult, autocast, choose_precision
from training.engine.profiling import Profiler
from training.engine.randomness import SampleOrder, seed_step
from training.engine.reporting import Reporter
from training.engine.resume import check_same_data
from training.engine.task import Task
from training.engine.world import SharedError, World

# More than the fp16 scaler needs to find its scale.
MOST_SKIPPED_STEPS = 25


def run(task: Task, params: RecipeParams, results: Path, world: World, checkpoint: Checkpoint | None) -> None:
    """Train to `max_steps` and save the model; with no steps, only evaluate."""
    with world.together():
        loop = _Loop(task, params, results, world, checkpoint)
    outcome = "failed"
    try:
        if params.max_steps:
            loop.train()
        else:
            loop.evaluate()
        outcome = "finished"
    finally:
        loop.reporter.close("killed" if loop.stopped else outcome)


class _Loop:
    def __init__(
        self, task: Task, params: RecipeParams, results: Path, world: World, checkpoint: Checkpoint | None
    ) -> None:
        self.task, self.params, self.results, self.world = task, params, results, world
        self.checkpoint = checkpoint
        self.stopped = False
        if checkpoint and params.max_steps:
            check_same_data(checkpoint, task.samples.fingerprint)
        self.step = checkpoint.progress.step if checkpoint else 0
        self.samples_seen = checkpoint.progress.samples_seen if checkpoint else 0
        self.precision = choose_precision(params.precision, world.device)
        tokens_seen = checkpoint.progress.tokens_seen if checkpoint else 0
        self.reporter = Reporter(results, params, self.step, tokens_seen, world)
        say(
            f"{task.model.num_parameters():,} parameters in {self.precision} on {world.device.type}, "
            f"{world.size} {'process' if world.size == 1 else 'processes'}."
        )

    def train(self) -> None:
        optimization = Optimization(self.task, self.params, self.precision, self.world)
        if self.checkpoint:
            with self.world.together():
                optimization.restore(self.checkpoint.moments(), self.checkpoint.progress.scaler)
            # Checkpoints are written first, so the earlier attempt may have ended during this one.
            if self._is_due(self.params.eval_every):
                self.evaluate()
        with _noting_sigterm() as signals:
            for result in self._steps(optimization):
                stopping = self.world.total([len(signals)])[0] > 0
                # Weights that no longer give a loss must not push out the checkpoints that do.
                worth_saving = math.isfinite(result.loss) or self.step == self.params.max_steps
                if worth_saving and (stopping or self._is_due(self.params.checkpoint_every)):
                    self.world.on_leader(lambda: self._save(optimization))
                if stopping:
                    self.stopped = True
                    raise SharedError(f"Stopped by SIGTERM after step {self.step}.", 128 + signal.SIGTERM)
                if self._is_due(self.params.eval_every):
                    self.evaluate()
        self.world.on_leader(lambda: say(f"Saved the model to {write_model(self.results, self.task)}"))

    def evaluate(self) -> None:
        self.task.model.eval()
        with torch.no_grad(), autocast(self.precision, self.world.device):
            self.reporter.evaluation(self.step, self.task.evaluate())
            if self.task.write_sample and self.world.is_leader:
                self.reporter.sample(self.step, self.task.write_sample())

    def _steps(self, optimization: Optimization) -> Iterator[StepResult]:
        params, count = self.params, len(self.task.samples)
        order = SampleOrder(count, params.seed)
        profiler = Profiler(params.profile_steps, self.step, params.max_steps, self.results, self.world)
        skipped = 0
        while self.step < params.max_steps:
            self.step += 1
            self.task.model.train()
            seed_step(params.seed, self.step, self.world.rank, self.world.device)
            with profiler.step(self.step):
                began = time.perf_counter()
                result = optimization.step(self.step, order.take(self.samples_seen, params.batch_size))
                seconds = time.perf_counter() - began
            self.samples_seen += params.batch_size
            self.reporter.training(self.step, result, seconds, self.samples_seen / count)
            skipped = 0 if math.isfinite(result.grad_norm) else skipped + 1
            if skipped == 1 and self.precision != "fp16":
                say(f"Step {self.step} is skipped: its gradients are not finite.")
            ends_broken = self.step == params.max_steps and skipped > 1 and not math.isfinite(result.loss)
            if skipped >= MOST_SKIPPED_STEPS or ends_broken:
                raise SharedError(
                    f"Training diverged: no finite gradients since step {self.step - skipped + 1}. "
                    "Lower learning_rate or use a wider precision."
                )
            yield result

    def _is_due(self, every: int) -> bool:
        return self.step == self.params.max_steps or (every > 0 and self.step % every == 0)

    def _save(self, optimization: Optimization) -> None:
        progress = Progress(
            step=self.step,
            samples_seen=self.samples_seen,
            data_fingerprint=self.task.samples.fingerprint,
            params=self.params.model_dump(),
            tokens_seen=self.reporter.tokens_seen,
            scaler=optimization.scaler.state_dict(),
        )
        folder = write_checkpoint(self.results, self.task, optimization.moments(), progress)
        track.checkpoint(folder, self.step)
        say(f"Saved {folder}")
        prune_checkpoints(self.results, self.step, self.params.keep_checkpoints)


@contextmanager
def _noting_sigterm() -> Iterator[list[int]]:
    """Put SIGTERM off until the step ends, so that a preempted run loses no work."""
    signals: list[int] = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        yield signals
    finally:
        signal.signal(signal.SIGTERM, previous)
