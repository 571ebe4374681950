"""torchrun, with a pipe for each rank and the exit code of the rank that failed first.

Runs inside the job as a plain file and imports nothing of Runyard's, because `training` may be the
user's own module there. It keeps to Python 3.8, which an image may have.
Arguments: KIND PIPES TORCHRUN_OPTION... -- SCRIPT_OR_MODULE ARGUMENT...
"""

from __future__ import annotations

import logging
import os
import signal
import sys
from glob import glob
from importlib.util import find_spec
from types import FrameType

# torch's @record would write an exception's text, secrets and all, to the error file. It is printed anyway.
_BY_SHELL = ["/bin/sh", "-c", 'export TORCHELASTIC_ERROR_FILE=; exec "$@" >"$0/$LOCAL_RANK" 2>&1']
# The same, more slowly, for an image that has no shell.
_BY_PYTHON = [
    *(sys.executable, "-I", "-c"),
    "import os, sys; pipe = os.open(sys.argv[1] + '/' + os.environ['LOCAL_RANK'], os.O_WRONLY); "
    "os.dup2(pipe, 1); os.dup2(pipe, 2); "
    "os.execve(sys.argv[2], sys.argv[2:], dict(os.environ, TORCHELASTIC_ERROR_FILE=''))",
]
_HAS_SAFE_PATH, _OLDEST_FOR_RECIPES = (3, 11), (3, 10)
# Like `-P -m`, this keeps the working directory's modules from hiding those of a recipe.
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def main(kind: str, pipes: str, *arguments: str) -> int:
    try:
        from torch.distributed import run
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    except ModuleNotFoundError as error:
        remedy = "Add torch to the image or the requirements, or run Python with a command."
        return _refuse(pipes, f"{sys.executable} cannot run torchrun: {error}. {remedy}")

    divider = arguments.index("--")
    program = arguments[divider + 1 :]
    if kind == "module":
        if lacking := _lacking_for_recipes():
            remedy = "Choose another image, or add what it lacks to the requirements."
            return _refuse(pipes, f"Recipes need {lacking}, which {sys.executable} does not have. {remedy}")
        _keep_recipes_importable()
        os.environ["RUNYARD_FAILURE_PIPE"] = f"{pipes}/failure"
        program = (*(("-P", "-m") if sys.version_info >= _HAS_SAFE_PATH else ("-c", _RUN_MODULE)), *program)
    else:
        _let_own_modules_win()
    given = [*arguments[:divider], "--rdzv-backend=static", "--monitor-interval=0.05", "--no-python"]
    into_own_pipe = _BY_SHELL if os.path.exists("/bin/sh") else _BY_PYTHON
    options = run.parse_args([*map(_with_underscores, given), into_own_pipe[0]])
    # Set after parsing, or argparse would take some of the script's flags for short forms of its own.
    options.training_script_args = [*into_own_pipe[1:], pipes, sys.executable, *program]
    if hasattr(options, "signals_to_handle") and hasattr(os, "waitid"):
        options.signals_to_handle = "SIGINT,SIGHUP,SIGQUIT"
        signal.signal(signal.SIGTERM, _wait_for_ranks)

    # torchrun's line about a failure names our /bin/sh and would follow the real error. We report the rank.
    launcher_log = logging.getLogger("torch.distributed.elastic.multiprocessing.api")
    launcher_log.addFilter(lambda record: not str(record.msg).startswith("failed (exitcode"))
    try:
        run.run(options)
    except ChildFailedError as error:
        # They are listed as they were noticed. Their timestamps are whole seconds, too coarse to sort by.
        # A rank that loses its peer raises or aborts, so one that died of another signal came first.
        aftermath = (-signal.SIGTERM, -signal.SIGABRT)
        rank, failure = min(
            error.failures.items(), key=lambda each: each[1].exitcode >= 0 or each[1].exitcode in aftermath
        )
        with open(f"{pipes}/failure", "w") as report:
            report.write(f"{rank} {failure.exitcode}\n")
        return failure.exitcode if failure.exitcode > 0 else 128 - failure.exitcode
    return 0


def _refuse(pipes: str, message: str) -> int:
    with open(f"{pipes}/failure", "w") as report:
        report.write(f"setup {message}\n")
    return 1


def _lacking_for_recipes() -> str:
    if sys.version_info < _OLDEST_FOR_RECIPES:
        return "Python {}.{} or later".format(*_OLDEST_FOR_RECIPES)
    needed = ("transformers", "pyarrow", "pydantic", "tensorboard")
    return ", ".join(name for name in needed if not find_spec(name))


def _with_underscores(option: str) -> str:
    """Every torch takes these, and one before 2.0 no others."""
    name, equals, value = option[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"


def _wait_for_ranks(number: int, frame: FrameType | None) -> None:
    """A stop signals every rank itself. torchrun would signal them again and cut their grace to 30 s."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        os._exit(128 + number)


def _let_own_modules_win() -> None:
    """A script in a subfolder would get Runyard's `training`, not the one in the working directory."""
    if any(glob(f"{name}.py") or glob(f"{name}/*.py") for name in ("training", "jobs", "webapp")):
        os.environ["PYTHONPATH"] = ":".join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))


def _keep_recipes_importable() -> None:
    """A `training` module on the job's PYTHONPATH would win over the one that holds the recipes."""
    os.environ["PYTHONPATH"] = ":".join(
        folder
        for folder in os.environ.get("PYTHONPATH", "").split(":")
        if not os.path.exists(os.path.join(folder, "training.py"))
        and not os.path.exists(os.path.join(folder, "training", "__init__.py"))
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
