"""Measure GPUs. A reading that the driver refuses is None, and the others go on."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from training.supervisor import gpus
from training.supervisor.meters import gpm
from training.supervisor.meters.dcgm import Dcgm

Readings = dict[str, float | None]

# Bits of NVML's clock event reasons. An idle card and an admin's clock settings are not throttling.
_THROTTLES = {"power_throttled": 0x4 | 0x80, "thermal_throttled": 0x20 | 0x40, "hardware_throttled": 0x8}
_NVLINK_COUNTERS = {"nvlink_send_bytes_per_second": 138, "nvlink_receive_bytes_per_second": 139}
_ALL_LINKS = 2**32 - 1
# Each of these calls watches the bus for 20 ms.
_PCIE_COUNTERS = {"pcie_send_bytes_per_second": 0, "pcie_receive_bytes_per_second": 1}
GPU_READINGS = (
    *("utilization_percent", "tensor_active_percent", "memory_bytes", "power_watts", "temperature_celsius"),
    *(*_PCIE_COUNTERS, *_NVLINK_COUNTERS, *_THROTTLES),
)


class GpuMeter:
    def __init__(self, uuids: Sequence[str]) -> None:
        self._uuids = uuids
        self._cards: list[_Card] = []
        self._nvml: Any = None
        self._dcgm: Dcgm | None = None

    def read(self) -> dict[str, Readings]:
        """By device: `gpu0` and so on in the order given, and `gpu0.mig0` for a MIG instance."""
        if self._uuids and self._nvml is None:
            self._nvml = gpus.connect()
            self._cards = [_Card(self._nvml, uuid) for uuid in self._uuids]
        devices = {}
        for position, card in enumerate(self._cards):
            own, instances = card.read()
            devices[f"gpu{position}"] = own
            devices |= {f"gpu{position}.mig{index}": readings for index, readings in instances.items()}
        if self._dcgm is None and (older := [card.uuid for card in self._cards if card.has_gpm is False]):
            self._dcgm = Dcgm(older)
        for uuid, percent in self._dcgm.read().items() if self._dcgm else ():
            if uuid in self._uuids:
                devices[f"gpu{self._uuids.index(uuid)}"]["tensor_active_percent"] = percent
        return devices

    def close(self) -> None:
        for card in self._cards:
            card.close()
        if self._dcgm:
            self._dcgm.close()
        if self._nvml:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()


class _Card:
    def __init__(self, nvml: Any, uuid: str) -> None:
        self._nvml, self.uuid = nvml, uuid
        self.has_gpm: bool | None = None
        self._gpm: dict[int | None, gpm.Gpm] = {}
        self._nvlink: dict[str, tuple[float, int]] = {}

    def read(self) -> tuple[Readings, dict[int, Readings]]:
        """Its own readings, and those of its MIG instances."""
        nvml, own = self._nvml, dict.fromkeys(GPU_READINGS)
        handle = self._tried(lambda: nvml.nvmlDeviceGetHandleByUUID(self.uuid)) if nvml else None
        if handle is None:
            return own, {}
        if self.has_gpm is None:
            self.has_gpm = gpm.is_supported(nvml, handle)
        own["utilization_percent"] = self._tried(lambda: nvml.nvmlDeviceGetUtilizationRates(handle).gpu)
        own["memory_bytes"] = self._memory(handle)
        own["power_watts"] = self._tried(lambda: nvml.nvmlDeviceGetPowerUsage(handle) / 1000)
        own["temperature_celsius"] = self._tried(
            lambda: nvml.nvmlDeviceGetTemperatureV(handle, nvml.NVML_TEMPERATURE_GPU),
            lambda: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU),
        )
        reasons = self._tried(
            lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
            lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
        )
        if reasons is not None:
            own |= {name: int(bool(reasons & bits)) for name, bits in _THROTTLES.items()}

        instances = dict(self._instances(handle))
        if instances and own["memory_bytes"] is None:  # under MIG, the whole card's takes privileges
            parts = [readings["memory_bytes"] for readings in instances.values()]
            own["memory_bytes"] = None if None in parts else sum(filter(None, parts))
        own |= {name: value for name, value in self._read_gpm(handle).items() if name in own}
        for name, counter in _PCIE_COUNTERS.items():
            if own[name] is None:
                with suppress(nvml.NVMLError):
                    own[name] = nvml.nvmlDeviceGetPcieThroughput(handle, counter) * 1024
        for name, counter in _NVLINK_COUNTERS.items():
            if own[name] is None:
                own[name] = self._nvlink_rate(handle, name, counter)
        return own, instances

    def close(self) -> None:
        for meter in self._gpm.values():
            meter.close()

    def _tried(self, *ways: Callable[[], Any]) -> Any:
        """The first answer. Drivers and bindings of different years name some calls differently."""
        for way in ways:
            with suppress(self._nvml.NVMLError, AttributeError):
                return way()
        return None

    def _memory(self, handle: Any) -> int | None:
        nvml = self._nvml
        # The first version counts what the driver reserves as used; nvidia-smi does not.
        return self._tried(
            lambda: nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2).used,
            lambda: nvml.nvmlDeviceGetMemoryInfo(handle).used,
        )

    def _read_gpm(self, handle: Any, instance: int | None = None) -> dict[str, float]:
        if not self.has_gpm:
            return {}
        return self._gpm.setdefault(instance, gpm.Gpm(self._nvml, instance)).read(handle)

    def _instances(self, handle: Any) -> Iterator[tuple[int, Readings]]:
        nvml = self._nvml
        if not self._tried(lambda: nvml.nvmlDeviceGetMigMode(handle)[0]):
            return
        # Several devices can be cut from one instance, which GPM can be asked about only once in 100 ms.
        activities: dict[int, dict[str, float]] = {}
        for index in range(self._tried(lambda: nvml.nvmlDeviceGetMaxMigDeviceCount(handle)) or 0):
            with suppress(nvml.NVMLError):  # an unused place
                part = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)
                if (instance := nvml.nvmlDeviceGetGpuInstanceId(part)) not in activities:
                    activities[instance] = self._read_gpm(handle, instance)
                activity = activities[instance]
                # MIG has no utilisation; the share of busy multiprocessors is the nearest thing.
                readings: Readings = {
                    "utilization_percent": activity.get("sm_active_percent"),
                    "tensor_active_percent": activity.get("tensor_active_percent"),
                    "memory_bytes": self._memory(part),
                }
                yield index, readings

    def _nvlink_rate(self, handle: Any, name: str, counter: int) -> float | None:
        nvml = self._nvml
        field = self._tried(lambda: nvml.nvmlDeviceGetFieldValues(handle, [(counter, _ALL_LINKS)])[0])
        if field is None or field.nvmlReturn != nvml.NVML_SUCCESS:
            return None
        now, kibibytes = time.monotonic(), field.value.ullVal
        earlier, self._nvlink[name] = self._nvlink.get(name), (now, kibibytes)
        if earlier is None or kibibytes < earlier[1]:
            return None
        return round((kibibytes - earlier[1]) * 1024 / (now - earlier[0]))
