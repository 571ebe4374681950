"""The Python stacks of a job's ranks, through py-spy, which only reads their memory and never pauses them."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from training.supervisor import processes

# Function, file and line.
Frame = tuple[str, str, int]
MAX_PROCESSES, MAX_FRAMES = 64, 60
_LOOKS, _LOOK_SECONDS = 4, 0.1
_PATIENCE_SECONDS = 10
# These serve the ranks, or are no part of the training.
_HELPER = re.compile(
    r"training/supervisor/|launcher/torchrun\.py|torch/distributed/(run|launch)\.py|/(fanout|bcprun)$|"
    r"data/_utils/worker\.py|multiprocessing/(resource_tracker|forkserver)\.py|compile_worker|"
    r"/(jupyter_server|tensorboard|wandb)/.*(serverapp|main|program|__main__)\.py|deepspeed/launcher/"
)
_WAITING = re.compile(
    r"torch/distributed/distributed_c10d\.py|torch/distributed/_functional_collectives\.py|"
    r"_engine_run_backward |backward \S*torch/autograd/|synchronize \S*torch/cuda/|"
    r"torch/nn/parallel/distributed\.py"
)
_LOADING = re.compile(r"__next__ \S*torch/utils/data/dataloader\.py")
# Beside the steps, and often done by one rank while the others wait.
_ASIDE = re.compile(r"eval|valid|predict|generat|(^|_)test|save|compile|upload|download", re.IGNORECASE)


class Unreadable(Exception):
    pass


def program() -> str | None:
    return shutil.which(
        "py-spy", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )


def activity_of(frames: list[Frame]) -> str:
    """One of "waiting" for other ranks, "aside", "loading" and "working". The innermost frame is first."""
    places = [f"{function} {file}" for function, file, _ in frames]
    if places and _WAITING.search(places[0]):
        return "waiting"
    if any(_LOADING.search(place) for place in places):
        return "loading"
    return "aside" if any(_ASIDE.search(function) for function, _, _ in frames) else "working"


def rank_of(pid: int) -> int | None:
    with suppress(OSError):
        if found := re.search(rb"(?:^|\0)RANK=(\d{1,6})\0", processes.read_proc(pid, "environ")):
            return int(found[1])
    return None


class Stacks:
    def __init__(self, list_pids: Callable[[], list[int]], mask: Callable[[str], str]) -> None:
        self._list_pids, self._mask = list_pids, mask
        self._helpers: set[int] = set()

    def glance(self) -> dict[int, list[Frame]]:
        """By rank. A job of one process with no rank has it as 0."""
        with suppress(Unreadable):
            found = [(rank, frames) for _, rank, frames in self._read()]
            if len(found) == 1:
                return {found[0][0] or 0: found[0][1]}
            return {rank: frames for rank, frames in found if rank is not None}
        return {}

    def study(self) -> list[dict[str, Any]]:
        """Each process, looked at a few times. Raises Unreadable."""
        first, began = list(self._read()), time.monotonic()
        before = {pid: _cpu_seconds(pid) for pid, _, _ in first}
        moved, runnable = set(), Counter[int]()
        for _ in range(_LOOKS):
            time.sleep(_LOOK_SECONDS)
            for pid, _, frames in first:
                runnable[pid] += _is_runnable(pid)
                with suppress(Unreadable):
                    moved |= {pid} if self._frames(pid) != frames else set()
        seconds = time.monotonic() - began
        return [
            {
                "rank": rank,
                "frames": frames,
                "activity": activity_of(frames),
                "moves": pid in moved,
                # On a crowded node it may want a processor and get little of one.
                "busy": _cpu_seconds(pid) - before[pid] > seconds / 10 or runnable[pid] > _LOOKS / 2,
            }
            for pid, rank, frames in first
        ]

    def _read(self) -> Iterator[tuple[int, int | None, list[Frame]]]:
        """The topmost Python of each rank. Where no process has a rank, every Python."""
        if not program() or not processes.HAS_PROC:
            raise Unreadable("The node has no py-spy." if processes.HAS_PROC else "Stacks need Linux.")
        pythons = {pid: rank_of(pid) for pid in self._list_pids()[1:] if _is_python(pid)}
        self._helpers &= set(pythons)
        has_ranks, seen, refusal = any(rank is not None for rank in pythons.values()), set[int](), None
        for pid, rank in pythons.items():
            key = rank if has_ranks else pid
            if key is None or key in seen or pid in self._helpers or len(seen) >= MAX_PROCESSES:
                continue
            try:
                frames = self._frames(pid)
            except Unreadable as error:
                refusal = error if os.path.exists(f"/proc/{pid}") else refusal
                continue
            if _is_helper(frames):
                self._helpers.add(pid)
            elif frames and not _is_idle_kernel(frames):
                seen.add(key)
                yield pid, rank, frames
        if refusal and not seen:
            raise refusal

    def _frames(self, pid: int) -> list[Frame]:
        """Of the main thread."""
        command = [str(program()), "dump", "--json", "--nonblocking", f"--pid={pid}"]
        said = "it gave no answer"
        for _ in range(3):  # a running process can change under it
            with suppress(subprocess.TimeoutExpired, ValueError, LookupError, OSError):
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
                )
                said = done.stderr.decode(errors="replace").strip().partition("\n")[0][:300] or said
                frames = json.loads(done.stdout)[-1]["frames"]  # the oldest thread is listed last
                kept = frames if len(frames) <= MAX_FRAMES else frames[: MAX_FRAMES - 10] + frames[-10:]
                return [
                    (self._mask(each["name"])[:200], self._mask(each["filename"])[-300:], each["line"])
                    for each in kept
                ]
        raise Unreadable(f"py-spy cannot read the job's processes: {said}")


def _is_python(pid: int) -> bool:
    """By the program, since a script may have changed its name."""
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python")
    with suppress(OSError):
        return processes.read_proc(pid, "comm").startswith(b"python")
    return False


def _is_helper(frames: list[Frame]) -> bool:
    """A fork has its parent's frames beneath its own. A rank that only imports a helper's file is none."""
    frames = list(takewhile(lambda frame: "importlib._bootstrap" not in frame[1], reversed(frames)))
    spawns = any(
        function == "join" and file.endswith("multiprocessing/spawn.py") for function, file, _ in frames
    )
    return spawns or any(_HELPER.search(file) for _, file, _ in frames)


def _is_idle_kernel(frames: list[Frame]) -> bool:
    functions = {function for function, _, _ in frames}
    return any("ipykernel" in file for _, file, _ in frames) and "run_code" not in functions


def _is_runnable(pid: int) -> bool:
    return any(fields[:1] == [b"R"] for fields in _family(pid))


def _cpu_seconds(pid: int) -> float:
    return sum(map(processes.cpu_ticks, _family(pid))) / processes.TICKS_PER_SECOND


def _family(pid: int) -> Iterator[list[bytes]]:
    """A rank that waits for a program or a pool of its own is as busy as they are."""
    for member in (pid, *processes.descendants(pid)):
        with suppress(OSError, IndexError):
            yield processes.stat_fields(member)
