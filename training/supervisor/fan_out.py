"""Lets a job run commands on all its replicas. `fanout_program` is the job's side.

The job calls a Unix socket in its own folder and names a replica in four bytes. From there on it talks
to that replica's supervisor as to a `door`, which takes nothing but exec. The key stays out of the job.
"""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from training.supervisor import door, handshake, interpreter
from training.supervisor.guest import Guest, Refused, Terminal
from training.supervisor.launch import PEER_KEY, Launch, SetupError
from training.supervisor.scratch import Scratch
from training.supervisor.visit import Visit

# A replica may still be pulling its image when the first one is ready.
_PATIENCE_SECONDS = 1800


class FanOut:
    def __init__(self, launch: Launch, scratch: Scratch) -> None:
        self._launch, self._key = launch, launch.secrets.set_up.get(PEER_KEY, "")
        self.used_at = 0.0
        # What other replicas run here belongs in this replica's log.
        self.output, self._copy = os.pipe()
        os.set_blocking(self.output, False)
        os.mkdir(programs := f"{scratch.given}/bin")
        with open(f"{interpreter.SUPERVISOR}/fanout_program.py") as source:
            text = "#!/usr/bin/env python3\n" + source.read()
        for name in ("fanout", "bcprun"):
            with open(os.open(f"{programs}/{name}", os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
                file.write(text)
        scratch.programs.append(f"{scratch.given_in_job}/bin")
        scratch.variables["RUNYARD_FANOUT"] = f"{scratch.given_in_job}/fanout"
        self._inside = door.listen(f"{scratch.given}/fanout")
        self._outside = self._listen_to_peers() if launch.peers else None

    def open(self, admit: Callable[[list[str], Terminal | None], Guest]) -> None:
        self._admit = admit
        handshake.serve(self._inside, None, self._route)
        if self._outside:
            handshake.serve(self._outside, lambda: self._key, lambda line: self._run(line, self._log))

    def _listen_to_peers(self) -> socket.socket:
        own = self._launch.peers[self._launch.replica]
        try:
            return handshake.listen(own.address, own.port)
        except OSError as error:
            raise SetupError(
                f"The replica cannot listen on {own.address}:{own.port}: {error.strerror}."
            ) from None

    def _route(self, visitor: socket.socket) -> None:
        replica = int.from_bytes(handshake.read_exactly(visitor, 4), "big")
        if replica == self._launch.replica:
            return self._run(visitor, None)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while replica < len(self._launch.peers):
            peer = self._launch.peers[replica]
            try:
                line = handshake.call(peer.address, peer.port, self._key)
            except OSError as error:
                if isinstance(error, ConnectionRefusedError | TimeoutError) and time.monotonic() < deadline:
                    time.sleep(0.2)
                    continue
                return door.answer(visitor, error=f"Replica {replica} cannot be reached: {error}.")
            with line:
                return handshake.splice(visitor, line)
        return door.answer(visitor, error=f"The job has no replica {replica}.")

    def _run(self, visitor: socket.socket, on_output: Callable[[bytes], None] | None) -> None:
        try:
            guest = self._admit(door.read_request(visitor)["exec"], None)
        except Refused as refusal:
            return door.answer(visitor, error=str(refusal), code=refusal.code)
        with suppress(OSError):  # the visit notices that the visitor has left, and cleans up
            door.answer(visitor, ok=True)
        return Visit(visitor, guest, self._note_use, on_output).run()

    def _note_use(self) -> None:
        self.used_at = time.monotonic()

    def _log(self, data: bytes) -> None:
        os.write(self._copy, data)
