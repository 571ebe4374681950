"""A bad connection: a loopback proxy that counts bytes, and can drop or damage them."""

import socket
import threading
from contextlib import suppress


class Wire:
    """`up` is towards the server. A fault is set as `cut["up"] = N`, and happens once, after N more bytes."""

    def __init__(self, port):
        self.port, self.cut, self.flip = port, {}, {}
        self.carried = {"up": 0, "down": 0}
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                for way in (("up", near, far), ("down", far, near)):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, direction, source, sink):
        with suppress(OSError):
            while block := bytearray(source.recv(1 << 16)):
                if self._due(self.flip, direction, len(block)):
                    block[-1] ^= 1
                sink.sendall(block)
                self.carried[direction] += len(block)
                if self._due(self.cut, direction, len(block)):
                    break
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()  # or a sender whose window is full would never hear of it

    def _due(self, faults, direction, passed):
        if direction not in faults:
            return False
        faults[direction] -= passed
        return faults[direction] <= 0 and faults.pop(direction) is not None
