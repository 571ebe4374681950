"""What the operating system knows of a mount."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from runyard.errors import RunyardError

DEVICE = Path("/dev/fuse")
_INSTEAD = "or copy the files with `runyard workspace download`"


def require() -> None:
    if sys.platform != "linux":
        return  # rclone says what is missing
    if not _fusermount():
        raise RunyardError(
            f"Mounting needs FUSE, which is not installed. Install the package fuse3, {_INSTEAD}."
        )
    try:
        os.close(os.open(DEVICE, os.O_RDWR))
    except OSError as error:
        if error.errno == errno.EACCES:  # a container's device filter answers EPERM
            raise RunyardError(
                f"Mounting needs {DEVICE}, which you may not open. Have its mode set to 666, {_INSTEAD}."
            ) from None
        raise unusable(f"{DEVICE}: {error.strerror}") from None


def unusable(cause: str) -> RunyardError:
    return RunyardError(
        f"Mounting needs FUSE, which cannot be used here ({cause}). Start a container with "
        f"`--device {DEVICE} --cap-add SYS_ADMIN`, {_INSTEAD}."
    )


def is_mounted(folder: Path) -> bool:
    """Also when the program behind the mount has died."""
    try:
        return folder.stat().st_dev != folder.parent.stat().st_dev
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED, errno.ENXIO)


def detach(folder: Path, even_if_busy: bool = False) -> None:
    if fusermount := _fusermount():
        command = [fusermount, "-uz" if even_if_busy else "-u", str(folder)]
    else:
        command = ["umount", *["-f"] * even_if_busy, str(folder)]
    ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if ended.returncode and is_mounted(folder):
        refuse_if_used(folder)
        raise RunyardError(f"Cannot unmount {folder}: {ended.stderr.strip()}")


def refuse_if_used(folder: Path) -> None:
    """Names the programs that have a file open in the folder or work in it, where /proc tells."""
    users = [name for process in Path("/proc").glob("[0-9]*") if (name := _user(process, folder))]
    if users:
        raise RunyardError(
            f"{folder} is in use by {', '.join(users)}. Close its files and leave the folder, then try again."
        )


def _user(process: Path, folder: Path) -> str | None:
    with suppress(OSError):  # another user's, or ended
        for link in [process / "cwd", *(process / "fd").iterdir()]:
            with suppress(FileNotFoundError):
                if link.readlink().is_relative_to(folder):
                    return (
                        f"{(process / 'comm').read_text(errors='replace').strip()} (process {process.name})"
                    )
    return None


def _fusermount() -> str | None:
    return shutil.which("fusermount3") or shutil.which("fusermount")
