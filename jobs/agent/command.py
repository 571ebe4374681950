"""The command line of `runyard-server node`."""

import argparse
import fcntl
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from jobs import broker
from jobs.agent import bell, joining
from jobs.agent.dataset_cache import DatasetCache
from jobs.agent.link import Link
from jobs.agent.loop import Agent
from jobs.agent.replicas import Replicas
from jobs.agent.vitals import Vitals
from jobs.compute import machine
from runyard.errors import RunyardError
from runyard.unicode import decode
from runyard.units import count_of, parse_bytes
from training.supervisor import handshake


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if urlsplit(options.url).scheme not in ("http", "https"):
        raise RunyardError("Give the server's address, as in --url https://runyard.example.com.")
    link = Link(options.url, _token(options.token_file))
    redis_url = os.environ.get("RUNYARD_REDIS_URL") and broker.checked_redis_url(
        os.environ["RUNYARD_REDIS_URL"]
    )
    home = Path(options.home).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (home / "format").exists():
            raise RunyardError(
                f"{home} is a server's home. Give the node a folder on its own disk with --home."
            )
        lock = (home / "node.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RunyardError(f"A node is already running from {home}.") from None
    except OSError as error:
        raise RunyardError(f"Cannot use {home} as the node's folder: {error.strerror}.") from None
    with lock, suppress(KeyboardInterrupt):
        _serve(options, link, home, redis_url)


def _serve(options: argparse.Namespace, link: Link, home: Path, redis_url: str | None) -> None:
    try:
        address = options.address and socket.gethostbyname(options.address)
        listener = handshake.listen(address or "0.0.0.0", options.door_port)
    except (OSError, OverflowError) as error:
        raise RunyardError(
            f"Cannot listen on {options.address or ''}:{options.door_port}: {error}."
        ) from None
    wanted = (
        os.environ.get(f"RUNYARD_{name}") or None for name in ("ISOLATION", "OUTBOUND", "CONTAINER_RUNTIME")
    )
    facts = machine.survey(options.cpus, *wanted) | {"door_port": listener.getsockname()[1]}
    installation = joining.installation_of(home)
    joined = joining.join(link, installation, facts, address)
    replicas = Replicas(home, DatasetCache(home / "datasets", options.cache_size))

    def lead_to_door(line: socket.socket) -> None:
        replica = int.from_bytes(handshake.read_exactly(line, 8), "big")
        with replicas.executor.door(replicas.spool(replica)) as door:
            line.sendall(b"!")
            handshake.splice(line, door)

    handshake.serve(listener, lambda: joined["door_key"], lead_to_door)
    vitals = Vitals([gpu["uuid"] for gpu in facts["gpus"]])
    agent = Agent(link, replicas, vitals, installation, joined["heartbeat_seconds"])
    if redis_url:
        bell.listen(redis_url, joined["queue"], joined["tasks"], agent.rung)
    hardware = f"{count_of(facts['cpus'], 'CPU')}, {count_of(len(facts['gpus']), 'GPU')}"
    lines = [
        f"Joined {joined['cluster']} as {joined['name']}, at {joined['address']}.",
        f"  Hardware: {hardware}",
        f"  Sandbox:  {facts['isolation']}",
        *([f"  Warning:  {joined['warning']}"] if joined["warning"] else []),
        "Ctrl-C stops the node. Jobs keep running, and the next start picks them up.",
    ]
    print("\n".join(lines), flush=True)
    agent.run()


def _token(file: str | None) -> str:
    """Never an argument, which other users of the machine could read."""
    try:
        text = decode(Path(file).read_bytes(), "replace") if file else os.getenv("RUNYARD_NODE_TOKEN", "")
    except OSError as error:
        raise RunyardError(f"Cannot read {file}: {error.strerror}.") from None
    token = text.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise RunyardError(
            "Give the node's token in RUNYARD_NODE_TOKEN or with --token-file. Admin > Clusters makes one."
        )
    return token


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "runyard-server node", description="Join this machine to a server as a node."
    )
    add = parser.add_argument
    add("--url", default=os.environ.get("RUNYARD_URL", ""), help="the server's address (RUNYARD_URL)")
    add("--token-file", metavar="FILE", help="holds the node's token (else RUNYARD_NODE_TOKEN)")
    add(
        "--home",
        metavar="DIR",
        default="~/.runyard-node",
        help="a folder on this machine's own disk (%(default)s)",
    )
    add(
        "--address",
        help="how the server and other nodes reach this one (the address that leads to the server)",
    )
    add(
        "--door-port",
        type=int,
        default=0,
        metavar="N",
        help="where the server calls for ports and exec (any)",
    )
    add("--cpus", type=machine.slots_argument, metavar="N", help="CPU slots to hand out (those detected)")
    add(
        "--cache-size",
        type=parse_bytes,
        default="100GiB",
        metavar="SIZE",
        help="for S3 datasets (%(default)s)",
    )
    return parser
