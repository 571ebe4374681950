import re
from pathlib import Path

from jobs.accounts import guesses
from jobs.storage import listings, volumes
from jobs.telemetry import comparison
from jobs.transfers import runner
from runyard.spec import documents, fields, model, pipeline, sweep
from runyard.spec.importing import recognition
from runyard.units import parse_bytes
from training.supervisor import code_archive, terminal
from training.supervisor.curves import points, printed, tail, tensorboard
from webapp import bodies
from webapp.api.pagination import NewestFirst


def test_the_manual_states_the_limits_that_the_code_has(settings):
    page = (Path(__file__).parents[3] / "docs/operations/limits.md").read_text()
    stated = re.findall(r"^\| [^|]+ \| ([0-9][^|]*) \|", page, re.MULTILINE)
    assert [parse_bytes(text) if "B" in text else int(text.replace(",", "")) for text in stated] == [
        *(documents.MAX_DOCUMENT_BYTES, documents.MAX_DEPTH, documents.MAX_NODES),
        *(documents.MAX_EXPANDED_CHARACTERS, fields.MAX_TEXT_BYTES, model.MAX_ITEMS, sweep.MAX_JOBS),
        *(pipeline.MAX_STEPS, recognition.MAX_CHARACTERS),
        *(bodies.MAX_BODY_BYTES, documents.MAX_DEPTH, NewestFirst.max_page_size),
        *(
            settings.RUNYARD_REQUESTS_PER_MINUTE,
            guesses.PER_CLIENT,
            comparison.MAX_JOBS,
        ),
        *(
            listings.MAX_FILES,
            volumes.MAX_DEPTH,
            settings.RUNYARD_ARCHIVE_LIMIT,
            settings.RUNYARD_CODE_LIMIT,
        ),
        *(code_archive.MAX_ENTRIES, runner.MAX_AT_ONCE),
        *(terminal.WIDTH, printed._MAX_LINE_LENGTH, tail.MAX_LINE_BYTES, points.MAX_SERIES),
        *(points.MAX_PRINTED_SERIES, points.MAX_NAME_LENGTH, points.MAX_TEXTS, points.MAX_TEXT_LENGTH),
        tensorboard.MAX_FILES,
    ]
