"""A site's policies: plugins that change or refuse jobs, and wrap a backend's hooks."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import pluggy

from anybatch import hookspecs
from anybatch._model.spec import JobSpec
from anybatch._model.values import Batch
from anybatch._plugins import discovery, hidden_policies, registration
from anybatch.errors import AnybatchError, ConfigError, RejectedError, SpecError

_RULE = "a policy must implement adjust plainly, and backend hooks only with @hookimpl(wrapper=True)"


def add_policies(manager: pluggy.PluginManager) -> None:
    """Register every installed policy, in the order of their names.

    Raises:
        BrokenPlugin: One cannot be used. Those before it stay registered.
    """
    if hidden := hidden_policies.find():
        raise discovery.BrokenPlugin(f"{hidden[0].problem}: {hidden[0].fix}")
    points = discovery.entry_points(discovery.POLICIES)
    for name in sorted(points):
        _add_policy(manager, points[name])


def check_policy(point: Any) -> None:
    """Raise the `BrokenPlugin` that loading this policy would, if any."""
    _add_policy(registration.new_manager(), point)


def adjust(manager: pluggy.PluginManager, spec: JobSpec) -> JobSpec:
    """Let each policy in turn change or refuse the job.

    Pluggy would give every policy the same job. We call them ourselves, so that each sees the changes
    of those before it.
    """
    for policy in manager.hook.adjust.get_hookimpls():
        try:
            changes = policy.function(spec) if policy.argnames else policy.function()
        except AnybatchError:
            raise
        except Exception as error:
            raise RejectedError(f"{error} (site policy {policy.plugin_name})") from error
        try:
            spec = _apply(changes, spec)
        except SpecError as error:
            raise ConfigError(f"the site policy {policy.plugin_name} is at fault: {error}") from None
    return spec


class _WouldSubmit(BaseException):
    """Unwinds the wrappers of a dry run, so that what follows their `yield` does not run."""


class _NoScheduler:
    @hookspecs.hookimpl
    def submit(self) -> None:
        raise _WouldSubmit


def rehearse_submit(manager: pluggy.PluginManager, batch: Batch) -> None:
    """Run the policies' wrappers of `submit` up to their `yield`, and raise what they raise."""
    names = discovery.entry_points(discovery.POLICIES)
    rehearsal = registration.new_manager()
    rehearsal.register(_NoScheduler())
    for wrapper in manager.hook.submit.get_hookimpls():
        if wrapper.plugin_name in names:
            rehearsal.register(wrapper.plugin)
    with contextlib.suppress(_WouldSubmit):
        rehearsal.hook.submit(batch=batch)


def _apply(changes: object, spec: JobSpec) -> JobSpec:
    if changes is not None and not isinstance(changes, Mapping):
        raise SpecError("adjust must return a dict of fields, or None")
    return spec.replace(**changes) if changes else spec


def _add_policy(manager: pluggy.PluginManager, point: Any) -> None:
    policy = discovery.load(point)
    if inspect.isclass(policy):
        try:
            policy = policy()
        except (Exception, SystemExit) as error:
            raise discovery.broken(point, error) from error
    hooks = registration.register(manager, policy, point.name, point)
    if not hooks:
        manager.unregister(policy)
        raise discovery.broken(point, _RULE)
    for hook, implementation in hooks:
        is_wrapper = implementation.wrapper or implementation.hookwrapper
        must_be_wrapper = hook != "adjust"
        if is_wrapper != must_be_wrapper:
            manager.unregister(policy)
            raise discovery.broken(point, f"{_RULE}; see its {hook}")
