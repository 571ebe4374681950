"""The table of a GLUE pipeline: a row for each checkpoint, with its scores and their means."""

from dataclasses import dataclass
from statistics import fmean

from jobs.pipelines.models import Pipeline
from jobs.pipelines.survey import SETTLED, Cell
from jobs.runs.models import State
from jobs.telemetry.models import Series
from training.catalog.glue import LARGE_TASKS, SCORE, TASKS

MEANS = {"GLUE-Large": LARGE_TASKS, "GLUE-All": tuple(TASKS)}
COLUMNS = [*(task.title for task in TASKS.values()), *MEANS]


@dataclass(frozen=True)
class Score:
    value: float | None
    partial: bool
    """It has a value, but some of the tasks or seeds that belong in it have none."""
    cells: list[Cell]

    @property
    def awaited(self) -> str:
        """The state of what may still bring a value."""
        return next((cell.state for cell in self.cells if cell.state not in SETTLED), "")

    @property
    def is_missing(self) -> bool:
        return self.value is None and bool(self.cells) and not self.awaited


@dataclass(frozen=True)
class Row:
    checkpoint: str
    step: int | None
    scores: dict[str, Score]


def table(pipeline: Pipeline, cells: list[Cell]) -> list[Row] | None:
    """A score counts once its job has succeeded, since it is the last evaluation's and not the best."""
    if not pipeline.glue or not (tasks := pipeline.glue["tasks"]):
        return None
    own = [cell for cell in cells if cell.step.name in tasks and cell.group]
    succeeded = [cell.job_ids[-1] for cell in own if cell.state == State.SUCCEEDED]
    series = Series.objects.filter(
        job__in=succeeded, shown_as=SCORE, is_latest=True, last_value__isnull=False
    )
    values = dict(series.values_list("job", "last_value"))
    groups: dict[str, dict[str, list[Cell]]] = {}
    for cell in sorted(own, key=lambda cell: cell.checkpoint or 0):
        groups.setdefault(cell.group, {task: [] for task in TASKS})[tasks[cell.step.name]].append(cell)
    steps = {cell.group: cell.checkpoint for cell in own} | pipeline.glue["steps"]
    return [Row(name, steps[name], _scores(by_task, values)) for name, by_task in groups.items()]


def _scores(cells: dict[str, list[Cell]], values: dict[int, float | None]) -> dict[str, Score]:
    by_task = {
        task: _mean([Score(values.get(cell.job.pk) if cell.job else None, False, []) for cell in own], own)
        for task, own in cells.items()
    }
    means = {title: _mean([by_task[task] for task in tasks], []) for title, tasks in MEANS.items()}
    return {TASKS[task].title: score for task, score in by_task.items()} | means


def _mean(parts: list[Score], cells: list[Cell]) -> Score:
    if not (known := [part.value for part in parts if part.value is not None]):
        return Score(None, False, cells)
    return Score(fmean(known), len(known) < len(parts) or any(part.partial for part in parts), cells)
