"""Replicas that another process runs. The scheduler sees them through the server's copy of their spools."""

import socket

from django.utils.crypto import salted_hmac

from jobs.compute.models import Node
from jobs.executors.base import Phase, Status
from jobs.runs.models import Replica
from training.supervisor import handshake


def status(replica: Replica) -> Status:
    try:
        if record := replica.spool.read_exit():
            return Status(Phase.ENDED, record)
    except (OSError, ValueError, TypeError):
        return Status(Phase.UNKNOWN)
    return Status(Phase.ALIVE if replica.node.is_online else Phase.UNKNOWN)


def door(replica: Replica) -> socket.socket:
    """Through the node's agent. Raises OSError."""
    node = replica.node
    if not node.is_online or not node.door_port:
        raise ConnectionError(f"The node {node} is offline.")
    line = handshake.call(node.address, node.door_port, door_key(node))
    try:
        line.sendall(replica.pk.to_bytes(8, "big"))
        handshake.read_exactly(line, 1)  # it hangs up instead if the replica has no door
    except OSError:
        line.close()
        raise
    return line


def door_key(node: Node) -> str:
    """Derived, so that a copy of the database opens no door. A new token changes it."""
    return salted_hmac("runyard.node.door", node.token_digest, algorithm="sha256").hexdigest()
