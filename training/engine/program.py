"""Runs a recipe as a program: arguments in, exit code out."""

import json
import os
import select
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
import transformers

from training.engine.arguments import Params, parse_arguments
from training.engine.console import UserError, brief
from training.engine.world import SharedError, World, join


def run_program(
    recipe: Callable[[Params, Path, World], None], kind: type[Params], argv: Sequence[str] | None = None
) -> int:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        with join() as world:
            try:
                with world.together():
                    params, results = parse_arguments(kind, argv)
                recipe(params, results, world)
            except SharedError as error:
                if world.is_leader:
                    _complain(str(error))
                # torchrun kills the rest when one process exits, so none leaves before the line is out.
                world.gather(None)
                return error.exit_code
    except UserError as error:
        _complain(str(error))
        return error.exit_code
    except torch.OutOfMemoryError as error:
        _complain(f"Out of memory; lower micro_batch_size or max_length. {brief(error)}")
        return 1
    return 0


def _complain(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr, flush=True)
    # It becomes the job's message. Whole or not at all, since half a secret would not be masked.
    report = f"{message}\0".encode(errors="replace")
    if (pipe := os.environ.get("RUNYARD_FAILURE_PIPE")) and len(report) <= select.PIPE_BUF:
        with suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as file:
            file.write(report)
    # torchrun follows a failure with a long summary; this puts the cause at its end, where people look.
    if summary := os.environ.get("TORCHELASTIC_ERROR_FILE"):
        cause = {"message": message, "extraInfo": {"py_callstack": message, "timestamp": int(time.time())}}
        with suppress(OSError):
            Path(summary).write_text(json.dumps({"message": cause}))
