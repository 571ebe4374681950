"""Deletes a pretraining job's own copy of a checkpoint, once it is in the store and nothing needs it."""

from contextlib import suppress

from jobs.pipelines.glue.pretraining import STEP
from jobs.pipelines.models import Pipeline
from jobs.pipelines.survey import Survey
from jobs.runs.models import Checkpoint, State
from jobs.telemetry.models import Text
from runyard.errors import RunyardError
from training.catalog.masked_lm import SENT


def prune(pipeline: Pipeline, found: Survey) -> None:
    if not pipeline.glue or (keep := pipeline.glue["keep"]) is None:
        return
    [pretraining] = [cell for cell in found.cells if cell.step.name == STEP]
    if pretraining.state != State.SUCCEEDED:
        keep = max(1, keep)  # to resume from
    # Those that it has not surveyed yet are needed too.
    scored = {cell.checkpoint for cell in found.cells}
    scored -= {cell.checkpoint for cell in found.cells if cell.state != State.SUCCEEDED}
    sent = set(Text.objects.filter(job__in=pretraining.job_ids, name=SENT).values_list("job", "step"))
    saved = Checkpoint.objects.filter(job__in=pretraining.job_ids).select_related("job").reverse()
    for each in saved[keep:]:
        is_done = each.step in scored or [each.job_id, each.step] in pipeline.passed_over
        if (each.job_id, each.step) in sent and (is_done or pipeline.glue["scheme"] == "pretrain"):
            # Moved first, so that nobody finds half a folder under its real name.
            aside = f".{each.path}.old"
            with suppress(OSError, RunyardError):
                each.job.results.move(each.path, aside)
            with suppress(OSError, RunyardError):  # also what a crash left between the two
                each.job.results.remove(aside)
