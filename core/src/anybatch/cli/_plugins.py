"""The installed plugins, for `backends` and `doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plugin:
    """An entry point and where it came from."""

    name: str
    distribution: str
    version: str


def installed(group: str) -> list[Plugin]:
    """The plugins of an entry point group, by name. None is imported."""
    import importlib_metadata  # it replaces the process's finder, so no other command may load it

    points = importlib_metadata.entry_points(group=group)
    found = {p.name: Plugin(p.name, p.dist.name, p.dist.version) for p in points if p.dist}
    return [found[name] for name in sorted(found)]


def version() -> str:
    """The core's own."""
    import importlib_metadata

    return importlib_metadata.version("anybatch")
