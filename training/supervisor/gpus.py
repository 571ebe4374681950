"""NVIDIA GPUs, through NVML. With no binding or no driver there are none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from training.supervisor.launch import Launch, SetupError

_FABRIC = "/dev/infiniband"
_SHARED_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    # 0 where NVML does not say, as on cards that share the host's memory.
    memory_bytes: int


def discover() -> list[Gpu]:
    """The GPUs that the operator's CUDA_VISIBLE_DEVICES leaves. Numbers in it are nvidia-smi's."""
    found = []
    with _session() as nvml:
        if nvml is None:
            return []
        with suppress(nvml.NVMLError):
            for index in range(nvml.nvmlDeviceGetCount()):
                # One card that has fallen off the bus must not hide the others.
                with suppress(nvml.NVMLError):
                    handle, memory = nvml.nvmlDeviceGetHandleByIndex(index), 0
                    with suppress(nvml.NVMLError):
                        memory = nvml.nvmlDeviceGetMemoryInfo(handle).total
                    found.append(
                        Gpu(index, nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle), memory)
                    )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return found if visible is None else _select(found, visible)


def _select(found: list[Gpu], visible: str) -> list[Gpu]:
    """As CUDA reads it: numbers or beginnings of UUIDs, up to the first that names no single GPU."""
    chosen = []
    for word in map(str.strip, visible.split(",")):
        named = [
            gpu
            for gpu in found
            if word == str(gpu.index) or (word[:4] == "GPU-" and gpu.uuid.startswith(word))
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def device_nodes(uuids: Sequence[str], dev: str = "/dev") -> list[str]:
    """The device files that a job needs for these GPUs, and no other GPU's."""
    if not uuids:
        return []
    names = list(_SHARED_NODES)
    with _session() as nvml:
        if nvml is None:
            raise SetupError("The job was assigned GPUs, but the NVIDIA driver does not answer.")
        for uuid in uuids:
            try:
                handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
                with suppress(nvml.NVMLError_NotSupported):  # WSL has only /dev/dxg
                    names.append(f"nvidia{nvml.nvmlDeviceGetMinorNumber(handle)}")
            except nvml.NVMLError as error:
                raise SetupError(f"The assigned GPU {uuid} cannot be used: {error}.") from None
    if os.path.exists(f"{dev}/nvidiactl") and not os.path.exists(f"{dev}/nvidia-uvm"):
        # CUDA makes this node on first use with a setuid program, which cannot work in a sandbox.
        with suppress(OSError):
            os.waitpid(os.posix_spawnp("nvidia-modprobe", ["nvidia-modprobe", "-u", "-c=0"], {}), 0)
    return [path for name in names if os.path.exists(path := f"{dev}/{name}")]


def fabric_nodes(launch: Launch) -> list[str]:
    """InfiniBand's devices, for a job across Slurm's nodes. Without them NCCL would fall back to TCP."""
    return [_FABRIC] if launch.hosting and launch.peers and os.path.isdir(_FABRIC) else []


def connect() -> Any:
    """The initialised binding, or None."""
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


@contextmanager
def _session() -> Iterator[Any]:
    nvml = connect()
    try:
        yield nvml
    finally:
        if nvml:
            with suppress(nvml.NVMLError):
                nvml.nvmlShutdown()
