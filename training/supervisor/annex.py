"""A second sandbox with the job's files, on the node's network.

A replica with ports has a network of its own, which keeps JupyterLab behind sign-in and the other
replicas out. What it fans out to itself runs here, where they can reach it.
"""

import os
import select
import time
from dataclasses import replace

from training.supervisor import prepare
from training.supervisor.guest import Guest, Terminal
from training.supervisor.launch import WAIT_FOR_EVER, Launch, SetupError
from training.supervisor.records import Events
from training.supervisor.scratch import Scratch


class Annex:
    def __init__(self, launch: Launch, scratch: Scratch, events: Events) -> None:
        """This forks, so it comes before any thread."""
        waiting = replace(launch, command=WAIT_FOR_EVER, args=[], own_network=False, ports=[], outputs=[])
        self._keeper = prepare.start(waiting, scratch.for_annex(), events)
        while self._keeper.connected:
            select.select([self._keeper.control], [], [])
            heard = dict(self._keeper.reports())
            if "started" in heard:
                return
            if "setup" in heard:
                self.close()
                raise SetupError(heard["setup"])
        raise SetupError(f"The sandbox for fanned-out commands could not be set up: {self._keeper.errors()}")

    def admit(self, argv: list[str], terminal: Terminal | None) -> Guest:
        return self._keeper.admit(argv, terminal)

    def pids(self) -> list[int]:
        return self._keeper.pids() if os.path.exists(f"/proc/{self._keeper.pid}") else []

    def close(self) -> None:
        self._keeper.kill()
        while not self._keeper.sweep():
            time.sleep(0.002)
