"""What only the server can tell about a pretraining recipe's parameters, however the job was submitted."""

import posixpath

from django.conf import settings

from runyard.errors import SpecError
from runyard.spec import JobSpec
from runyard.spec.fields import is_within
from training.catalog.locations import split_location
from training.catalog.masked_lm import MaskedLMParams
from training.catalog.pretrain import PretrainParams


def check(params: PretrainParams | MaskedLMParams, spec: JobSpec) -> None:
    errors = {}
    approved = settings.RUNYARD_APPROVED_TOKENIZERS
    is_a_folder = params.tokenizer and (
        split_location(params.tokenizer)[0] or params.tokenizer.startswith(("/", "."))
    )
    if approved and params.tokenizer and not is_a_folder and params.tokenizer not in approved:
        errors["params.tokenizer"] = (
            f"This server's admins have approved only {', '.join(approved)}. "
            "Take one of them, or a folder with a vocabulary of your own."
        )
    if params.save_folder and not split_location(params.save_folder)[0]:
        kept = [spec.results, *(mount.target for mount in spec.workspaces if mount.mode == "rw")]
        start = spec.workdir or ("/" if spec.image or (spec.code and spec.code.has_files) else spec.results)
        path = posixpath.normpath(posixpath.join(start, params.save_folder))
        if params.save_folder.startswith("~") or not any(is_within(path, folder) for folder in kept):
            errors["params.save_folder"] = (
                f"A job keeps only what it writes under {' or '.join(kept)}. "
                "Give a folder there, mount a workspace for it, or give a store's URL."
            )
    if errors:
        raise SpecError(errors)
