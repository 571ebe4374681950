"""NVML's GPU performance monitoring, on Hopper and newer. A reading is the mean between two samples."""

import math
from contextlib import suppress
from typing import Any

_MEBIBYTE = 1 << 20
# NVML's id for each, and the factor to our unit.
_METRICS = {
    "tensor_active_percent": (5, 1),
    "sm_active_percent": (2, 1),
    "pcie_send_bytes_per_second": (20, _MEBIBYTE),
    "pcie_receive_bytes_per_second": (21, _MEBIBYTE),
    "nvlink_receive_bytes_per_second": (60, _MEBIBYTE),
    "nvlink_send_bytes_per_second": (61, _MEBIBYTE),
}


def is_supported(nvml: Any, handle: Any) -> bool:
    with suppress(nvml.NVMLError):
        return bool(nvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
    return False


class Gpm:
    """Of a GPU, or of one of its MIG instances. Read it at least 100 ms apart, as NVML demands."""

    def __init__(self, nvml: Any, instance: int | None = None) -> None:
        self._nvml, self._instance = nvml, instance
        self._samples: list[Any] = []
        self._has_earlier = False

    def read(self, handle: Any) -> dict[str, float]:
        """Those that it has: none the first time."""
        nvml, had_earlier = self._nvml, self._has_earlier
        self._has_earlier = False
        with suppress(nvml.NVMLError):
            while len(self._samples) < 2:
                self._samples.append(nvml.nvmlGpmSampleAlloc())
            self._samples.reverse()
            if self._instance is None:
                nvml.nvmlGpmSampleGet(handle, self._samples[1])
            else:
                nvml.nvmlGpmMigSampleGet(handle, self._instance, self._samples[1])
            self._has_earlier = True
            if had_earlier:
                return self._between_samples()
        return {}

    def close(self) -> None:
        while self._samples:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlGpmSampleFree(self._samples.pop())

    def _between_samples(self) -> dict[str, float]:
        nvml = self._nvml
        request = nvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = nvml.NVML_GPM_METRICS_GET_VERSION, len(_METRICS)
        request.sample1, request.sample2 = self._samples
        for index, (number, _) in enumerate(_METRICS.values()):
            request.metrics[index].metricId = number
        nvml.nvmlGpmMetricsGet(request)
        return {
            name: round(metric.value * factor, 2)
            for (name, (_, factor)), metric in zip(_METRICS.items(), request.metrics, strict=False)
            if metric.nvmlReturn == nvml.NVML_SUCCESS and math.isfinite(metric.value)
        }
