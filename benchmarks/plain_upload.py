"""The peer of an upload: the standard library streams one file over HTTP into another, and checks nothing."""

import http.client
import multiprocessing
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

BLOCK_BYTES = 1 << 20


def time_upload(source: Path, target: Path) -> float:
    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self) -> None:
            left = int(self.headers["Content-Length"])
            with target.open("wb") as file:
                while block := self.rfile.read(min(left, BLOCK_BYTES)):
                    left -= file.write(block)
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server, source.open("rb") as file:
        receiver = multiprocessing.get_context("fork").Process(target=server.handle_request)
        receiver.start()
        started = time.perf_counter()
        sender = http.client.HTTPConnection("127.0.0.1", server.server_port, blocksize=BLOCK_BYTES)
        sender.request("PUT", "/", file, {"Content-Length": str(source.stat().st_size)})
        sender.getresponse()
        seconds = time.perf_counter() - started
        receiver.join()
    if target.stat().st_size != source.stat().st_size:
        raise RuntimeError("The plain upload did not arrive whole.")
    return seconds
