"""Process 1 of a pod. The pod is the job's sandbox, and its mounts are in place."""

import hashlib
import json
import os
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from training.supervisor import handshake
from training.supervisor.environments import store
from training.supervisor.hosted import addresses, places, tenant
from training.supervisor.images import entry, order
from training.supervisor.launch import CODE_VARIABLE, Launch, Mount, Peer, Secrets
from training.supervisor.spool import Spool

_LIST_PACKAGES = (
    "import os, sys; print(sys.version, sys.prefix, "
    "[sorted(os.listdir(each)) for each in sys.path if each.endswith('-packages') and os.path.isdir(each)])"
)


def read_launch(spool: Spool) -> Launch:
    secrets = Secrets(**json.loads(Path(places.SECRETS_FILE).read_bytes()))
    return Launch.from_json(spool.launch.read_text(), lambda: secrets)


def run() -> int:
    spool = Spool(places.SPOOL)
    if not (mark := tenant.claim(spool)):
        return 1
    # The server comes through the API server's port-forward, which arrives on the pod's loopback.
    listener = handshake.listen("127.0.0.1", 0)
    node, address = os.environ[places.NODE_VARIABLE], os.environ[places.ADDRESS_VARIABLE]
    addresses.Address(node, address, listener.getsockname()[1]).publish(spool)
    own = tenant.Tenant(spool, mark, read_launch(spool), Path(places.LOCAL), listener)
    return own.run(partial(_settle, spool), entry.OOM_COUNTERS)


def _settle(spool: Spool, launch: Launch) -> Launch:
    if launch.code:
        code = Mount(launch.code.target, launch.code.target, True, CODE_VARIABLE)
        launch = replace(launch, mounts=[*launch.mounts, code])
    if launch.requirements:
        store.prune(launch.requirements.store)
    launch = tenant.with_gpus(_with_image(launch) if launch.image else launch)
    peers = [
        Peer(
            addresses.await_replica(index, partial(_address_of, spool, index, peer.address), spool), peer.port
        )
        for index, peer in enumerate(launch.peers)
    ]
    return replace(launch, peers=peers, master_addr=peers[0].address) if peers else launch


def _address_of(spool: Spool, index: int, name: str) -> str:
    with suppress(FileNotFoundError):
        return json.loads((spool.folder / places.PEERS).read_bytes())[index]
    return str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])


def _with_image(launch: Launch) -> Launch:
    """This process began with the image's variables, in its working directory."""
    variables, settings = entry.started_with(), {}
    # The runtime gives a user whom the image does not know the root folder.
    if variables.get("HOME") == "/" or not os.access(variables.get("HOME", ""), os.W_OK):
        variables.pop("HOME", None)
    with suppress(FileNotFoundError):
        settings = json.loads(Path(places.LOCAL, places.IMAGE_SETTINGS).read_bytes())
    settings |= {"Env": list(map("=".join, variables.items())), "WorkingDir": os.getcwd()}
    return order.with_settings(launch, _fingerprint(variables) if launch.requirements else "", settings)


def _fingerprint(variables: dict[str, str]) -> str:
    """Stands for the image's id, which a container is not told, in the key of a cached environment."""
    for python in ("python", "python3"):
        with suppress(FileNotFoundError):
            listing = subprocess.run(
                [python, "-c", _LIST_PACKAGES], env=variables, capture_output=True
            ).stdout
            return hashlib.sha256(listing).hexdigest()
    return ""
