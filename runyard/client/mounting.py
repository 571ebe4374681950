from typing import TYPE_CHECKING

from runyard.client.connection import PathLike
from runyard.client.storage import Storage
from runyard.errors import RunyardError, SpecError

if TYPE_CHECKING:
    from runyard.mounts.mount import Mount


class Mounting(Storage):
    def mount_workspace(
        self, name: str, folder: PathLike, *, mode: str = "rw", team: str | None = None
    ) -> "Mount":
        """Show a workspace in a folder of this machine. Needs rclone and FUSE.

        The mount outlives this program, unless it is used in a `with` block.
        """
        from runyard.mounts.mount import Mount
        from runyard.mounts.rclone import Remote

        if mode.lower() not in ("rw", "ro"):
            raise SpecError({"mode": f'"{mode}" is neither rw nor ro.'})
        writable = mode.lower() == "rw"
        workspace = self._named("workspace", name, team)
        answer = self._request("OPTIONS", f"workspaces/{workspace['id']}/dav/")
        if writable and "PUT" not in answer.headers.get("Allow", ""):
            raise RunyardError(
                f"You can read the workspace {name}, but not change it. Mount it with --mode ro."
            )
        authorization = self._http.headers["Authorization"]
        mount = Mount(folder)
        mount.start(
            Remote(workspace["name"], str(answer.url), workspace["created_at"], writable, authorization)
        )
        return mount

    def unmount_workspace(self, folder: PathLike, *, force: bool = False) -> None:
        """Waits until what was written has reached the server. `force` leaves it to the next mount."""
        from runyard.mounts.mount import Mount

        Mount(folder).unmount(force=force)
