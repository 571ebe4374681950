"""Build a job's view with bubblewrap."""

import os

from training.supervisor.launch import SetupError
from training.supervisor.namespaces import is_privileged
from training.supervisor.view import Entry

_WITH_SOURCE = {"read": "--ro-bind", "write": "--bind", "device": "--dev-bind", "link": "--symlink"}


def program() -> str | None:
    candidates = (os.path.join(folder, "bwrap") for folder in os.get_exec_path() if folder.startswith("/"))
    return next((path for path in candidates if os.access(path, os.X_OK)), None)


def spawn(view: list[Entry], command: list[str], variables: dict[str, str], own_network: bool) -> int:
    """Start `command` as process 1 of a sandbox. The returned child outlives everything in it."""
    bwrap = program()
    if bwrap is None:
        raise SetupError("bubblewrap is not installed")
    options = ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session"]
    if own_network:
        options.append("--unshare-net")
    if os.getuid() == 0:
        options += ["--cap-drop", "ALL"] if is_privileged() else ["--cap-drop", "ALL", "--unshare-user"]
    for kind, path, source in view:
        if kind in _WITH_SOURCE:
            options += [_WITH_SOURCE[kind], source, path]
        elif kind == "proc":
            options += ["--proc", path]
        elif kind == "dev":
            options += ["--dev", path, "--tmpfs", f"{path}/shm"]
        else:
            options += ["--tmpfs", path, "--remount-ro", path]
    options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
    # Standard input is the locked claim, which the job must not be able to unlock.
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    return os.posix_spawn(bwrap, [bwrap, *options, "--", *command], variables, file_actions=[no_input])
