"""Whether a loss has diverged, and from which step. Pure."""

import re
from dataclasses import dataclass

import numpy as np

from jobs.telemetry.columns import Points

_NO_TRAINING_LOSS = re.compile(r"eval|val|test|dev|scal|weight|coef|best|min|/rank\d+$", re.IGNORECASE)
# All in points. So many of the latest show what the loss has been like.
CONTEXT_POINTS = 2000
_WINDOW = 20
# A spike that passes is no divergence, nor is a NaN of one batch whose step was skipped.
_LASTING, _LEAST_BROKEN = 50, 3


@dataclass(frozen=True)
class Divergence:
    step: int  # at which it began
    time: float  # of that step's point, in seconds
    healthy_until: int  # the last step whose checkpoint can be trusted
    words: str


def loss_among(names: list[str]) -> str | None:
    """The training loss, or the plainest of several."""
    losses = [name for name in names if "loss" in name.lower() and not _NO_TRAINING_LOSS.search(name)]
    return min(losses, key=lambda name: (name not in ("train/loss", "loss"), len(name), name), default=None)


def find(points: Points, start: float, is_final: bool = False) -> Divergence | None:
    """`points` are the latest, in order. `start` is the level at which the run began."""
    sound, first = points[np.isfinite(points["value"])], _broken_from(points)
    # With no number before it, as after a step back, one NaN may be a stray line of the log.
    if len(points) - first < (1 if is_final and first else _LEAST_BROKEN):
        return _runaway(sound[-CONTEXT_POINTS:], start)
    kind = "NaN" if np.isnan(points["value"][first]) else "infinite"
    kept = np.concatenate([sound, points[first : first + 1]])
    return _from(kept, _climb_began(sound["value"]), f"became {kind} at step {points['step'][first]}")


def unmasked(points: Points, norms: Points) -> Points:
    """Transformers' Trainer logs a loss that is NaN as 0. The norms of its gradients tell the truth."""
    if (first := _broken_from(norms)) == len(norms):
        return points
    true = points.copy()
    true["value"][points["step"] >= norms["step"][first]] = np.nan
    return true


def _broken_from(points: Points) -> int:
    """Where the last run of NaN and infinite values begins. The end if the last value is a number."""
    sound = np.flatnonzero(np.isfinite(points["value"]))
    return int(sound[-1]) + 1 if len(sound) else 0


def _runaway(points: Points, start: float) -> Divergence | None:
    values = points["value"]
    # Losses near or below zero, as of a policy or a critic, have no scale to run away from.
    if len(values) < _WINDOW + _LASTING or values.min() <= 0 or not start > 0:
        return None
    best = float(np.median(values[len(values) % _WINDOW :].reshape(-1, _WINDOW), axis=1).min())
    has_learnt = start > 1.5 * best
    ceiling = max(2 * best, (start + best) / 2) if has_learnt else 3 * max(start, best)
    if values[-_LASTING:].min() <= ceiling:
        return None
    began, high = (
        int(np.flatnonzero(values <= level)[-1]) + 1 for level in (1.1 * best, (best + ceiling) / 2)
    )
    _, middle, last = (np.median(third) for third in np.array_split(values[high:], 3))
    if last < 0.97 * middle:  # it is on its way back
        return None
    return _from(
        points, began, f"has run away since step {points['step'][began]}, from {best:.4g} to {last:.4g}"
    )


def _climb_began(values: np.ndarray) -> int:
    """Before it overflows, a loss often climbs. The end of the values if it has not."""
    if len(values) < _WINDOW or values.min() <= 0:
        return len(values)
    return int(np.flatnonzero(values <= 3 * np.median(values[-10 * _WINDOW :]))[-1]) + 1


def _from(points: Points, index: int, words: str) -> Divergence:
    step = int(points["step"][index])
    # A step's loss is that of the weights that the step before has left.
    healthy_until = min(step - 2, int(points["step"][index - 1])) if index else step - 2
    return Divergence(step, int(points["time"][index]) / 1000, healthy_until, words)
