"""The driver's Xid errors on a job's GPUs. They go to the kernel's log, which no job can read."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from training.supervisor import gpus
from training.supervisor.records import Events

# `diagnosis` looks for it.
NOTICE = "The GPU {gpu} reported Xid {number} in attempt {attempt}."
_MAX_AT_ONCE = 16


class Xids:
    def __init__(self, uuids: Sequence[str], attempt: int, events: Events) -> None:
        self._uuids, self._attempt, self._events = uuids, attempt, events
        self._nvml: Any = None
        self._sets: dict[str, Any] | None = None

    def check(self) -> None:
        """The first call only subscribes. It hangs if the driver does."""
        if self._sets is None:
            self._subscribe()
        for uuid, events in (self._sets or {}).items():
            with suppress(self._nvml.NVMLError):  # it times out once there are no more
                for _ in range(_MAX_AT_ONCE):
                    number = self._nvml.nvmlEventSetWait(events, 0).eventData
                    text = NOTICE.format(gpu=uuid, number=number, attempt=self._attempt)
                    self._events.notice(text, text)

    def _subscribe(self) -> None:
        self._nvml, sets = gpus.connect() if self._uuids else None, {}
        for uuid in self._uuids if self._nvml else ():
            with suppress(self._nvml.NVMLError):
                events, card = self._nvml.nvmlEventSetCreate(), self._nvml.nvmlDeviceGetHandleByUUID(uuid)
                self._nvml.nvmlDeviceRegisterEvents(card, self._nvml.nvmlEventTypeXidCriticalError, events)
                sets[uuid] = events
        self._sets = sets
