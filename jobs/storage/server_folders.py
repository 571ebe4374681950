"""Which of the server's own folders may be a dataset or a job's repository."""

import os
from pathlib import Path
from urllib.parse import unquote

from django.conf import settings

from jobs import home
from runyard.errors import SpecError


def allowed(path: str) -> Path:
    """The folder with its links resolved, if it lies under a configured root."""
    roots = [Path(os.path.realpath(root)) for root in settings.RUNYARD_DATASET_ROOTS]
    if not roots:
        raise _refusal("No folder may be registered. Start the server with RUNYARD_DATASET_ROOTS set.")
    if not path.startswith("/") or "\0" in path:
        raise _refusal("Give the full path, starting with a slash.")
    folder = Path(os.path.realpath(path))
    if not any(folder.is_relative_to(root) for root in roots):
        raise _refusal(
            f"{folder} is not under {' or '.join(map(str, roots))}, which RUNYARD_DATASET_ROOTS names."
        )
    server_home = home.current().root.resolve()
    if folder.is_relative_to(server_home):
        raise _refusal("Runyard's own files cannot become a dataset.")
    if any(private.is_relative_to(folder) for private in (server_home, Path.home().resolve())):
        raise _refusal("This would expose a whole home folder. Name the folder that holds the data.")
    if not os.path.isdir(folder):
        raise _refusal(f"{folder} is not a folder on the server.")
    return folder


def check_unmoved(registered: str) -> None:
    """The roots may have changed since it was registered, or a link may have taken the folder's place."""
    if str(allowed(registered)) != registered:
        raise _refusal(f"{registered} has become a link to another folder. Register it again.")


def allowed_repository(url: str) -> Path:
    """The folder with its links resolved, if it and all that git would read for it lie under a root."""
    path = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
    folder = _under_repository_roots(path.replace("\0", ""))
    # Git tries these as well, and follows what the files below name.
    pending, seen = [folder, folder / ".git", Path(f"{folder}.git"), Path(f"{folder}.git/.git")], set()
    while pending:
        if not os.path.exists(found := pending.pop()) or (found := _under_repository_roots(found)) in seen:
            continue
        seen.add(found)
        pending += [
            found / "objects",
            *(found.parent / line.removeprefix("gitdir: ") for line in _lines(found)),
        ]
        pending += [
            found / line for name in ("commondir", "info/alternates") for line in _lines(found / name)
        ]
    return folder


def _under_repository_roots(path: str | Path) -> Path:
    roots = [Path(os.path.realpath(root)) for root in settings.RUNYARD_REPOSITORY_ROOTS]
    folder = Path(os.path.realpath(path))
    if folder.is_relative_to(home.current().root.resolve()):
        message = "Runyard's own files cannot be a job's code."
    elif any(folder.is_relative_to(root) for root in roots):
        return folder
    else:
        message = (
            f"A repository on the server must lie under {' or '.join(map(str, roots))}."
            if roots
            else "A path on the server needs an admin to set RUNYARD_REPOSITORY_ROOTS."
        ) + " To send a folder of yours, use `runyard job run --code FOLDER`."
    raise SpecError({"code.repository": message})


def _lines(path: Path) -> list[str]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return []
    with open(path, "rb") as file:
        return os.fsdecode(file.read(65536)).splitlines()


def _refusal(message: str) -> SpecError:
    return SpecError({"path": message})
