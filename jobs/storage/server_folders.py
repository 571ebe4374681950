"""Which of the server's own folders may be a dataset."""

import os
from pathlib import Path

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


def _refusal(message: str) -> SpecError:
    return SpecError({"path": message})
