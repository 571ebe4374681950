"""Which addresses a transfer may connect to: public ones, and those that an admin allows."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings

from jobs.transfers.errors import AddressRefused

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some Pythons count the first two as global. The last is Azure's host agent.
_NOT_PUBLIC = [ip_network(each) for each in ("192.0.0.0/24", "2001::/23", "168.63.129.16/32")]


def resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def permitted(host: str, port: int) -> list[str]:
    """Those of the host's addresses that may be used. Connect to these: a second look-up could differ."""
    host = host.strip("[]")
    found = resolve(host, port)
    if usable := [address for address in found if is_permitted(host, address)]:
        return usable
    subject = host if found[0] == host else f"{host} is at {found[0]}, which"
    raise AddressRefused(f"{subject} is not a public address. An admin can allow it in RUNYARD_IMPORT_ALLOW.")


def is_permitted(host: str, address: str) -> bool:
    ip = _unwrapped(ip_address(address))
    for allowed in settings.RUNYARD_IMPORT_ALLOW:
        if allowed.lower().rstrip(".") == host.lower().rstrip("."):
            return True
        with suppress(ValueError):
            if ip in ip_network(allowed.strip("[]"), strict=False):
                return True
    if ip.version == 6 and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _NOT_PUBLIC)


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip
