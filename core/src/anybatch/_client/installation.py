"""What is installed and configured, for the commands that must work even when no `Client` can be made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anybatch import _config
from anybatch._plugins import detection, discovery
from anybatch._plugins.backend import load_backend
from anybatch.errors import AnybatchError, ConfigError


@dataclass(frozen=True)
class Plugin:
    """An entry point and where it came from."""

    name: str
    distribution: str
    version: str


@dataclass(frozen=True)
class InstalledBackend:
    """One backend. `error` says why it cannot tell whether its scheduler is here."""

    plugin: Plugin
    detected: bool
    error: str | None
    is_default: bool
    is_fallback: bool


@dataclass(frozen=True)
class Backends:
    """All of them. `problem` says why jobs have none to go to."""

    installed: list[InstalledBackend]
    problem: AnybatchError | None


def plugins(group: str) -> list[Plugin]:
    """The plugins of an entry point group, by name. None is imported."""
    points = discovery.entry_points(group)
    return [
        Plugin(name, point.dist.name, point.dist.version)
        for name, point in sorted(points.items())
        if point.dist
    ]


def version() -> str:
    """The core's own."""
    import importlib_metadata  # it replaces the process's finder, so no other command may load it

    return importlib_metadata.version("anybatch")


def backends(backend: str | None, profile: str | None, overrides: Mapping[str, Any]) -> Backends:
    """Load each backend, and see which one a client with these arguments would use."""
    config = _config.load(backend, profile, overrides)
    answers = detection.probe(config)
    default = problem = None
    try:
        default = config.backend or detection.choose(answers)
        if default not in answers:
            load_backend(default, config)  # raises what to tell the user
    except AnybatchError as error:
        problem = error
    installed = []
    for plugin in plugins(discovery.BACKENDS):
        answer = answers.get(plugin.name)
        installed.append(
            InstalledBackend(
                plugin,
                detected=answer is True,
                error=str(answer) if isinstance(answer, AnybatchError) else None,
                is_default=plugin.name == default,
                is_fallback=plugin.name == discovery.FALLBACK,
            )
        )
    return Backends(installed, problem)


def backend_names() -> list[str]:
    """Nothing is imported."""
    return sorted(discovery.entry_points(discovery.BACKENDS))


def profile_names() -> list[str]:
    return sorted(_config.profiles())


@dataclass(frozen=True)
class CommandPlugin:
    """A command that another distribution offers."""

    point: Any

    @property
    def name(self) -> str:
        return str(self.point.name)

    @property
    def target(self) -> str:
        """`module:object`."""
        return str(self.point.value)

    def load(self) -> object:
        return discovery.load(self.point)

    def broken(self, cause: str) -> ConfigError:
        """The error that says that it cannot be used."""
        return discovery.broken(self.point, cause)


def command_plugins() -> dict[str, CommandPlugin]:
    """By name. Nothing is imported."""
    return {name: CommandPlugin(point) for name, point in discovery.entry_points(discovery.COMMANDS).items()}
