"""Chooses the addresses to listen on. It opens no socket to find them."""

import ipaddress
import socket

import psutil  # type: ignore[import-untyped, unused-ignore]

from anybatch import SpecError

LOOPBACK = "127.0.0.1"


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _interfaces() -> dict[str, str]:
    """The first IPv4 address of each interface that is up."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in reversed(entries)
        if name in up and entry.family == socket.AF_INET
    }


def _resolve(host: str) -> str | None:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        return socket.gethostbyname(host)
    except (OSError, ValueError, TypeError):
        return None


def scheduler_ip(backend: str, host: str | None, interface: str | None) -> str:
    """The one address on which the Dask scheduler listens, and by which workers reach it."""
    if host is not None and interface is not None:
        raise SpecError("give host or interface, not both; worker_interface sets the nodes' side")
    if interface is not None:
        if interface not in (known := _interfaces()):
            raise SpecError(f"no interface {interface!r} has an address here; choose from {', '.join(known)}")
        return known[interface]
    if host is not None:
        found = _resolve(host) if isinstance(host, str) and host else None
        if found is None or ipaddress.ip_address(found).is_unspecified:
            raise SpecError(f"host must be a name or address by which nodes reach this machine, not {host!r}")
        return found
    if backend == "local":
        return LOOPBACK
    # Some systems give their own name a loopback address, which no node can reach.
    candidates = [_resolve(socket.gethostname()), *_interfaces().values()]
    return next((address for address in candidates if address and not is_loopback(address)), LOOPBACK)


def bracketed(address: str) -> str:
    """An address as it stands in a URL."""
    return f"[{address}]" if ":" in address else address
