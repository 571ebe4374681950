"""From a launch to the runtime's command line. No variable of the job's is in it."""

import os
from collections.abc import Mapping

from training.supervisor import interpreter
from training.supervisor.images import lent_python, runtimes
from training.supervisor.launch import Image, Launch, Mount
from training.supervisor.scratch import INTERNAL, Scratch
from training.supervisor.view import Entry, given, mounted

# Podman's own limit of 2,048 counts threads, and a large job has more.
_ALWAYS = ("--pull=never", "--pids-limit=-1", "--no-healthcheck", "--log-driver=none", "--sig-proxy=false")
# init is process 1. It starts as user 0, and needs SETUID and SETGID only to become the server's user.
_INIT = ("--init=false", "--stop-timeout=0", "--user=0:0", "--userns=host", "--workdir=/")
# Relabelling for SELinux would change the mounted files for good.
_CONFINEMENT = ("--cap-drop=all", "--security-opt=no-new-privileges", "--security-opt=label=disable")


def run_command(
    launch: Launch, image: Image, scratch: Scratch, name: str, files: Mapping[str, str]
) -> list[str]:
    """`files` are further files of the node, by their place in the container."""
    init, lent = lent_python.init()
    entries = [*lent, *view(launch, scratch, files)]
    becomes_another = os.getuid() != 0 and not image.rootless
    capabilities = ["DAC_OVERRIDE", *(["SETUID", "SETGID"] if becomes_another else ["FOWNER"])]
    return runtimes.client(
        image,
        *("run", f"--name={name}", f"--label=runyard.job={launch.job}", *_ALWAYS, *_INIT, *_CONFINEMENT),
        *(f"--cap-add={capability}" for capability in capabilities),
        # It would pass on the server's proxies, passwords and all.
        *(["--http-proxy=false"] if image.runtime == "podman" else []),
        # The supervisor equips a bare network as it does a sandbox's. A bridge would be open to others.
        *("--uts=host", f"--network={'none' if launch.own_network else 'host'}"),
        *limits(launch, image),
        *devices(launch, image),
        *(f"--env={variable}={value}" for variable, value in lent_python.SHIELDS.items()),
        *map(mount_option, entries),
        *(f"--entrypoint={init[0]}", image.id, *init[1:]),
    )


def limits(launch: Launch, image: Image) -> list[str]:
    # Shared memory is taken only as it is used, and counts as the job's.
    memory = launch.memory_bytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    options = ["--ipc=private", f"--shm-size={memory}"]
    if launch.memory_bytes and "memory" in image.limits:
        options += [f"--memory={memory}", f"--memory-swap={memory}"]
    if "cpu" in image.limits:
        options.append(f"--cpus={min(launch.cpus, os.cpu_count() or 1)}")
    return options


def devices(launch: Launch, image: Image) -> list[str]:
    if launch.gpus and image.runtime == "docker":
        return [f'--gpus="device={",".join(launch.gpus)}"']
    # CUDA images ask for every GPU, and NVIDIA's hook would grant that.
    return ["--env=NVIDIA_VISIBLE_DEVICES=void", *(f"--device=nvidia.com/gpu={uuid}" for uuid in launch.gpus)]


def view(launch: Launch, scratch: Scratch, files: Mapping[str, str]) -> list[Entry]:
    made = ["hosts", *(["resolv.conf"] if launch.own_network else [])]
    entries = [
        ("read", lent_python.HAND_OVER, f"{scratch.folder}/hand-over"),
        *(("read", f"/etc/{name}", f"{scratch.folder}/{name}") for name in made),
        *given(scratch),
        *(("read", f"{INTERNAL}/python/{name}", folder) for name, folder in interpreter.PACKAGES.items()),
        *(("read", f"{INTERNAL}/examples/bert", folder) for folder in interpreter.EXAMPLES),
        *(("read", target, source) for target, source in files.items()),
    ]
    hidden = {*map(os.path.realpath, launch.hidden), os.path.dirname(scratch.folder)} - {"/"}
    for mount in (Mount(launch.cache, scratch.cache_in_job, True, ""), launch.results, *launch.mounts):
        entries += mounted(mount, hidden)
    # Podman would fill a tmpfs with what it covers, so a blank is an empty folder.
    return [(kind, target, source or f"{scratch.folder}/root") for kind, target, source in entries]


def mount_option(entry: Entry) -> str:
    kind, target, source = entry
    fields = ["type=bind", f"source={source}", f"target={target}"]
    if kind != "write":
        fields.append("readonly")
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)
