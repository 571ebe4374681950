"""`fanout` and `bcprun`: run a command on every replica of this job.

This file is copied into the job and runs alone, on whichever Python 3 the job has.
See `fan_out` and `frames`.
"""

from __future__ import annotations

import argparse
import json
import os
import queue
import shlex
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

_HEADER = struct.Struct("!BI")
_STDOUT, _STDERR, _CONTROL = 1, 2, 3
# Each replica has its own value of these. The caller's other variables go along.
_OWN = (
    "NODE_RANK",
    "NGC_ARRAY_INDEX",
    "NGC_REPLICA_ID",
    "PET_LOCAL_ADDR",
    "TMPDIR",
    "HOME",
    "PWD",
    "PATH",
    "_",
)
_OWN_PREFIXES = ("RUNYARD_", "CUDA_VISIBLE_", "NVIDIA_", "PYTHONPATH", "LD_LIBRARY_PATH", "BASH_FUNC_")
_printing = threading.Lock()


def main() -> int:
    options = _options(os.path.basename(sys.argv[0]))
    ends: queue.Queue[tuple[str, int, str]] = queue.Queue()
    count = options.nnodes * (options.npernode or 1)
    for rank in range(count):
        threading.Thread(target=_attend, args=[options, rank, ends], daemon=True).start()
    for _ in range(count):
        name, code, message = ends.get()
        if code:  # leaving closes the connections, which ends the others
            print(f"{name} {message or f'exited with code {code}.'}", file=sys.stderr)
            return code
    return 0


def _options(program: str) -> argparse.Namespace:
    replicas = int(os.environ["NUM_NODES"])
    parser = argparse.ArgumentParser(program, description="Run a command on every replica of this job.")
    parser.add_argument("-n", "--nnodes", type=int, default=replicas, help="how many replicas; default: all")
    parser.add_argument(
        *("-p", "--npernode"), type=int, help="processes on each, which get RANK, LOCAL_RANK and WORLD_SIZE"
    )
    parser.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("-w", "--workdir", default=os.getcwd(), help="default: this folder")
    parser.add_argument("-c", "--cmd", help="a shell line, in place of the words at the end")
    parser.add_argument("-no_redirect", "--no_redirect", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND")
    options = parser.parse_args()
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if bool(words) == bool(options.cmd):
        parser.error("give one command, with --cmd or at the end")
    if not 1 <= options.nnodes <= replicas:
        parser.error(f"--nnodes must be from 1 to {replicas}, the job's number of replicas")
    if options.npernode is not None and options.npernode < 1:
        parser.error("--npernode must be at least 1")
    if any("=" not in pair for pair in options.env):
        parser.error("write --env NAME=VALUE")
    options.cmd = options.cmd or (words[0] if len(words) == 1 else " ".join(map(shlex.quote, words)))
    if program == "bcprun":
        options.npernode = options.npernode or 1
    return options


def _script(options: argparse.Namespace, rank: int) -> str:
    """It travels as the shell's input, since other users of a node can read a process's arguments."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.isidentifier() and name not in _OWN and not name.startswith(_OWN_PREFIXES)
        if not name.endswith("_SOCKET_IFNAME")
    }
    node, local_rank = divmod(rank, options.npernode or 1)
    # With these, a torchrun needs only --nproc-per-node.
    numbers = {"NUM_NODES": options.nnodes, "PET_NNODES": options.nnodes, "PET_NODE_RANK": node}
    if options.npernode:
        numbers.update(
            RANK=rank, LOCAL_RANK=local_rank, GROUP_RANK=node, NGC_NTASKS_PER_NODE=options.npernode
        )
        numbers.update(WORLD_SIZE=options.nnodes * options.npernode, LOCAL_WORLD_SIZE=options.npernode)
    variables.update((name, str(number)) for name, number in numbers.items())
    variables.update(pair.split("=", 1) for pair in options.env)
    exports = " ".join(shlex.quote(f"{name}={value}") for name, value in variables.items())
    shell = '"$(command -v bash || echo sh)"'
    return (
        f"export {exports}; cd {shlex.quote(options.workdir)} && exec {shell} -c {shlex.quote(options.cmd)}\n"
    )


def _attend(options: argparse.Namespace, rank: int, ends: queue.Queue[tuple[str, int, str]]) -> None:
    replica = rank // (options.npernode or 1)
    name = f"[replica {replica}, rank {rank}]" if (options.npernode or 1) > 1 else f"[replica {replica}]"
    try:
        ends.put((name, *_run(replica, os.fsencode(_script(options, rank)), name.encode())))
    except (OSError, ValueError, struct.error) as error:
        ends.put((name, 1, f"was cut off: {error}"))


def _run(replica: int, script: bytes, name: bytes) -> tuple[int, str]:
    with socket.socket(socket.AF_UNIX) as line:
        _connect(line, os.environ["RUNYARD_FANOUT"])
        reader = line.makefile("rb")
        line.sendall(replica.to_bytes(4, "big") + json.dumps({"exec": ["sh"]}).encode() + b"\n")
        answer = json.loads(reader.readline())
        if "error" in answer:
            return answer.get("code") or 1, answer["error"]
        for start in range(0, len(script), 1 << 16):
            _send(line, 0, script[start : start + (1 << 16)])
        _send(line, _CONTROL, b'{"type": "eof"}')
        unfinished = {_STDOUT: b"", _STDERR: b""}
        for channel, payload in _frames(reader):
            if channel != _CONTROL:
                unfinished[channel] = _show(channel, name, unfinished[channel] + payload)
                _send(line, _CONTROL, json.dumps({"type": "ack", "bytes": len(payload)}).encode())
                continue
            message = json.loads(payload)
            if message["type"] != "ack":
                for channel, rest in unfinished.items():
                    _show(channel, name, rest and rest + b"\n")
                return message.get("code", 1), message.get("message", "")
    return 1, "was cut off."


def _connect(line: socket.socket, path: str) -> None:
    if len(os.fsencode(path)) > 100 and sys.platform == "linux":  # more than a socket's address holds
        path = f"/proc/self/fd/{os.open(os.path.dirname(path), os.O_RDONLY)}/{os.path.basename(path)}"
    line.connect(path)


def _frames(reader: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for header in iter(lambda: reader.read(_HEADER.size), b""):
        channel, size = _HEADER.unpack(header)
        yield channel, reader.read(size)


def _send(line: socket.socket, channel: int, payload: bytes) -> None:
    try:
        line.sendall(_HEADER.pack(channel, len(payload)) + payload)
    except ConnectionError:
        return  # the command has ended, and its last words are still to be read


def _show(channel: int, name: bytes, data: bytes) -> bytes:
    """Print the whole lines and the redraws of a progress bar, and return the rest."""
    lines = data.splitlines(keepends=True)
    rest = lines.pop() if lines and not data.endswith((b"\n", b"\r")) and len(lines[-1]) < 1 << 16 else b""
    stream = (sys.stdout if channel == _STDOUT else sys.stderr).buffer
    with _printing:
        stream.write(b"".join(name + b" " + line for line in lines))
        stream.flush()
    return rest


if __name__ == "__main__":
    try:
        status = main()
    except KeyboardInterrupt:
        status = 130
    sys.stderr.flush()
    os._exit(status)  # other threads may be in the middle of printing
