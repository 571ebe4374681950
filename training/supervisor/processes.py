"""Find a job's processes, however they detached."""

import ctypes
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

MARK_VARIABLE = "RUNYARD_MARK"
HAS_PROC = sys.platform == "linux"
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Have orphaned descendants become this process's children, so that none leaves the tree."""
    if HAS_PROC:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def read_proc(pid: int | str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()


def stat_fields(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on. The name before it may hold anything."""
    return read_proc(pid, "stat").rpartition(b")")[2].split()


def cpu_ticks(fields: list[bytes]) -> int:
    """Of `stat_fields`: the process's own, with those of its children that have ended."""
    return sum(map(int, fields[11:15]))


def descendants(root: int) -> list[int]:
    """Parents come before their children."""
    by_parent = None if HAS_PROC and _LISTS_CHILDREN else _children_by_parent()
    found, seen = [root], {root}
    for pid in found:
        for child in _children(pid) if by_parent is None else by_parent[pid]:
            if child not in seen:
                seen.add(child)
                found.append(child)
    return found[1:]


def marked(mark: str) -> list[int]:
    """The processes started with the job's mark, for when no ancestor is left to find them by."""
    if not HAS_PROC:
        return [pid for pid, found in _ask_psutil("environ") if found and found.get(MARK_VARIABLE) == mark]
    entry = f"{MARK_VARIABLE}={mark}".encode()
    pids = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if entry in read_proc(pid, "environ").split(b"\0"):
                pids.append(int(pid))
    return pids


def of_job(root: int, mark: str) -> list[int]:
    # Only Linux lets `root` adopt orphans.
    return descendants(root) if HAS_PROC else list(dict.fromkeys([*descendants(root), *marked(mark)]))


def as_ancestor(mark: str) -> Callable[[int], bool]:
    """What signals the job's processes, for an init that has no PID namespace of its own."""
    adopt_orphans()
    return lambda number: send(of_job(os.getpid(), mark), number)


def send(pids: Iterable[int], number: int) -> bool:
    """Signal each process, and say whether any was there."""
    reached = False
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached = True
    return reached


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(int, read_proc(pid, f"task/{thread}/children").split())
    return children


def _children_by_parent() -> dict[int, list[int]]:
    by_parent = defaultdict(list)
    if HAS_PROC:
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                by_parent[int(stat_fields(name)[1])].append(int(name))
    else:
        for pid, parent in _ask_psutil("ppid"):
            by_parent[parent].append(pid)
    return by_parent


def _ask_psutil(attribute: str) -> list[tuple[int, Any]]:
    try:
        import psutil
    except ImportError:
        return []
    return [(process.pid, process.info[attribute]) for process in psutil.process_iter([attribute])]
