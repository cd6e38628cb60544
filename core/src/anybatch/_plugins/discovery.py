"""Finds plugins through entry points, and loads each so that a broken one harms no other."""

import inspect
import logging
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pluggy

from anybatch import hookspecs
from anybatch._config import Config
from anybatch._model import log
from anybatch._model.spec import JobSpec
from anybatch._plugins.options import constructor_keywords
from anybatch._plugins.shell import Shell
from anybatch.errors import AnybatchError, ConfigError, RejectedError, SpecError, suggest

BACKENDS = "anybatch.backends"
POLICIES = "anybatch.policies"
COMMANDS = "anybatch.commands"
FALLBACK = "local"

_loading = threading.RLock()


class BackendFault(AnybatchError):
    """A hook broke its contract, so the outcome is unknown."""


@dataclass(frozen=True)
class _Clash:
    """In place of an entry point whose name two distributions claim: neither may win unnoticed."""

    name: str
    group: str
    value: str
    dist: Any
    rival: Any


def entry_points(group: str) -> dict[str, Any]:
    """The installed entry points of a group, by name. Nothing is imported."""
    from importlib import metadata

    found: dict[str, Any] = {}
    for point in metadata.entry_points(group=group):
        if (first := found.setdefault(point.name, point)).value != point.value:
            found[point.name] = _Clash(point.name, group, first.value, first.dist, point)
    return found


def _owner(point: Any) -> str:
    return str(point.dist.name if point.dist else point.value)


def load(point: Any) -> Any:
    """The object behind an entry point, or a `ConfigError` that says why it cannot be had."""
    from stevedore import ExtensionManager, NamedExtensionManager

    if isinstance(point, _Clash):
        raise broken(point, f"both {_owner(point)} and {_owner(point.rival)} offer one of that name")
    failures: list[BaseException] = []
    with _loading:
        # Its disk cache can hide a fresh install.
        ExtensionManager.ENTRY_POINT_CACHE[point.group] = [point]
        try:
            manager: Any = NamedExtensionManager(
                point.group,
                [point.name],
                on_load_failure_callback=lambda _, __, error: failures.append(error),
            )
            if not failures:
                return manager[point.name].plugin
        except (AssertionError, SystemExit) as error:  # these escape the callback
            failures.append(error)
        finally:
            del ExtensionManager.ENTRY_POINT_CACHE[point.group]
    raise broken(point, failures[0]) from failures[0]


def broken(point: Any, error: BaseException | str) -> ConfigError:
    """The error for a plugin that cannot be used."""
    cause = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    owner = _owner(point)
    return ConfigError(
        f"the plugin {point.name!r} ({point.group}) cannot be loaded: {cause}. Repair or uninstall {owner}"
    )


@dataclass(frozen=True)
class Backend:
    """A loaded backend, wrapped by the site's policies.

    `policy_error` is set if a policy cannot be loaded. Then nothing may be submitted.
    """

    name: str
    plugin: Any
    manager: pluggy.PluginManager
    hooks: frozenset[str]
    policy_error: str | None = None

    def call(self, hook: str, /, **arguments: Any) -> Any:
        """Call a hook. An optional one that is absent gives `None`."""
        if hook not in self.hooks:
            return None
        try:
            return getattr(self.manager.hook, hook)(**arguments)
        except AnybatchError:
            raise
        except Exception as error:
            log.event("backend_fault", logging.ERROR, backend=self.name, hook=hook, error=repr(error))
            raise BackendFault(f"{hook} of the {self.name} backend raised {error!r}") from error

    def adjust(self, spec: JobSpec) -> JobSpec:
        """Let each policy, in the order of their names, change or refuse the job."""
        for policy in self.manager.hook.adjust.get_hookimpls():
            try:
                changes = policy.function(spec) if policy.argnames else policy.function()
            except AnybatchError:
                raise
            except Exception as error:
                raise RejectedError(f"{error} (site policy {policy.plugin_name})") from error
            try:
                if changes is not None and not isinstance(changes, Mapping):
                    raise SpecError("adjust must return a dict of fields, or None")
                spec = spec.replace(**changes) if changes else spec
            except SpecError as error:
                raise ConfigError(f"the site policy {policy.plugin_name} is at fault: {error}") from None
        return spec

    @property
    def adjusts(self) -> bool:
        """Whether any policy looks at jobs."""
        return bool(self.manager.hook.adjust.get_hookimpls())


def _register(manager: pluggy.PluginManager, plugin: Any, name: str, point: Any) -> list[tuple[str, Any]]:
    """Register a plugin, and return its implementations with the names of their hooks."""
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except (pluggy.PluginValidationError, ValueError) as error:
        manager.unregister(name=name)
        raise broken(point, " ".join(str(error).split())) from None
    callers = manager.get_hookcallers(plugin) or []
    return [(c.name, impl) for c in callers for impl in c.get_hookimpls() if impl.plugin is plugin]


