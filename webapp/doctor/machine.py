"""What this machine can do for jobs."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pynvml
from django.conf import settings

from runyard.units import count_of
from training.supervisor import gpus, isolation, networking
from training.supervisor.images import runtimes
from webapp.doctor.results import Result, failure, ok, warning

PCI_DEVICES = Path("/sys/bus/pci/devices")
CDI_FOLDERS = [Path("/etc/cdi"), Path("/run/cdi")]
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


def sandbox() -> Iterator[Result]:
    try:
        found = isolation.detect(settings.RUNYARD_ISOLATION)
        network = networking.detect(found.mode, settings.RUNYARD_OUTBOUND)
    except ValueError as error:
        yield failure(str(error), "Correct or unset RUNYARD_ISOLATION and RUNYARD_OUTBOUND.")
        return
    if found.mode == "none":
        yield warning("Jobs run without one.", found.advice)
        return
    yield ok(f"A trial job ran in the mode {found.mode}.")
    if network.own_network and network.outbound:
        yield ok(f"A job with ports has a network of its own, with a way out through {network.outbound}.")
    else:
        lack = "are offline" if network.own_network else "get no network of their own"
        yield warning(f"Jobs with ports {lack}.", network.network_advice)
    if os.geteuid() == 0:
        yield warning("Jobs would run as root.", "Run the server as an ordinary user.")


def graphics_cards() -> Iterator[Result]:
    if found := gpus.discover():
        yield ok(", ".join(f"{count} × {name}" for name, count in Counter(gpu.name for gpu in found).items()))
        if _torch_is_for_cpus():
            yield warning(
                "torch is built without CUDA, so recipes cannot use them.",
                "Install a CUDA build of torch into the server's environment.",
            )
        return
    try:
        pynvml.nvmlInit()
        known = pynvml.nvmlDeviceGetCount()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if cards := _cards_on_the_bus():
            yield warning(
                f"This machine has {count_of(cards, 'NVIDIA card')}, but no driver answers: {error}.",
                "Install NVIDIA's driver, or reboot after upgrading it, until `nvidia-smi` works. "
                "Start a container with `--gpus all`.",
            )
            return
        known = 0
    if not known:
        yield ok("There is no NVIDIA GPU. Jobs run on CPUs.")
    elif (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        yield warning(
            f'CUDA_VISIBLE_DEVICES is "{visible}", which leaves none of {count_of(known, "GPU")}.',
            "Unset it, or name GPUs as `nvidia-smi -L` does.",
        )
    else:
        yield warning(
            "The driver knows GPUs, but none answers.", "Look for Xid errors in `dmesg`, and reboot."
        )


def containers() -> Iterator[Result]:
    try:
        found = runtimes.detect(settings.RUNYARD_CONTAINER_RUNTIME)
    except ValueError as error:
        yield failure(str(error), "Correct or unset RUNYARD_CONTAINER_RUNTIME.")
        return
    if "runtime" in found:
        yield ok(f"Images run on {found['runtime'].title()} {found['version']}.")
        if found["runtime"] == "podman" and gpus.discover() and not _podman_knows_gpus():
            yield warning(
                "Podman does not know the GPUs, so a job with an image cannot use them.",
                "Run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.",
            )
    elif settings.RUNYARD_CONTAINER_RUNTIME == "none":
        yield ok(found["cause"])
    else:
        yield warning(
            f"Jobs with an image cannot run here. {found['cause']}",
            "Install Podman, or give this user a Docker Engine.",
        )


def git() -> Iterator[Result]:
    if shutil.which("git"):
        yield ok("It is installed.")
    else:
        yield warning("Jobs cannot run from a repository.", "Install git.")


def _podman_knows_gpus() -> bool:
    for file in (file for folder in CDI_FOLDERS for file in folder.glob("*")):
        with suppress(OSError):
            if b"nvidia.com/gpu" in file.read_bytes():
                return True
    return False


def _cards_on_the_bus() -> int:
    count = 0
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            count += vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS)
    return count


def _torch_is_for_cpus() -> bool:
    """From its text, since importing torch takes seconds."""
    spec = find_spec("torch")
    version = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
    return bool(re.search(r"^cuda\b.*= None$", version, re.MULTILINE))
