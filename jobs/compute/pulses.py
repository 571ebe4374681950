"""A node's silence counts against it only while the server can hear. Else an outage would end every job."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs.compute.models import Node, Pulse, silence_allowed

WEB, NODES = "web", "nodes"


def beat(name: str) -> None:
    now = timezone.now()
    if Pulse.objects.filter(name=name, until__gte=now - silence_allowed() / 4).exists():
        return
    with transaction.atomic():
        if not Pulse.objects.filter(name=name, until__gte=now - silence_allowed()).update(until=now):
            Pulse.objects.update_or_create(name=name, defaults={"since": now, "until": now})


def silence_of(node: Node) -> timedelta:
    """Other nodes are the better witness: they also show that the proxy and the network work."""
    has_witness = Node.objects.joined().exclude(pk=node.pk).exists()
    pulse = Pulse.objects.filter(name=NODES if has_witness else WEB).first()
    if pulse is None or node.heard_at is None:
        return timedelta(0)
    return pulse.until - max(pulse.since, node.heard_at)
