"""Pass the control plane's hints to the channel layer."""

import asyncio
from typing import Any

from channels.layers import get_channel_layer

from jobs import hints

ALL_JOBS = "jobs"


def job_group(job_id: int) -> str:
    return f"job.{job_id}"


class Publisher:
    """Hints come from any thread, but the in-memory layer is safe only on the server's event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop

    def __enter__(self) -> None:
        hints.state_changed.connect(self._state_changed)
        hints.output_arrived.connect(self._output_arrived)

    def __exit__(self, *_: object) -> None:
        hints.state_changed.disconnect(self._state_changed)
        hints.output_arrived.disconnect(self._output_arrived)

    def _state_changed(self, job_id: int, **_: Any) -> None:
        self._send(job_group(job_id), state=True)
        self._send(ALL_JOBS, state=True)

    def _output_arrived(self, job_id: int, **_: Any) -> None:
        self._send(job_group(job_id), state=False)

    def _send(self, group: str, state: bool) -> None:
        sending = get_channel_layer().group_send(group, {"type": "hint", "state": state})
        asyncio.run_coroutine_threadsafe(sending, self.loop)
