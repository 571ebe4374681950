"""Sends each point to Runyard, TensorBoard and any tracker, and now and then a line to the log."""

import time
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from runyard import track
from training.catalog.params import RecipeParams
from training.engine.console import say
from training.engine.step_result import StepResult
from training.engine.trackers.feed import Feed
from training.engine.world import World

# Lines come quickly at first and thin out, so that a week of training stays readable.
FIRST_LINE_GAP, MAX_LINE_GAP = 2.0, 60.0


class Reporter:
    def __init__(
        self,
        results: Path,
        params: RecipeParams,
        start: int,
        tokens_seen: int,
        world: World,
        full_speed: float | None,
    ) -> None:
        """`full_speed` is the tokens a second that the hardware's peak arithmetic would allow."""
        self._params, self.tokens_seen, self._full_speed = params, tokens_seen, full_speed
        self._writer = self._trackers = None
        if world.is_leader:
            # TensorBoard then hides what an interrupted attempt logged after its last checkpoint.
            purge_step = start + 1 if params.max_steps else None
            self._writer = SummaryWriter(str(results / "tensorboard"), purge_step=purge_step, flush_secs=5)
            self._trackers = Feed(results, params.model_dump(mode="json"))
        self._tokens, self._seconds, self._waited = 0, 0.0, 0.0
        self._began = time.monotonic()
        self._next_line = self._began

    def training(self, result: StepResult, epochs: float | None) -> None:
        step = result.step
        self._tokens += result.tokens
        self._seconds += result.seconds
        self._waited += result.data_wait
        self.tokens_seen += result.tokens
        track.progress(step, self._params.max_steps)
        last = step == self._params.max_steps
        if step % self._params.log_every and step != 1 and not last:
            return
        # A GPU may still be busy with the step before while this one's batch is awaited.
        speed, waiting = self._tokens / self._seconds, min(1.0, self._waited / self._seconds)
        self._tokens, self._seconds, self._waited = 0, 0.0, 0.0
        series = {
            "train/loss": result.loss,
            "train/learning_rate": result.learning_rate,
            "train/grad_norm": result.grad_norm,
            "train/tokens_per_second": speed,
            "train/tokens": self.tokens_seen,
            "train/data_wait_share": waiting,
        }
        if self._full_speed:
            series["train/mfu"] = speed / self._full_speed
        self._log(step, series)
        now = time.monotonic()
        if now >= self._next_line or last:
            self._next_line = now + min(max(FIRST_LINE_GAP, (now - self._began) / 10), MAX_LINE_GAP)
            say(
                f"Step {step}/{self._params.max_steps}  loss {result.loss:.4f}  "
                f"learning rate {result.learning_rate:.2e}  {speed:,.0f} tokens/s"
                + ("" if epochs is None else f"  epoch {epochs:.2f}")
            )

    def evaluation(self, step: int, series: dict[str, float]) -> None:
        self._log(step, series)
        figures = (f"{name.removeprefix('eval/')} {_figure(value)}" for name, value in series.items())
        say(f"Evaluation at step {step}  " + "  ".join(figures))

    def texts(self, step: int, texts: dict[str, str]) -> None:
        if self._trackers and texts:
            self._trackers.log_texts(step, texts)
        if self._writer:
            for name, text in texts.items():
                track.text(name, text, step)
                say(f"Step {step}, {name}: {text!r}")
                self._writer.add_text(name, text, step)

    def close(self, outcome: str) -> None:
        if self._writer:
            self._writer.close()
        if self._trackers:
            self._trackers.close(outcome)

    def _log(self, step: int, series: dict[str, float]) -> None:
        if self._trackers:
            self._trackers.log(step, series)
        if self._writer:
            track.log(series, step=step)
            for name, value in series.items():
                self._writer.add_scalar(name, value, step)


def _figure(value: float) -> str:
    return f"{value:.4f}" if value < 10 else f"{value:.6g}"
