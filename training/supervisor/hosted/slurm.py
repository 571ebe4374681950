"""One task of a Slurm job. Its node sees the server's home, and need not reach the server."""

import json
import os
import random
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from training.supervisor import handshake, isolation, networking
from training.supervisor.hosted import addresses, sealing, tenant
from training.supervisor.hosted.addresses import Address
from training.supervisor.images import container
from training.supervisor.launch import JOB_PORTS, LAUNCH_FORMAT, Launch, Peer, SetupError
from training.supervisor.masking import Masker
from training.supervisor.removal import remove_tree
from training.supervisor.scratch import ANNEX
from training.supervisor.set_up import SET_UP_FAULTS, record_of
from training.supervisor.spool import Spool

# No host has it, so it gives the default route.
_ELSEWHERE = "192.0.2.1"


def run(folder: str) -> int:
    spool = Spool(f"{folder}/replica-{os.environ['SLURM_PROCID']}")
    if not (mark := tenant.claim(spool)):
        return 0
    try:
        key = os.environ.pop(sealing.KEY_VARIABLE)
        launch = Launch.from_json(spool.launch.read_text(), lambda: sealing.unseal(spool, key))
        assert launch.hosting
        listener = handshake.listen(address := _own_address(), 0)
        ports = _free_ports(launch.ports)
        Address(os.environ["SLURMD_NODENAME"], address, listener.getsockname()[1], *ports).publish(spool)
        scratch = os.path.expandvars(launch.hosting.scratch) or None
        local = Path(tempfile.mkdtemp(prefix=f"runyard-{launch.job}-", dir=scratch))
    except SET_UP_FAULTS as fault:
        spool.publish_exit(record_of(fault, Masker([])))
        return 0
    try:
        counters = oom_counters(Path("/proc/self/cgroup").read_text(), os.environ["SLURM_JOB_ID"])
        return tenant.Tenant(spool, mark, launch, local, listener).run(partial(_settle, spool), counters)
    finally:
        for each in (spool.scratch / ANNEX, spool.scratch):
            container.remove_left_over(each)
        remove_tree(local)


def probe(path: str, wanted_isolation: str) -> int:
    """For the connection test: what this machine can do, and whether it sees the server's file."""
    found: dict[str, object] = {"format": LAUNCH_FORMAT, "apptainer": bool(shutil.which("apptainer"))}
    with suppress(OSError):
        if os.access(path, os.W_OK) and os.stat(path).st_uid == os.getuid():
            found["word"] = Path(path).read_text()
    print(json.dumps(found | asdict(isolation.detect(wanted_isolation or None))))
    return 0


def oom_counters(memberships: str, job: str) -> tuple[str, ...]:
    """Only in a cgroup of the job's own. Slurm itself tells of a kill once all replicas have ended."""
    own = rf"(\S*/job_{job}(?:/\S*)?)$"
    return (
        *(f"/sys/fs/cgroup{path}/memory.events" for path in re.findall(f"(?m)^0::{own}", memberships)),
        *(
            f"/sys/fs/cgroup/memory{path}/memory.oom_control"
            for path in re.findall(f"(?m):memory:{own}", memberships)
        ),
    )


def _settle(spool: Spool, launch: Launch) -> Launch:
    launch = replace(launch, hidden=[*launch.hidden, str(Path.home())])
    if not launch.isolation:
        found = isolation.detect()
        launch = replace(
            launch, isolation=found.mode, notices=[*launch.notices, *filter(None, [found.advice])]
        )
    launch = _with_network(tenant.with_gpus(launch))
    everyone = [
        addresses.await_replica(index, partial(_address_of, spool, index), spool)
        for index in range(launch.replicas)
    ]
    launch = replace(launch, master_port=everyone[0].master_port)
    if launch.replicas == 1:
        return launch
    peers = [Peer(each.address, each.peer_port) for each in everyone]
    return replace(launch, peers=peers, master_addr=peers[0].address)


def _with_network(launch: Launch) -> Launch:
    if not (launch.own_network and launch.hosting):
        return launch
    if launch.image and launch.image.runtime == "pyxis":
        found = networking.UNDER_PYXIS
    elif launch.image:
        found = networking.of_bare_namespace()
    else:
        found = networking.detect(launch.isolation)
    if not found.own_network and not launch.hosting.open_ports:
        raise SetupError(
            "The job can get no network of its own on this node, so its ports would need no sign-in. "
            f"{found.network_advice} Leave the ports out, or ask an admin to allow open ports."
        )
    notices = [] if found.outbound else [f"The job is offline. {found.network_advice}"]
    notices = notices if found.own_network else [networking.OPEN_PORTS]
    return replace(
        launch, own_network=found.own_network, outbound=found.outbound, notices=[*launch.notices, *notices]
    )


def _address_of(own: Spool, index: int) -> Address:
    other = Spool(own.folder.with_name(f"replica-{index}"))
    addresses.refresh(other)
    return Address(**json.loads(other.address.read_bytes()))


def _own_address() -> str:
    """On the network that Slurm uses. On srun's own node that may turn out to be loopback."""
    address = "127.0.0.1"
    for other in filter(
        None, (os.environ.get("SLURM_LAUNCH_NODE_IPADDR"), os.environ.get("SLURM_SUBMIT_HOST"), _ELSEWHERE)
    ):
        with (
            suppress(OSError),
            socket.socket(socket.AF_INET6 if ":" in other else socket.AF_INET, socket.SOCK_DGRAM) as route,
        ):
            route.connect((other, 9))  # only asks the kernel for a route
            address = route.getsockname()[0]
        if not address.startswith("127.") and address != "::1":
            break
    return address


def _free_ports(avoided: list[int]) -> list[int]:
    ports: list[int] = []
    for port in random.sample(JOB_PORTS, 200):
        with suppress(OSError), socket.socket() as trial:
            trial.bind(("", port))
            ports += [] if port in avoided else [port]
        if len(ports) == 2:
            break
    return ports
