"""Runs a recipe as a program: arguments in, exit code out."""

import sys
from collections.abc import Callable, Sequence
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