def _construct(point: Any, shell: Shell, config: Config) -> Any:
    factory = load(point)
    try:
        signature = inspect.signature(factory)
    except (TypeError, ValueError):
        raise broken(point, f"{point.value} is not a class") from None
    options = constructor_keywords(point.name, factory, signature, config)
    table = f"[backends.{point.name}]"
    sources = {source: None for key, source in config.sources.items() if key[:2] == ("backends", point.name)}
    try:
        return factory(shell, **options) if signature.parameters else factory()
    except (ConfigError, ValueError) as error:
        if not sources and not isinstance(error, AnybatchError):
            raise broken(point, error) from error
        message = str(error) if table in str(error) else f"{table}: {error}"
        raise ConfigError(f"{', '.join(sources)}: {message}" if sources else message) from None
    except AnybatchError:
        raise
    except (Exception, SystemExit) as error:
        raise broken(point, error) from error


def _warn_of_misspelt_table(name: str, installed: Mapping[str, Any], config: Config) -> None:
    """A table for a backend that is not installed may be for another host, so it is no error."""
    for other in sorted(config.backends.keys() - installed.keys()):
        if suggest(other, installed).endswith(f"{name!r}?"):
            source = config.sources["backends", other, next(iter(config.backends[other]))]
            warnings.warn(f"{source}: [backends.{other}] has no effect; did you mean {name!r}?", stacklevel=1)


def _new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("anybatch")
    manager.add_hookspecs(hookspecs)
    return manager


def _add_policy(manager: pluggy.PluginManager, point: Any) -> None:
    policy = load(point)
    try:
        policy = policy() if inspect.isclass(policy) else policy
    except (Exception, SystemExit) as error:
        raise broken(point, error) from error
    hooks = _register(manager, policy, point.name, point)
    bare = [hook for hook, impl in hooks if (hook == "adjust") == (impl.wrapper or impl.hookwrapper)]
    if bare or not hooks:
        manager.unregister(policy)
        rule = "implement adjust plainly, and backend hooks only with @hookimpl(wrapper=True)"
        raise broken(point, f"a policy must {rule}" + (f"; see its {bare[0]}" if bare else ""))


def check_policy(point: Any) -> None:
    """Raise the `ConfigError` that this policy would cause, if any."""
    _add_policy(_new_manager(), point)


def load_backend(name: str, config: Config, *, policies: bool = True) -> Backend:
    """Load the named backend, and nothing else but the site's policies."""
    points = entry_points(BACKENDS)
    if name not in points:
        installed = ", ".join(sorted(points)) or "none"
        close = suggest(name, points)
        raise ConfigError(
            f"unknown backend {name!r}{close if '?' in close else '.'} Installed: {installed}. "
            "Each backend is its own distribution, under plugins/ in anybatch's source"
        )
    if policies:  # or else it is only being looked at
        _warn_of_misspelt_table(name, points, config)
    manager = _new_manager()
    settings = config.scheduler
    recorder = None
    if settings.record:
        from anybatch._plugins.recorder import Recorder

        recorder = Recorder(settings.record)
    shell = Shell(
        settings.command_prefix,
        timeout=settings.command_timeout.total_seconds(),
        commands=settings.commands,
        listener=recorder.listener if recorder else None,
    )
    plugin = _construct(points[name], shell, config)
    hooks = frozenset(hook for hook, _ in _register(manager, plugin, f"backend:{name}", points[name]))
    if missing := [hook for hook in hookspecs.REQUIRED if hook not in hooks]:
        raise broken(points[name], f"it has no @hookimpl for {', '.join(missing)}")
    if recorder:
        manager.register(recorder)
    try:
        for _, point in sorted(entry_points(POLICIES).items()) if policies else ():
            _add_policy(manager, point)
    except ConfigError as error:
        return Backend(
            name, plugin, manager, hooks, f"nothing is submitted while a site policy is broken: {error}"
        )
    return Backend(name, plugin, manager, hooks)


def probe(config: Config) -> dict[str, bool | AnybatchError]:
    """For each installed backend: whether its scheduler is present, or why that cannot be told."""
    found: dict[str, bool | AnybatchError] = {}
    for name in sorted(entry_points(BACKENDS)):
        try:
            found[name] = bool(load_backend(name, config, policies=False).call("detect"))
        except AnybatchError as error:
            found[name] = error
    return found


def detect(config: Config) -> str:
    """The one installed scheduler whose commands are present, or else the fallback."""
    return choose(probe(config))


def choose(found: Mapping[str, bool | AnybatchError]) -> str:
    """The backend that these answers of `probe` point to."""
    present = [name for name, answer in found.items() if answer is True]
    how = "Choose with --backend, ANYBATCH_BACKEND, or backend in the configuration"
    if len(present) > 1:
        raise ConfigError(f"found several schedulers: {' and '.join(present)}. {how}")
    if present:
        return present[0]
    for name, answer in found.items():
        # Its scheduler may well be here, and its jobs must not land on the login node.
        if isinstance(answer, AnybatchError):
            raise ConfigError(f"cannot tell whether {name} is the scheduler here: {answer}. {how}")
    if FALLBACK not in found:
        cause = f"the commands of {', '.join(found)} are not on PATH" if found else "no backend is installed"
        raise ConfigError(
            f"found no scheduler: {cause}. To run jobs on this machine, install plugins/{FALLBACK}"
        )
    return FALLBACK
