"""A container of Apptainer or Pyxis. Both run it as the calling user, inside Slurm's limits."""

import os
from collections.abc import Mapping
from pathlib import Path

from training.supervisor import gpus
from training.supervisor.images import lent_python, login, names, options
from training.supervisor.images.container import Client, Container
from training.supervisor.launch import Image, Launch, SetupError
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch
from training.supervisor.view import Entry


def image_file(image: Image) -> Path:
    return Path(image.store, f"{image.digest.rpartition(':')[2]}.sif")


class UsersContainer(Container):
    def _client(self, launch: Launch, scratch: Scratch, events: Events, files: Mapping[str, str]) -> Client:
        # Their own /tmp and /dev/shm are small, or shared with the account's other jobs.
        os.mkdir(shared_memory := f"/dev/shm/{self._name}", 0o700)
        init, lent = lent_python.init()
        own = [("write", "/tmp", scratch.temp), ("write", "/dev/shm", shared_memory)]
        own += [("write", path, path) for path in gpus.fabric_nodes(launch)]
        entries = [*own, *lent, *options.view(launch, scratch, files)]
        # Nothing else, since the job would see it.
        variables = {name: value for name, value in os.environ.items() if name.startswith(("SLURM", "PATH"))}
        variables["HOME"] = f"{scratch.folder}/client"
        os.makedirs(variables["HOME"], exist_ok=True)
        if self._image.runtime == "apptainer":
            command = _apptainer(launch, self._image, entries)
            variables["APPTAINER_TMPDIR"] = variables["HOME"]
        else:
            command = _pyxis(launch, self._image, entries)
            variables |= lent_python.SHIELDS | {"NVIDIA_VISIBLE_DEVICES": ",".join(launch.gpus) or "void"}
            variables["ENROOT_CONFIG_PATH"] = variables["HOME"]
            _write_enroot_login(launch, self._image, variables["HOME"])
        return [*command, *init], ["rm", "-rf", shared_memory, f"{variables['HOME']}/.credentials"], variables

    def _ran_out_of_memory(self) -> bool:
        return False  # Slurm tells


def _apptainer(launch: Launch, image: Image, entries: list[Entry]) -> list[str]:
    # Without FUSE, only a setuid installation can mount the file.
    can_mount = os.access("/dev/fuse", os.R_OK | os.W_OK)
    return [
        *("apptainer", "--silent", "exec", "--containall", "--no-init", "--no-eval", "--no-home", "--pwd=/"),
        # A site may show every container its shared filesystems, and with them the home.
        *("--writable-tmpfs", "--no-mount=hostfs,bind-paths"),
        *([] if can_mount else ["--unsquash"]),
        *(["--nv"] if launch.gpus else []),
        # The supervisor can enter only a network that a user namespace owns.
        *(["--userns", "--net", "--network=none"] if launch.own_network else []),
        *(f"--env={variable}={value}" for variable, value in lent_python.SHIELDS.items()),
        *map(options.mount_option, entries),
        str(image_file(image)),
    ]


def _pyxis(launch: Launch, image: Image, entries: list[Entry]) -> list[str]:
    """A further step of the job, on this node."""
    for path in (path for entry in entries for path in entry[1:]):
        if any(character in ",:" or character.isspace() for character in path):
            raise SetupError(f"Pyxis cannot mount {path}, which has a comma, a colon or a space.")
    mounts = (f"{source}:{target}{'' if kind == 'write' else ':ro'}" for kind, target, source in entries)
    name = names.parse(image.name)
    registry = "" if name.registry == names.HUB else f"{name.registry}#"
    return [
        *("srun", "--overlap", "--nodes=1", "--ntasks=1", "--mpi=none", "--export=ALL"),
        *(f"--nodelist={os.environ['SLURMD_NODENAME']}", f"--cpus-per-task={launch.cpus}"),
        f"--container-image={registry}{name.path}:{name.digest or name.tag}",
        f"--container-mounts={','.join(mounts)}",
        f"--container-env={','.join([*lent_python.SHIELDS, 'NVIDIA_VISIBLE_DEVICES'])}",
        *("--no-container-mount-home", "--no-container-remap-root", "--no-container-entrypoint"),
        "--container-writable",
    ]


def _write_enroot_login(launch: Launch, image: Image, folder: str) -> None:
    secrets, registry = launch.secrets.set_up, names.parse(image.name).registry
    if login.PASSWORD in secrets:
        host = f"auth.{names.HUB}" if registry == names.HUB else registry.partition(":")[0]
        line = f"machine {host} login {secrets[login.USERNAME] or 'token'} password {secrets[login.PASSWORD]}"
        Path(folder, ".credentials").write_text(line + "\n")
