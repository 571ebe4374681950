"""Whether a loss has diverged, and from which step. Pure."""

import re
from dataclasses import dataclass

import numpy as np

from jobs.telemetry.columns import Points

_NO_TRAINING_LOSS = re.compile(r"eval|val|test|dev|scal|weight|coef|best|min|/rank\d+$", re.IGNORECASE)
# In points. One high batch is no divergence, nor is a spike that passes.
WINDOW = 20


@dataclass(frozen=True)
class Divergence:
    step: int  # at which it began
    healthy_until: int  # the last step whose checkpoint can be trusted
    words: str


def loss_among(names: list[str]) -> str | None:
    """The training loss, or the plainest of several."""
    losses = [name for name in names if "loss" in name.lower() and not _NO_TRAINING_LOSS.search(name)]
    return min(losses, key=lambda name: (name not in ("train/loss", "loss"), len(name), name), default=None)


def find(points: Points, start: float) -> Divergence | None:
    """`points` are the latest, in order. `start` is the level at which the run began."""
    values = points["value"]
    if len(broken := np.flatnonzero(~np.isfinite(values))):
        first = int(broken[0])
        words = f"became {'NaN' if np.isnan(values[first]) else 'infinite'} at step {points['step'][first]}"
        return _from(points, _climb_began(values[:first]), words)
    if len(values) < 2 * WINDOW:
        return None
    windows = np.median(values[len(values) % WINDOW :].reshape(-1, WINDOW), axis=1)
    best, recent = float(windows[:-1].min()), values[-WINDOW:]
    # Losses near or below zero, as of a policy or a critic, have no scale to run away from.
    if values.min() <= 0 or not start > 0:
        return None
    has_learnt = start > 1.5 * best
    ceiling = max(2 * best, (start + best) / 2) if has_learnt else 3 * max(start, best)
    is_recovering = np.median(recent[WINDOW // 2 :]) < 0.95 * np.median(recent[: WINDOW // 2])
    if recent.min() <= ceiling or is_recovering:
        return None
    began = int(np.flatnonzero(values <= max(best, (best + ceiling) / 2))[-1]) + 1
    words = f"has run away since step {points['step'][began]}, from {best:.4g} to {np.median(recent):.4g}"
    return _from(points, began, words)


def _climb_began(values: np.ndarray) -> int:
    """Before it overflows, a loss often climbs. The end of the values if it has not."""
    if len(values) < WINDOW or values.min() <= 0:
        return len(values)
    return int(np.flatnonzero(values <= 3 * np.median(values[-10 * WINDOW :]))[-1]) + 1


def _from(points: Points, index: int, words: str) -> Divergence:
    step = int(points["step"][index])
    # A step's loss is that of the weights that the step before has left.
    return Divergence(step, min(step - 2, int(points["step"][index - 1])) if index else step - 2, words)
