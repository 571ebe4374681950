"""Jobs that log at a steady pace: what one costs, and what fifty do to a server with 200 sockets open."""

import asyncio
import json
import statistics
import time
from itertools import cycle
from pathlib import Path

import psutil
from websockets.asyncio.client import connect

from benchmarks import footprint
from benchmarks.monitoring.side_by_side import p95
from benchmarks.report import Row, figure
from benchmarks.server import Server
from benchmarks.waiting import wait_until

JOBS, SOCKETS_EACH, CLIENTS, SECONDS = 50, 4, 20, 120
SERIES, STEPS_PER_SECOND = 10, 10
SCRIPT = f"""
import os, random, sys, time
from runyard import track
print("ready")
while not os.path.exists("go"):
    time.sleep(0.5)
began = time.monotonic() + random.random()
for step in range(int(sys.argv[1]) * {STEPS_PER_SECOND}):
    time.sleep(max(0, began + step / {STEPS_PER_SECOND} - time.monotonic()))
    track.log({{f"m{{index}}": random.random() for index in range({SERIES})}}, step)
    if step % {STEPS_PER_SECOND} == 0:
        print("step", step, "| loss", random.random())
"""


def _ready(server: Server, count: int, seconds: int) -> list[int]:
    spec = {"name": "steady", "command": f'exec python -c "$SOURCE" {seconds}', "env": {"SOURCE": SCRIPT}}
    jobs = [server.client.submit(spec)["id"] for _ in range(count)]
    wait_until(lambda: all("ready" in server.log(job) for job in reversed(jobs)), "the jobs to start")
    return jobs


def _go(server: Server, jobs: list[int]) -> None:
    for job in jobs:
        (server.home / f"jobs/{job}/results/go").touch()


def supervisor(folder: Path) -> list[Row]:
    with Server(folder) as server:
        (job,) = _ready(server, 1, 40)
        _go(server, [job])
        time.sleep(5)
        (pid_file,) = server.home.glob(f"jobs/{job}/**/supervisor.pid")
        process = psutil.Process(int(pid_file.read_text()))
        before = footprint.cpu_seconds(process)
        time.sleep(30)
        percent, size = 100 * (footprint.cpu_seconds(process) - before) / 30, process.memory_info().rss
        server.client.wait(job)
    return [
        figure("Supervisor at 100 points/s: CPU", percent, "% of a core", under=2, decimals=1),
        figure("Supervisor at 100 points/s: memory", size / 1e6, "MB", under=40),
    ]


async def _watch(server: Server, job: int, token: str, opened: asyncio.Barrier, delays: list[float]) -> int:
    """The number of its series that did not arrive whole, in order and once."""
    url = f"{server.url.replace('http', 'ws')}/ws/jobs/{job}/"
    counts, broken = dict.fromkeys((f"m{index}" for index in range(SERIES)), 0), set()
    async with connect(
        url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None, open_timeout=120
    ) as socket:
        await socket.recv()  # the job's state
        await opened.wait()
        async for text in socket:
            for series in json.loads(text).get("metrics", []):
                if (name := series["name"]) in counts:
                    first, counts[name] = counts[name], counts[name] + len(series["steps"])
                    if series["steps"] != list(range(first, counts[name])):
                        broken.add(name)
                    if name == "m0":
                        delays.extend(time.time() - each for each in series["times"])
    return sum(name in broken or count != SECONDS * STEPS_PER_SECOND for name, count in counts.items())


async def _watch_all(server: Server, jobs: list[int]) -> tuple[list[float], int, list[int]]:
    delays: list[float] = []
    opened, sizes = asyncio.Barrier(len(jobs) * SOCKETS_EACH + 1), []
    tokens = [server.client.create_token(f"watcher-{index}")["token"] for index in range(CLIENTS)]
    sockets = zip(sorted(jobs * SOCKETS_EACH), cycle(tokens))
    watching = asyncio.gather(*(_watch(server, job, token, opened, delays) for job, token in sockets))
    await opened.wait()
    _go(server, jobs)
    for _ in range(SECONDS):
        await asyncio.sleep(1)
        sizes.append(psutil.Process(server.pid).memory_info().rss)
    return delays, sum(await watching), sizes


def crowd(folder: Path) -> list[Row]:
    with Server(folder, flags=["--cpus", str(JOBS)]) as server:
        delays, broken, sizes = asyncio.run(_watch_all(server, _ready(server, JOBS, SECONDS)))
    middle, end = (
        statistics.median(sizes[place : place + 10]) / 1e6 for place in (SECONDS // 2 - 10, SECONDS - 12)
    )
    title = f"{JOBS} jobs, {JOBS * SOCKETS_EACH} sockets"
    return [
        figure(f"{title}: log call to socket, p95", 1000 * p95(delays), "ms", under=500),
        Row(f"{title}: series with a gap or a repeat", str(broken), "none", missed=broken > 0),
        Row(
            f"{title}: memory at 1 and 2 minutes",
            f"{middle:.0f} MB, {end:.0f} MB",
            "within 3%",
            end > 1.03 * middle,
        ),
    ]
