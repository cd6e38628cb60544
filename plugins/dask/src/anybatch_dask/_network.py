"""Chooses the addresses to listen on. It opens no socket to find them."""

import contextlib
import ipaddress
import socket

import psutil  # type: ignore[import-untyped, unused-ignore]

from anybatch import SpecError

LOOPBACK = "127.0.0.1"


def scheduler_ip(backend: str, host: str | None, interface: str | None) -> str:
    """Return the one address on which the Dask scheduler listens, and by which workers reach it."""
    if host is not None and interface is not None:
        raise SpecError("give host or interface, not both; worker_interface sets the nodes' side")
    if interface is not None:
        known = _interface_addresses()
        if interface not in known:
            raise SpecError(f"no interface {interface!r} has an address here; choose from {', '.join(known)}")
        return known[interface]
    if host is not None:
        address = _resolve(host) if isinstance(host, str) and host else None
        if address is None or ipaddress.ip_address(address).is_unspecified:
            raise SpecError(f"host must be a name or address by which nodes reach this machine, not {host!r}")
        return address
    if backend == "local":
        return LOOPBACK
    # Some systems give their own name a loopback address, which no node can reach.
    for address in (_resolve(socket.gethostname()), *_interface_addresses().values()):
        if address and not is_loopback(address):
            return address
    return LOOPBACK


def is_loopback(address: str) -> bool:
    """Return True for an IP address that only this machine can reach."""
    return ipaddress.ip_address(address).is_loopback


def bracketed(address: str) -> str:
    """Return an address as it stands in a URL, where one of IPv6 needs brackets."""
    return f"[{address}]" if ":" in address else address


def _interface_addresses() -> dict[str, str]:
    """Return the first IPv4 address of each interface that is up."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    addresses = {}
    for name, entries in psutil.net_if_addrs().items():
        ipv4 = [entry.address for entry in entries if entry.family == socket.AF_INET]
        if name in up and ipv4:
            addresses[name] = ipv4[0]
    return addresses


def _resolve(host: str) -> str | None:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(host))
    try:
        return socket.gethostbyname(host)
    except (OSError, ValueError, TypeError):
        return None
