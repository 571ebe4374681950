"""`perian job create`."""

import re

from runyard.spec.importing.draft import Draft, whole
from runyard.spec.importing.options import Options

_SIZE = "Choose an instance that is large enough."
_ADVICE = {"--cores": _SIZE, "--memory": _SIZE, "--manifest": "A manifest is not read."}


def from_words(words: list[str], draft: Draft) -> None:
    options = Options(draft)
    options.read(words[2:], short={})
    image = options.one("--image")
    draft.set(
        name=re.split("[:@]", image.rpartition("/")[2])[0],  # Perian's jobs have none
        image=image,
        command=options.one("--command"),
        max_runtime=whole(options.one("--timeout")),
    )
    draft.instance = options.one("--instance-type-id")
    kind, count = options.one("--accelerator-type"), whole(options.one("--accelerators"))
    draft.set_gpus(1 if kind and count == "" else count, kind)
    options.report_rest(_ADVICE)
