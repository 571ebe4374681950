import json

import pytest
from django.utils import timezone

from jobs.pipelines import actions, advancing
from jobs.pipelines.glue import plan as glue
from jobs.pipelines.models import Pipeline
from jobs.pipelines.plan import plan
from jobs.pipelines.survey import survey
from jobs.runs import lifecycle
from jobs.telemetry.models import Series
from tests.support.trees import write_tree


class Played:
    """A pipeline whose jobs the test ends by hand."""

    def __init__(self, user, file, scheme=None):
        text = file if isinstance(file, str) else json.dumps(file)
        self.id = actions.start(user, glue.plan(user, text, scheme) if scheme else plan(user, text)).pk

    @property
    def row(self):
        return Pipeline.objects.get(pk=self.id)

    @property
    def cells(self):
        return survey(self.row).cells

    def states(self):
        return {f"{cell.step.name} {cell.checkpoint or ''}".strip(): cell.state for cell in self.cells}

    def job(self, step, checkpoint=None):
        return next(
            cell.job for cell in self.cells if (cell.step.name, cell.checkpoint) == (step, checkpoint)
        )

    def save(self, job, step, **params):
        files = {"weights": b"w"} | (
            {"checkpoint.json": json.dumps({"progress": {"params": params}}).encode()} if params else {}
        )
        write_tree(job.results.root / f"checkpoint-{step}", files)
        job.checkpoints.create(attempt=1, step=step, path=f"checkpoint-{step}", created_at=timezone.now())
        advancing.advance_all()

    def end(self, job, state="succeeded", score=None):
        if score is not None:
            names = dict.fromkeys(["name", "shown_as"], "eval/score")
            Series.objects.create(job=job, attempt=1, replica=0, is_latest=True, last_value=score, **names)
        assert lifecycle.move(job, "starting") and lifecycle.move(job, state)
        advancing.advance_all()


@pytest.fixture
def play(site):
    return lambda file, scheme=None: Played(site.owner, file, scheme)
