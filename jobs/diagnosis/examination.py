"""Look at a running attempt's curves, telemetry and pace for what has gone wrong."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jobs.diagnosis import divergence, findings, shares
from jobs.diagnosis.findings import Found
from jobs.diagnosis.models import Kind
from jobs.runs.models import Attempt
from jobs.telemetry import curves, history
from jobs.telemetry.history import Steps
from jobs.telemetry.models import Feed, Series
from runyard.units import count_of, format_duration

_MAX_NEW_POINTS = 2_000_000
_FIRST_POINTS = 5
LEAST_STEPS = 3
# Where a healthy job could look the same, it gets this many times its patience.
DOUBT = 6
_IDLE_PERCENT, _BUSY_PERCENT = 5, 80
_STARVED_SHARE = 0.4
_THROTTLES = {"thermal_throttled": "heat", "hardware_throttled": "its hardware"}


class _Gpu(NamedTuple):
    replica: int
    number: int


class Examination:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.job = attempt, attempt.job
        self.policy = findings.policy_of(self.job)
        self.patience = self.policy.patience_seconds

    @cached_property
    def paces(self) -> list[dict[str, Any]]:
        """The latest of each replica that still runs. Its times are by that node's clock."""
        feeds = Feed.objects.filter(replica__attempt=self.attempt, replica__released_at=None)
        return list(filter(None, feeds.values_list("pace", flat=True)))

    @cached_property
    def leader(self) -> dict[str, Any] | None:
        """The pace of the replica that made the latest step, if steps have been made."""
        stepping = (pace for pace in self.paces if pace["steps"] >= LEAST_STEPS and pace["last_step_at"])
        return max(stepping, key=lambda pace: pace["last_step_at"], default=None)

    def diverged(self, examined: dict[int, int], is_final: bool = False) -> Found | None:
        """`examined` has how many points of each series were seen before, and is moved on."""
        own = {
            each.shown_as: each
            for each in self._series.shown().filter(shown_as__icontains=self.policy.loss or "loss")
        }
        series = own.get(self.policy.loss or divergence.loss_among(list(own)) or "")
        if series is None or series.count == (seen := examined.get(series.pk, 0)):
            return None
        examined[series.pk] = series.count
        points = history.latest(series, min(series.count - seen, _MAX_NEW_POINTS) + divergence.CONTEXT_POINTS)
        norms = self._series.shown().filter(shown_as=series.shown_as.replace("loss", "grad_norm"))
        if points["value"][-1] == 0 and (norm := norms.first()):
            points = divergence.unmasked(points, history.latest(norm, len(points)))
        first = history.earliest(curves.named(self.job, series.shown_as)[0], _FIRST_POINTS)["value"]
        start = float(np.median(first[np.isfinite(first)])) if np.isfinite(first).any() else 0
        if not (found := divergence.find(points, start, is_final)):
            return None
        advice = "Lower the learning rate, warm up for longer, clip gradients or use a wider precision."
        details = {
            "series": series.shown_as,
            "step": found.step,
            "time": found.time,
            "healthy_until": found.healthy_until,
        }
        return Found(Kind.DIVERGED, f"The loss {found.words}.", advice, details)

    def waste(self) -> Iterator[Found]:
        pace = self.leader
        is_stepping = bool(pace and pace["time"] - pace["last_step_at"] < max(2, self.patience / 4))
        if pace and is_stepping and pace["time"] - (pace["first_step_at"] or pace["time"]) >= self.patience:
            load = self._gpus("utilization_percent", self.patience)
            waiting = self._starved(load) or self._idle(load, self.patience)
            yield from filter(None, (waiting, self._slow(), self._throttled()))
        elif not pace and not self.job.spec.get("ports"):  # a notebook may wait for its user
            yield from filter(
                None,
                [self._idle(self._gpus("utilization_percent", DOUBT * self.patience), DOUBT * self.patience)],
            )

    @property
    def _series(self) -> Any:
        return Series.objects.filter(job=self.job, attempt=self.attempt.number)

    @cached_property
    def _looks(self) -> shares.Looks:
        return {int(rank): own for pace in self.paces for rank, own in pace["activities"].items()}

    def _gpus(self, name: str, seconds: float) -> dict[_Gpu, np.ndarray]:
        """Each GPU's readings, where they cover that time."""
        found = {}
        for series in self._series.filter(name=name, device__regex=r"^gpu\d+$", count__gte=seconds * 0.8):
            values = history.read([series], steps=Steps(series.last_step - seconds * 1000)).points["value"]
            if np.isfinite(values).all():
                found[_Gpu(series.replica, int(series.device[3:]))] = values
        return found

    def _name(self, gpu: _Gpu) -> str:
        return f"GPU {gpu.number}" + (f" of replica {gpu.replica}" if self.job.replica_count > 1 else "")

    def _idle(self, load: dict[_Gpu, np.ndarray], seconds: int) -> Found | None:
        if not (idle := [gpu for gpu, values in load.items() if values.max() < _IDLE_PERCENT]):
            return None
        which = ", ".join(map(self._name, idle)) if len(idle) <= 3 else count_of(len(idle), "GPU")
        summary = f"The job holds {which}, which did nothing for {format_duration(seconds)}."
        advice = "Check that the model is on the GPU and that there is a process for each, or take fewer."
        return Found(Kind.IDLE_GPU, summary, advice, {"gpus": [gpu._asdict() for gpu in idle]})

    def _starved(self, load: dict[_Gpu, np.ndarray]) -> Found | None:
        share = shares.loading(self._looks)
        if told := self._series.filter(shown_as="train/data_wait_share").first():
            points = history.latest(told, divergence.CONTEXT_POINTS)
            share = float(np.median(points["value"][points["time"] >= told.last_time - self.patience * 1000]))
        # A busy GPU is working through its queue meanwhile.
        if not share >= _STARVED_SHARE or any(values.mean() > _BUSY_PERCENT for values in load.values()):
            return None
        advice = "Give the loader more workers and CPUs, prepare the data ahead, or put it on a faster disk."
        return Found(
            Kind.STARVED_LOADER, f"Training waits for data {share:.0%} of the time.", advice, {"share": share}
        )

    def _slow(self) -> Found | None:
        advice = "Look at its share of the data, at what else runs on its node, and at its GPU's telemetry."
        if slow := shares.slow_rank(self._looks):
            rank, own, others = slow
            summary = f"Rank {rank} is slow: the others wait {others:.0%} of the time, and it {own:.0%}."
            return Found(Kind.SLOW_RANK, summary, advice, {"rank": rank})
        return None

    def _throttled(self) -> Found | None:
        for name, cause in _THROTTLES.items():
            for gpu, values in self._gpus(name, self.patience).items():
                if values.mean() > 0.9:
                    lasting, details = format_duration(self.patience), {"gpus": [gpu._asdict()]}
                    summary = f"{self._name(gpu)} has been slowed by {cause} for {lasting}."
                    return Found(Kind.THROTTLED_GPU, summary, "Have an admin look at the node.", details)
        return None
