"""The channel layer of a server that is one process."""

import time
from contextlib import suppress
from typing import Any

from channels.exceptions import ChannelFull
from channels.layers import InMemoryChannelLayer

_SWEEP_SECONDS = 1.0


class LocalLayer(InMemoryChannelLayer):
    """Channels' own sweeps every channel at each message, which with hundreds of sockets fills a core."""

    _sweep_at = 0.0

    async def group_send(self, group: str, message: dict[str, Any]) -> None:
        self._clean_expired()
        for channel in list(self.groups.get(group, ())):
            with suppress(ChannelFull):  # it is only a hint
                await self.send(channel, message)

    def _clean_expired(self) -> None:
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
            super()._clean_expired()
