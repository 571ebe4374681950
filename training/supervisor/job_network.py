"""The network that a job is on, as its supervisor reaches it: the node's, or one of the job's own."""

import socket
from collections.abc import Mapping

from training.supervisor import outbound
from training.supervisor.dialler import Dialler
from training.supervisor.launch import Launch, SetupError
from training.supervisor.records import Events

OFFLINE = "The job is offline"


class JobNetwork:
    """Its helpers are the supervisor's children, so the sweep at the job's end takes them along."""

    def __init__(self, launch: Launch, mark: str, events: Events) -> None:
        self._launch, self._mark, self._events = launch, mark, events
        self._dialler: Dialler | None = None
        self._outbound: outbound.Outbound | None = None

    def equip(self, pid: int) -> None:
        """Join the bare namespace of this process, and give it a loopback and the launch's way out."""
        try:
            self._dialler = Dialler(pid)
        except OSError as error:
            raise SetupError(f"The job's own network could not be entered: {error}.") from None
        if not self._launch.outbound:
            return
        try:
            self._outbound = outbound.Outbound(self._launch.outbound, self._dialler.pid, self._mark)
        except OSError as error:
            self._events.notice("outbound", f"{OFFLINE}: {error}.")

    def open_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        if self._dialler:
            return self._dialler.open_socket(family, kind, protocol)
        if self._launch.own_network:
            raise OSError("The job's own network has not been entered.")
        return socket.socket(family, kind, protocol)

    def warn_of_loopback(self, variables: Mapping[str, str]) -> None:
        if self._launch.own_network and (names := outbound.pointing_at_loopback(variables)):
            self._events.notice(
                "loopback",
                f"A job with ports has a loopback of its own, so it cannot reach the node's through "
                f"{', '.join(names)}. Give an address that other machines could use.",
            )

    def check(self) -> None:
        """Tell the job's owner of a helper that has died."""
        if self._outbound and (failure := self._outbound.failure()):
            self._outbound.close()
            self._outbound = None
            self._events.notice("outbound", f"{OFFLINE} from now on: {failure}.")
        if self._dialler and self._dialler.has_died():
            self._events.notice(
                "dialler", "The process that leads into the job's network was killed, which closed its ports."
            )
