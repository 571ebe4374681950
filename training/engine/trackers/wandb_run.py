"""A W&B run. The client reads its own WANDB_* variables, and retries by itself once the run exists."""

import os
from collections.abc import Sequence
from typing import Literal

import wandb

from training.engine.console import brief, say
from training.engine.trackers.base import Point, Run

# Well within the feed's patience, so that even a short run has time to be saved offline.
_CONNECT_SECONDS = 10


class WandbRun:
    def __init__(self, run: Run, mode: Literal["offline"] | None = None) -> None:
        self._run = wandb.init(
            name=os.environ.get("WANDB_NAME") or run.name,
            dir=os.environ.get("WANDB_DIR") or run.results,
            id=os.environ.get("WANDB_RUN_ID") or run.id,
            resume="allow" if run.id else None,
            config=run.params,
            mode=mode,
            # Its system figures and console would be this process's, not training's.
            settings=wandb.Settings(
                silent=True,
                console="off",
                symlink=False,
                x_disable_stats=True,
                x_disable_meta=True,
                init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT") or _CONNECT_SECONDS),
            ),
        )
        self.id = self._run.id
        self.url = None if self._run.offline else self._run.url
        if self._run.offline:
            say(f"W&B is offline. Upload the run later with `wandb sync {os.path.dirname(self._run.dir)}`.")

    def log(self, points: Sequence[Point]) -> None:
        for point in points:
            self._run.log(point.series, step=point.step)

    def log_texts(self, step: int, texts: dict[str, str]) -> None:
        table = wandb.Table(columns=["name", "text"], data=[list(row) for row in texts.items()])
        self._run.log({"generations": table}, step=step)

    def finish(self, outcome: str) -> None:
        self._run.finish(exit_code=0 if outcome == "finished" else 1)


def begin(run: Run) -> WandbRun:
    try:
        return WandbRun(run)
    except wandb.Error as error:
        say(f"W&B did not take the run: {brief(error)}")
        return WandbRun(run, "offline")
