"""Loads one backend, and calls its hooks. The shape of each answer is checked here, and nowhere else."""

import contextlib
import functools
import inspect
import logging
import os
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pluggy

from anybatch import hookspecs
from anybatch._config import Config
from anybatch._model import log
from anybatch._model.directives import Directive, Reading, Script
from anybatch._model.spec import JobSpec, normalise
from anybatch._model.values import (
    Action,
    Batch,
    Capabilities,
    Defaults,
    ExitInfo,
    Handle,
    Request,
    Resources,
    State,
    Status,
)
from anybatch._plugins import discovery, fetching, registration
from anybatch._plugins.options import constructor_keywords
from anybatch._plugins.policies import add_policies, adjust, rehearse_submit
from anybatch._plugins.shell import Shell
from anybatch.errors import AnybatchError, BackendFault, ConfigError, RejectedError

_Answer = TypeVar("_Answer", Status, ExitInfo)

LOOPBACK = re.compile(r"^(localhost[46]?(\.localdomain[46]?)?|127(\.[0-9]+){3})(?=:|$)", re.IGNORECASE)
"""The start of a `Capabilities.controller` that names no host in particular."""


@dataclass(frozen=True)
class Backend:
    """A loaded backend, wrapped by the site's policies. `anybatch.hookspecs` says what each hook does.

    A hook's own `AnybatchError` passes through. Any other exception, or an answer of the wrong shape,
    becomes a `BackendFault`.

    Attributes:
        name: The name of its entry point.
        plugin: The instance of the backend's class.
        manager: Holds the instance, the policies, and the recorder if there is one.
        hooks: The names of the hooks that the backend implements.
        shell: The one that the instance was given.
        policy_error: Set if a policy cannot be loaded. Then nothing may be submitted.
    """

    name: str
    plugin: Any
    manager: pluggy.PluginManager
    hooks: frozenset[str]
    shell: Shell
    policy_error: str | None = None

    def submit(self, batch: Batch) -> list[str]:
        """Submit the batch, and return one native id for each element."""
        try:
            return self._checked_ids(self.call("submit", batch=batch), batch)
        except RejectedError as error:
            if type(error) is RejectedError and (variables := self._variables_behind(batch)):
                raise RejectedError(f"{error}. The environment sets {', '.join(variables)}") from None
            raise

    def find(self, batch: Batch) -> list[str] | None:
        """Return the ids of a batch, or `None` if the scheduler does not know it or there is no hook."""
        ids = self.call("find", batch=batch)
        return self._checked_ids(ids, batch) if ids else None

    def monitor(self, handles: Sequence[Handle]) -> Mapping[Handle, Status]:
        """Return where these jobs stand. With no handles the backend is not called.

        The files of those that are not live are back when it returns.
        """
        listed = self._query("monitor", handles, Status)
        self.fetch_ended(handles, listed)
        return listed

    def fetch_ended(self, handles: Sequence[Handle], listed: Mapping[Handle, Status]) -> None:
        """Bring back the files of the jobs that `monitor` has not listed as live, if that takes a hook."""
        if "fetch" in self.hooks:
            for handle in handles:
                if handle not in listed or listed[handle].state.ended:
                    fetching.bring_back(handle, functools.partial(self.call, "fetch", handle=handle))

    def exit_info(self, handles: Sequence[Handle]) -> Mapping[Handle, ExitInfo]:
        """Return how these jobs ended. With no handles the backend is not called."""
        return self._query("exit_info", handles, ExitInfo)

    def cancel(self, handles: Sequence[Handle]) -> None:
        """Stop these jobs."""
        self.call("cancel", handles=handles)

    def cancel_elsewhere(self, site: str, handles: Sequence[Handle]) -> str | None:
        """Stop these jobs of another site. Return `"stopped"`, `"gone"`, or `None` if that cannot be done."""
        answer: str | None = self.call("cancel_elsewhere", site=site, handles=handles)
        if answer not in ("stopped", "gone", None):
            raise BackendFault(
                f'cancel_elsewhere of the {self.name} backend must return "stopped", "gone" or None'
            )
        return answer

    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        """Hold, release, signal or reorder these jobs. With no hook it does nothing."""
        self.call("control", handles=handles, action=action, value=value)

    def capabilities(self) -> Capabilities:
        """Return what the backend says it can do, or the defaults if there is no hook."""
        answer = self.call("capabilities") or Capabilities()
        if not isinstance(answer, Capabilities):
            raise BackendFault(f"capabilities of the {self.name} backend must return a Capabilities")
        if answer.max_array_size > 1 and not answer.index_variable:
            raise BackendFault(f"the {self.name} backend offers arrays, but names no index_variable")
        if answer.controller and self.shell.prefix and LOOPBACK.match(answer.controller):
            host = self._host_behind_prefix()
            return replace(answer, controller=LOOPBACK.sub(lambda _: host, answer.controller))
        return answer

    def defaults(self, environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
        """Return what the scheduler's variables add to a job. With no hook they add nothing."""
        answer = self.call("defaults", environment=environment, own=own, configured=configured)
        if answer is None:
            return Defaults({})
        if not (
            isinstance(answer, Defaults)
            and isinstance(answer.variables, Mapping)
            and all(isinstance(fields, Mapping) for fields in answer.variables.values())
        ):
            raise BackendFault(
                f"defaults of the {self.name} backend must return Defaults, with a dict for each variable"
            )
        return answer

    def interpret(self, request: Request) -> Mapping[str, Any]:
        """Return the fields in which the scheduler will be asked for something else. With no hook, none."""
        answer = self.call("interpret", request=request) or {}
        if not (isinstance(answer, Mapping) and answer.keys() <= Resources.__dataclass_fields__.keys()):
            raise BackendFault(
                f"interpret of the {self.name} backend must return a dict of Resources' fields"
            )
        return answer

    def read_script(self, script: Script) -> Reading | None:
        """Return what a script asks for, or `None` if it has none of this scheduler's directives."""
        answer = self.call("read_script", script=script)
        if answer is None:
            return None
        if not (
            isinstance(answer, Reading) and all(isinstance(each, Directive) for each in answer.directives)
        ):
            raise BackendFault(f"read_script of the {self.name} backend must return a Reading of Directives")
        return answer

    def detect(self) -> bool:
        """Return whether the scheduler's commands are present. With no hook they are not."""
        return bool(self.call("detect"))

    def preview(self, batch: Batch) -> str | None:
        """Return what `submit` would send, or `None` if the backend does not say.

        It raises what the site's wrappers of `submit` would.
        """
        batch = replace(batch, dry_run=True)
        with self._as_fault("submit"):
            rehearse_submit(self.manager, batch)
        answer = self.call("preview", batch=batch)
        if not answer:
            return None
        if not isinstance(answer, str):
            raise BackendFault(f"preview of the {self.name} backend must return text")
        return answer

    def adjust(self, spec: JobSpec) -> JobSpec:
        """Let each policy, in the order of their names, change or refuse the job."""
        return adjust(self.manager, spec)

    @property
    def adjusts(self) -> bool:
        """Whether any policy looks at jobs."""
        return bool(self.manager.hook.adjust.get_hookimpls())

    def has_option(self, key: str) -> bool:
        """Return whether the backend's constructor names this key of `[backends.NAME]`."""
        return key in inspect.signature(type(self.plugin).__init__).parameters

    def found_options(self) -> Mapping[str, Any]:
        """Return the options that the backend has filled in from this process's environment."""
        return getattr(self.plugin, "found_options", {})

    def call(self, hook: str, /, **arguments: Any) -> Any:
        """Call a hook, and return its answer unchecked. An optional hook that is absent gives `None`."""
        if hook not in self.hooks:
            return None
        with self._as_fault(hook):
            return getattr(self.manager.hook, hook)(**arguments)

    @contextlib.contextmanager
    def _as_fault(self, hook: str) -> Iterator[None]:
        try:
            yield
        except AnybatchError:
            raise
        except Exception as error:
            log.event("backend_fault", logging.ERROR, backend=self.name, hook=hook, error=repr(error))
            raise BackendFault(f"{hook} of the {self.name} backend raised {error!r}") from error

    def _host_behind_prefix(self) -> str:
        reply = self.shell.run(["sh", "-c", 'echo "<host>$(uname -n)</host>"'])
        if host := re.search(r"<host>(\S+)</host>", reply.stdout):  # the tags set it apart from a banner
            return host[1]
        raise reply.unavailable()

    def _variables_behind(self, batch: Batch) -> list[str]:
        """This process's variables that ask for just what the batch does, each as `NAME=value`."""
        found = []
        with contextlib.suppress(AnybatchError):
            for name, fields in self.defaults(os.environ, Request(), Request()).variables.items():
                value = os.environ.get(name, "")
                if wanted := normalise(fields):
                    agrees = all(getattr(batch.resources, key, None) == wanted[key] for key in wanted)
                else:
                    agrees = bool(batch.native) and value in str(batch.native)
                if agrees:
                    found.append(f"{name}={value}")
        return found

    def _checked_ids(self, answer: object, batch: Batch) -> list[str]:
        ids = answer if isinstance(answer, list | tuple) else []
        if len(ids) != batch.size or not all(isinstance(native_id, str) and native_id for native_id in ids):
            raise BackendFault(
                f"the {self.name} backend must return a list of {batch.size} ids as text, not {answer!r:.80}"
            )
        # A command's output may hold lone surrogates, which can be neither stored nor printed.
        return [native_id.encode(errors="backslashreplace").decode() for native_id in ids]

    def _query(self, hook: str, handles: Sequence[Handle], kind: type[_Answer]) -> Mapping[Handle, _Answer]:
        if not handles:
            return {}
        answer = self.call(hook, handles=handles)
        if not isinstance(answer, Mapping) or not all(
            isinstance(handle, Handle) and isinstance(value, kind) and isinstance(value.state, State)
            for handle, value in answer.items()
        ):
            raise BackendFault(
                f"{hook} of the {self.name} backend must return a dict from Handle to {kind.__name__}"
            )
        return answer


def load_backend(
    name: str, config: Config, *, policies: bool = True, shell_class: type[Shell] = Shell
) -> Backend:
    """Load the named backend, and no other plugin but the site's policies.

    Args:
        name: The name of its entry point.
        config: Gives its options, and the settings of its shell.
        policies: False if the backend is only being looked at, and will be given no job.
        shell_class: Lets the conformance kit watch the backend's commands.

    Raises:
        ConfigError: There is no such backend, it is broken, or its options are wrong.
    """
    points = discovery.entry_points(discovery.BACKENDS)
    if name not in points:
        raise _unknown_backend(name, points)
    if policies:
        _warn_of_misspelt_table(name, points, config)
    point = points[name]

    settings = config.scheduler
    recorder = None
    if settings.record:
        from anybatch._plugins.recorder import Recorder

        recorder = Recorder(settings.record, config.backends.get(name))
    shell = shell_class(
        settings.command_prefix,
        timeout=settings.command_timeout.total_seconds(),
        commands=settings.commands,
        listener=recorder.listener if recorder else None,
    )
    plugin = _construct(point, shell, config)

    manager = registration.new_manager()
    hooks = frozenset(hook for hook, _ in registration.register(manager, plugin, f"backend:{name}", point))
    if missing := [hook for hook in hookspecs.REQUIRED if hook not in hooks]:
        raise discovery.broken(point, f"it has no @hookimpl for {', '.join(missing)}")
    if recorder:
        manager.register(recorder)

    policy_error = None
    if policies:
        try:
            add_policies(manager)
        except ConfigError as error:
            policy_error = f"nothing is submitted while a site policy is broken: {error}"
    return Backend(name, plugin, manager, hooks, shell, policy_error)


def _construct(point: Any, shell: Shell, config: Config) -> Any:
    """Make the backend's instance. A failure is blamed on its options where they can be the cause."""
    factory = discovery.load(point)
    try:
        signature = inspect.signature(factory)
    except (TypeError, ValueError):
        raise discovery.broken(point, f"{point.value} is not a class") from None
    keywords = constructor_keywords(point.name, factory, signature, config)
    try:
        return factory(shell, **keywords) if signature.parameters else factory()
    except (ConfigError, ValueError) as error:
        if point.name not in config.backends and not isinstance(error, AnybatchError):
            raise discovery.broken(point, error) from error
        raise _blame_options(point.name, error, config) from None
    except AnybatchError:
        raise
    except (Exception, SystemExit) as error:
        raise discovery.broken(point, error) from error


def _blame_options(name: str, error: Exception, config: Config) -> ConfigError:
    """Return a constructor's complaint with its table's name, and the files that fill that table."""
    table = f"[backends.{name}]"
    message = str(error)
    if table not in message:  # only so as not to say it twice
        message = f"{table}: {message}"
    sources = dict.fromkeys(source for key, source in config.sources.items() if key[:2] == ("backends", name))
    if sources:
        message = f"{', '.join(sources)}: {message}"
    return ConfigError(message)


def _unknown_backend(name: str, installed: Collection[str]) -> ConfigError:
    nearest = _nearest(name, installed)
    hint = f"; did you mean {nearest!r}?" if nearest else "."
    return ConfigError(
        f"unknown backend {name!r}{hint} Installed: {', '.join(sorted(installed)) or 'none'}. "
        "Each backend is its own distribution, under plugins/ in anybatch's source"
    )


def _warn_of_misspelt_table(name: str, installed: Collection[str], config: Config) -> None:
    """Warn of a `[backends.X]` that seems meant for this backend. Any other may be for another host."""
    for table, options in sorted(config.backends.items()):
        if table not in installed and _nearest(table, installed) == name:
            source = config.sources["backends", table, next(iter(options))]
            warnings.warn(f"{source}: [backends.{table}] has no effect; did you mean {name!r}?", stacklevel=1)


def _nearest(name: str, installed: Collection[str]) -> str | None:
    import difflib

    matches = difflib.get_close_matches(name, installed, n=1)
    return matches[0] if matches else None
