"""Tell the owner of a job whose script does not exist what to give instead."""

import os

from training.supervisor.command import with_host_paths
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Launch, SetupError
from training.supervisor.near_paths import near_match
from training.supervisor.paths import is_within


def check(launch: Launch) -> None:
    """Where the mounts can tell, this spares the wait for an environment. init finds the rest."""
    if launch.script is None:
        return
    seen = with_host_paths(launch) if launch.isolation == "none" else launch
    files = JobFiles([seen.results, *seen.mounts], launch.hidden)
    try:
        path = files.resolve(_path(seen))
        if files.mount_of(path):
            with files.opened(path):
                return
    except (FileNotFoundError, NotADirectoryError):
        raise SetupError(f"The script {_path(launch)} does not exist. {advice(launch)}") from None
    except OSError:
        return


def advice(launch: Launch) -> str:
    path, code = _path(launch), launch.code
    files = JobFiles(launch.mounts, launch.hidden)
    # The code comes first, so that a large dataset cannot use up the search.
    roots = [*([code.target] if code else []), *(each.target for each in launch.mounts if each.variable)]
    if near := near_match(files, path, roots):
        relative = code and is_within(near, launch.workdir)
        return f"Did you mean {os.path.relpath(near, launch.workdir) if relative else near}?"
    if code and code.repository:
        return f"{code.target} holds commit {code.commit[:10]}: is the script committed and pushed?"
    if code:
        return f"The folder that was sent is at {code.target}, without what its .gitignore leaves out."
    if mount := files.mount_of(path):
        return f"Upload it to what is mounted at {mount.target}, or correct the path."
    if launch.image:
        return "Give its path in the image or in a mount, or send your folder with --code."
    return (
        f"A job sees only its code and mounts, and starts in {launch.workdir}: give a repository, "
        "send your folder with --code, or mount a workspace that has the script."
    )


def _path(launch: Launch) -> str:
    return os.path.normpath(os.path.join(launch.workdir or "/", launch.script or ""))
