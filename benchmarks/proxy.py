"""What the port proxy adds to an app that is reached directly: python -m benchmarks.proxy"""

import argparse
import http.client
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from websockets.sync.client import ClientConnection, connect

from benchmarks.report import Row, figure, machine, table
from benchmarks.server import Server
from benchmarks.waiting import wait_until
from runyard.home import ADMIN_TOKEN_FILE

TARGET_MS = 10
# Longer than the proxy remembers who may enter, so that the request after it asks the database.
PAUSE_SECONDS = 1.1
BLOCK = bytes(1 << 20)
BLOCKS = 500
APP = Path(__file__).with_name("proxied_app.py").read_text()


class Way:
    """One way to the app, over a connection that is kept alive as a browser's is."""

    def __init__(self, port: int, host: str, headers: dict[str, str]) -> None:
        self._port, self._host, self._headers = port, host, headers
        self._http = http.client.HTTPConnection("127.0.0.1", port)

    def request(self, path: str = "/", blocks_up: int = 0, blocks_down: int = 0) -> float:
        """Seconds until the last byte."""
        headers = self._headers | {"Host": self._host, "Content-Length": str(blocks_up * len(BLOCK))}
        started = time.perf_counter()
        self._http.request("PUT" if blocks_up else "GET", path, [BLOCK] * blocks_up or None, headers)
        answer = self._http.getresponse()
        size = sum(map(len, iter(lambda: answer.read(len(BLOCK)), b"")))
        seconds = time.perf_counter() - started
        if (answer.status, size) != (200, blocks_down * len(BLOCK) or 1024):
            raise RuntimeError(f"{path} answered {answer.status} with {size} bytes.")
        return seconds

    def reconnect(self) -> None:
        self._http.close()
        self._http.connect()

    def socket(self) -> ClientConnection:
        line = socket.create_connection(("127.0.0.1", self._port))
        url = f"ws://{self._host}/socket"
        return connect(url, sock=line, additional_headers=self._headers, compression=None)


def round_trip(line: ClientConnection) -> float:
    started = time.perf_counter()
    line.send(BLOCK[:100])
    line.recv()
    return time.perf_counter() - started


def in_turns(count: int, *measures: Callable[[], float]) -> list[Sequence[float]]:
    """So that a busy moment costs each alike. The first turn does not count."""
    _, *turns = ([measure() for measure in measures] for _ in range(count + 1))
    return list(zip(*turns, strict=True))


def added(measure: str, direct: Sequence[float], proxied: Sequence[float], percentile: int = 50) -> Row:
    before, after = (1000 * statistics.quantiles(times, n=100)[percentile - 1] for times in (direct, proxied))
    row = figure(measure, after - before, "ms", under=TARGET_MS, decimals=2)
    return Row(measure, f"{row.result} added: {before:.2f} to {after:.2f}", row.target, row.missed)


def speed(measure: str, direct: Sequence[float], proxied: Sequence[float]) -> Row:
    before, after = (BLOCKS * len(BLOCK) / 1e6 / statistics.median(times) for times in (direct, proxied))
    return Row(measure, f"{after:,.0f} MB/s; directly {before:,.0f} MB/s")


def after_a_pause(way: Way) -> float:
    way.reconnect()
    time.sleep(PAUSE_SECONDS)
    return way.request()


def compare(direct: Way, by_cookie: Way, by_token: Way, requests: int) -> Iterator[Row]:
    plain, cookie, token = in_turns(requests, direct.request, by_cookie.request, by_token.request)
    yield added("A request with the cookie, median", plain, cookie)
    yield added("The same, p95", plain, cookie, 95)
    yield added("A request with a token, median", plain, token)
    paused = in_turns(15, lambda: after_a_pause(direct), lambda: after_a_pause(by_cookie))
    yield added("The first request after a pause, median", paused[0], paused[1])
    with direct.socket() as near, by_cookie.socket() as far:
        trips = in_turns(requests, lambda: round_trip(near), lambda: round_trip(far))
    yield added("A websocket round trip, median", trips[0], trips[1])
    by_cookie.reconnect()
    down = f"/blocks/{BLOCKS}"
    yield speed(
        "Download",
        *in_turns(5, lambda: direct.request(down, 0, BLOCKS), lambda: by_cookie.request(down, 0, BLOCKS)),
    )
    yield speed(
        "Upload", *in_turns(5, lambda: direct.request("/", BLOCKS), lambda: by_cookie.request("/", BLOCKS))
    )


@contextmanager
def app_outside_any_job() -> Iterator[Way]:
    """A second copy, since the job's own can be reached only through the proxy."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens() -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with subprocess.Popen([sys.executable, "-c", APP, str(port)]) as app:
        try:
            wait_until(listens, "the app to listen")
            yield Way(port, f"localhost:{port}", {})
        finally:
            app.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    requests = parser.parse_args().requests
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        app_outside_any_job() as direct,
    ):
        spec = {"name": "benchmark", "command": f"exec python -c {shlex.quote(APP)} 8888", "ports": [8888]}
        job = server.client.submit(spec)
        try:
            wait_until(lambda: server.client.job(job["id"])["ports"][0]["answering"], "the job to listen")
            url = urlsplit(job["ports"][0]["url"])
            token = (server.home / ADMIN_TOKEN_FILE).read_text().strip()
            by_cookie = Way(url.port or 80, url.netloc, {"Cookie": server.enter_port(url.netloc)})
            by_token = Way(url.port or 80, url.netloc, {"Authorization": f"Bearer {token}"})
            rows = list(compare(direct, by_cookie, by_token, requests))
        finally:
            server.client.kill(job["id"])
            server.client.wait(job["id"])
    print(f"{machine()}\n\n{table(rows)}")
    sys.exit(any(row.missed for row in rows))


if __name__ == "__main__":
    main()
