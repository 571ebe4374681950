"""Record some steps with PyTorch's profiler."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.profiler import ProfilerActivity, profile, record_function

from training.engine.console import say
from training.engine.world import World

# The first steps allocate memory and choose kernels, which no later one does.
WARM_UP_STEPS = 5


class Profiler:
    """Only the leader records: the ranks do the same work, and a trace is large."""

    def __init__(self, steps: int, start: int, end: int, results: Path, world: World) -> None:
        first = max(start, min(start + WARM_UP_STEPS, end - steps)) + 1
        self._steps = range(first, min(first + steps, end + 1)) if world.is_leader else range(0)
        self._folder = results / "traces"
        self._activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] * (world.device.type == "cuda"))]
        self._recording: profile | None = None

    @contextmanager
    def step(self, step: int) -> Iterator[None]:
        if step not in self._steps:
            yield
            return
        if self._recording is None:
            self._recording = profile(activities=self._activities)
            self._recording.start()
        with record_function(f"ProfilerStep#{step}"):
            yield
        if step == self._steps[-1]:
            self._recording.stop()
            self._save(self._recording)
            self._recording = None

    def _save(self, recording: profile) -> None:
        name = f"steps-{self._steps[0]}-{self._steps[-1]}.pt.trace.json.gz"
        try:
            self._folder.mkdir(exist_ok=True)
            draft = self._folder / ".unfinished.gz"
            recording.export_chrome_trace(str(draft))
            say(f"Saved the profile to {draft.rename(self._folder / name)}")
        except (OSError, RuntimeError) as error:
            say(f"The profile could not be saved, and training goes on: {error}")
