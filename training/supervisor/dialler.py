"""Make sockets in another process's network namespace.

A process with threads cannot enter a user namespace, and none can leave one, so a forked helper enters
for good. A socket stays in the namespace where it was made, whoever then connects it.
"""

import fcntl
import os
import signal
import socket
import struct
import threading
from contextlib import suppress
from typing import NoReturn

from training.supervisor import namespaces

_REQUEST = struct.Struct("=iii")
_NS_GET_USERNS = 0xB701
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


class Dialler:
    def __init__(self, pid: int) -> None:
        """Brings the namespace's loopback up and frees its ports below 1024. Raises OSError."""
        self._lock = threading.Lock()
        self._line, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            # It is in the network namespace and in the user namespace that owns it.
            self.pid = os.fork()
            if not self.pid:
                _serve(far_end, pid)
        if (answer := self._line.recv(1000)) != b"ok":
            self.close()
            raise OSError(answer.decode(errors="replace") or "the helper that enters it died")

    def open_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        with self._lock:
            self._line.send(_REQUEST.pack(family, kind, protocol))
            answer, descriptors, _, _ = socket.recv_fds(self._line, 1000, 1)
        if not descriptors:
            raise OSError(answer.decode(errors="replace") or "No socket came from the job's network.")
        return socket.socket(family, kind, protocol, descriptors[0])

    def has_died(self) -> bool:
        try:
            return bool(os.waitpid(self.pid, os.WNOHANG)[0])
        except ChildProcessError:
            return True

    def close(self) -> None:
        self._line.close()
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


def _serve(line: socket.socket, pid: int) -> NoReturn:
    """Until the supervisor closes the line or dies."""
    try:
        # The job's grace period goes on after a shutdown has signalled every process.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        # A copy of the supervisor's end of init's socket would keep the job alive.
        os.closerange(3, line.fileno())
        os.closerange(line.fileno() + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        _enter(pid)
        _prepare()
        # Sockets need none, and pasta, having shed its own, could not look at a process that has more.
        namespaces.drop_capabilities()
        line.send(b"ok")
        while request := line.recv(_REQUEST.size):
            try:
                with socket.socket(*_REQUEST.unpack(request)) as made:
                    socket.send_fds(line, [b"\0"], [made.fileno()])
            except OSError as error:
                line.send(str(error).encode())
    except OSError as error:
        line.send(str(error).encode(errors="replace"))
    finally:
        os._exit(0)


def _enter(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
        raise OSError(f"process {pid} is on the node's own network")
    # Not the process's own user namespace: bubblewrap moves on into a second, which has no say here.
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        namespaces.join(owner)
    namespaces.join(network)


def _prepare() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    # This is the namespace's own setting. A job has no capabilities, so it could not listen on port 80.
    with suppress(OSError), open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "w") as setting:
        setting.write("0")
