"""A connection to a job's port, through its supervisor's door. Each request has its own."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from jobs.runs.models import Replica
from jobs.scheduler import dispatch

BLOCK_BYTES = 1 << 18
_PATIENCE_SECONDS = 15
# A door that hangs must not use up the threads that the dashboard's sockets need.
_dialling = ThreadPoolExecutor(8, "door")


class Upstream:
    """A bare socket, since an asyncio stream drops an app's early answer once a write to it has failed."""

    def __init__(self, door: socket.socket) -> None:
        door.setblocking(False)
        self._door, self._loop = door, asyncio.get_running_loop()
        self._early = b""

    @classmethod
    async def open(cls, replica: Replica, port: int) -> Self:
        """Raises OSError if nothing listens there."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            upstream = cls(
                await asyncio.get_running_loop().run_in_executor(_dialling, dispatch.door_of, replica)
            )
            try:
                await upstream._ask_for(port)
            except BaseException:
                upstream.close()
                raise
        return upstream

    async def read(self) -> bytes:
        if early := self._early:
            self._early = b""
            return early
        await asyncio.sleep(0)  # a socket that is always ready would keep everyone else waiting
        return await self._loop.sock_recv(self._door, BLOCK_BYTES)

    async def write(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._door, data)

    def close(self) -> None:
        self._door.close()

    async def _ask_for(self, port: int) -> None:
        await self.write(json.dumps({"port": port}).encode() + b"\n")
        received = b""
        while b"\n" not in received:
            if not (more := await self.read()):
                raise ConnectionError("the door was closed")
            received += more
        line, _, self._early = received.partition(b"\n")
        if error := json.loads(line).get("error"):
            raise ConnectionError(error)
