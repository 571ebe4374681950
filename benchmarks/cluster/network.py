"""A private network of namespaces. It needs root, and changes nothing in the machine's own network."""

import ctypes
import itertools
import os
import socket
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from training.supervisor import handshake

HUB_ADDRESS = "10.99.0.1"
_CLONE_NEWNET = 0x40000000


class Namespace:
    def __init__(self) -> None:
        # It lasts as long as this process, which ends with its input.
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self._inside = ThreadPoolExecutor(1, initializer=self._move_thread_in)

    def ip(self, *commands: str) -> None:
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def new_socket(self) -> socket.socket:
        return self._inside.submit(socket.socket).result()

    def close(self) -> None:
        self._inside.shutdown()
        self._holder.communicate()

    def _move_thread_in(self) -> None:
        with open(f"/proc/{self.pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(os.strerror(ctypes.get_errno()))


class Network:
    """A hub for the servers, and a namespace for each node on the hub's bridge."""

    def __init__(self, nodes: int) -> None:
        self.hub = Namespace()
        self.hub.ip(
            "link add switch type bridge", f"addr add {HUB_ADDRESS}/24 dev switch", "link set switch up"
        )
        self.nodes = [Namespace() for _ in range(nodes)]
        self._listeners: list[socket.socket] = []
        for index, node in enumerate(self.nodes):
            self.hub.ip(
                f"link add cable{index} type veth peer eth0 netns {node.pid}",
                f"link set cable{index} master switch up",
            )
            node.ip(f"addr add 10.99.0.{10 + index}/24 dev eth0", "link set eth0 up")

    def set_cable(self, node: int, plugged_in: bool) -> None:
        """Packets vanish, as behind a dead switch. The node's own link stays up."""
        self.hub.ip(f"link set cable{node} {'master switch' if plugged_in else 'nomaster'}")

    def balance(self, ports: Sequence[int], inside_port: int) -> int:
        """Spread connections from the nodes and from outside over the hub's ports. Returns the outer one."""
        turns = itertools.count()

        def attend(visitor: socket.socket) -> None:
            first = next(turns)
            for offset in range(len(ports)):
                with self.hub.new_socket() as server, suppress(ConnectionRefusedError):
                    server.connect(("127.0.0.1", ports[(first + offset) % len(ports)]))
                    for end in (visitor, server):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    return handshake.splice(visitor, server)
            return None

        self._listeners = [self.hub.new_socket(), socket.socket()]
        for listener, address in zip(
            self._listeners, [(HUB_ADDRESS, inside_port), ("127.0.0.1", 0)], strict=True
        ):
            listener.bind(address)
            listener.listen(512)
            handshake.serve(listener, None, attend)
        return self._listeners[1].getsockname()[1]

    def close(self) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        for namespace in (*self.nodes, self.hub):
            namespace.close()
