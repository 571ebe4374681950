"""How long a job with a 1 GB log takes to say why it failed: python -m benchmarks.diagnosis"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import Row, figure, table
from benchmarks.server import Server
from benchmarks.waiting import wait_until

TARGET_MS = 2000
# Rank 1 raises before or after rank 0's flood. It exits once told to, and notes when.
SCRIPT = """
import atexit, os, sys, time
from pathlib import Path

def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)

def leave():
    Path("raised").touch()
    wait_for("leave")
    Path("left").write_text(str(time.time()))

is_early = sys.argv[2] == "early"
if os.environ["RANK"] == "1":
    is_early or wait_for("flooded")
    atexit.register(leave)
    raise MemoryError
is_early and wait_for("raised")
for _ in range(int(sys.argv[1])):
    sys.stdout.write(("a line of no interest " + "." * 77 + "\\n") * 10_000)
Path("flooded").touch()
time.sleep(3600)
"""


def measure(server: Server, code: str, megabytes: int, when: str) -> Row:
    spec = {"name": "benchmark", "code": {"upload": code}, "script": "/code/flood.py", "workdir": "/results"}
    job_id = server.client.submit(spec | {"processes": 2, "args": [str(megabytes), when]})["id"]
    results = server.home / f"jobs/{job_id}/results"
    while not ((results / "flooded").exists() and (results / "raised").exists()):
        if server.client.job(job_id)["ended_at"]:
            raise RuntimeError(f"The job ended early:\n{server.log(job_id)[-2000:]}")
        time.sleep(1)
    (results / "leave").touch()
    wait_until(lambda: bool(server.client.job(job_id)["diagnosis"]), "the diagnosis")
    elapsed = time.time() - float((results / "left").read_text())
    found = server.client.job(job_id)["diagnosis"]
    if (found["cause"], found["rank"]) != ("host_out_of_memory", 1):
        raise RuntimeError(f"The diagnosis is wrong: {found}")
    place = "start" if when == "early" else "end"
    return figure(f"{megabytes:,} MB, with the error at its {place}", 1000 * elapsed, "ms", under=TARGET_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        (source := Path(folder, "code")).mkdir()
        (source / "flood.py").write_text(SCRIPT)
        code = server.client.push_code(source)["digest"]
        cases = [(1, "late"), (megabytes, "late"), (megabytes, "early")]
        rows = [measure(server, code, *case) for case in cases]
    print(f"From the rank's exit until the API has the diagnosis.\n\n{table(rows)}")
    sys.exit(any(row.missed for row in rows))


if __name__ == "__main__":
    main()
