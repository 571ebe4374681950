"""The replicas on this node. Their spools are all that it remembers, so the agent can restart at any time."""

import os
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jobs.agent.dataset_cache import DatasetCache
from jobs.executors.base import Phase, Status
from jobs.executors.local import LocalExecutor
from training.supervisor.launch import Launch, Secrets
from training.supervisor.removal import remove_tree
from training.supervisor.spool import Spool


class Replicas:
    def __init__(self, home: Path, cache: DatasetCache) -> None:
        self._home, self._folder, self._cache = home, home / "replicas", cache
        self._folder.mkdir(exist_ok=True)
        self.executor = LocalExecutor()
        self._removing: dict[int, threading.Thread] = {}
        # Those that wait for a dataset's copy.
        self.waiting: dict[int, dict[str, Any]] = {}

    def spool(self, replica: int) -> Spool:
        return Spool(self._folder / str(replica))

    def ids(self) -> set[int]:
        return {int(name) for name in os.listdir(self._folder) if name.isdecimal()}

    def status(self, replica: int) -> Status:
        return self.executor.poll([self.spool(replica)])[0]

    def start(self, replica: int, handed: dict[str, Any]) -> None:
        """To be repeated while the replica is `waiting`."""
        try:
            launch = Launch.from_json(handed["launch"], lambda: Secrets(**handed["secrets"]))
        except (TypeError, ValueError, KeyError):
            self.executor.refuse(
                self.spool(replica), "The node is older than the server. Ask an admin to upgrade it."
            )
            return
        self.waiting[replica] = handed
        in_use = self._mounted() if handed["cached"] else set()
        places = {
            source: self._cache.ready(source, size, in_use) for source, size in handed["cached"].items()
        }
        if None in places.values():
            return
        del self.waiting[replica]
        mounts = [replace(mount, source=places.get(mount.source) or mount.source) for mount in launch.mounts]
        hidden = [*launch.hidden, str(self._home), str(Path.home())]
        self.executor.start(self.spool(replica), replace(launch, mounts=mounts, hidden=hidden))

    def stop(self, replica: int) -> None:
        self.waiting.pop(replica, None)
        self.executor.stop(self.spool(replica))

    def discard(self, replica: int) -> bool:
        """For one that the server is done with. To be repeated until it says that no process is left."""
        self.waiting.pop(replica, None)
        self._removing = {key: thread for key, thread in self._removing.items() if thread.is_alive()}
        if replica in self._removing:
            return True
        spool = self.spool(replica)
        if self.status(replica).phase in (Phase.ALIVE, Phase.UNKNOWN):
            with suppress(OSError):
                spool.fence.touch()
            self.executor.stop(spool)
            return False
        self._removing[replica] = threading.Thread(target=self._remove, args=[spool], daemon=True)
        self._removing[replica].start()
        return True

    def _remove(self, spool: Spool) -> None:
        self.executor.cleanup(spool)
        remove_tree(spool.folder)

    def _mounted(self) -> set[str]:
        wanted = (each for handed in self.waiting.values() for each in handed["cached"].items())
        sources = {str(self._cache.entry(*each)) for each in wanted}
        for replica in self.ids():
            with suppress(OSError, ValueError, TypeError):
                sources |= {
                    mount.source for mount in Launch.from_json(self.spool(replica).launch.read_text()).mounts
                }
        return sources
