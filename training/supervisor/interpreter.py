"""Where this Python and Runyard's packages lie. Jobs run on the same ones."""

import os
import site
import sys

SUPERVISOR = os.path.dirname(os.path.realpath(__file__))
_ROOT = os.path.dirname(os.path.dirname(SUPERVISOR))
PACKAGES = {name: os.path.join(_ROOT, name) for name in ("runyard", "training")}
# A wheel has the BERT lab's scripts inside `training`, and a checkout beside it.
EXAMPLES = list(filter(os.path.isdir, [os.path.join(_ROOT, "examples/bert")]))


def supervisor_command(spool_folder: str | os.PathLike[str]) -> list[str]:
    return [sys.executable, "-E", "-P", os.path.join(SUPERVISOR, "__main__.py"), os.fspath(spool_folder)]


def user_packages() -> list[str]:
    """The folder of `pip install --user`, which a job with a home of its own would not find."""
    folder = site.getusersitepackages()
    return [folder] if folder in sys.path else []


def folders() -> list[str]:
    prefixes = [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix]
    return list(dict.fromkeys([*prefixes, *user_packages(), *PACKAGES.values(), *EXAMPLES]))
