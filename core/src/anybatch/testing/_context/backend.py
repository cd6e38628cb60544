"""The backend under test: called directly, or observed behind a client."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

from anybatch._config import Config
from anybatch._model.values import Action, Batch, Capabilities, ExitInfo, Handle, State, Status
from anybatch._plugins.backend import load_backend
from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.hookspecs import hookimpl

Fault = Callable[[Call], Reply | None]
"""Answers a command in place of the scheduler. `None` means that it ran out of time."""


@dataclasses.dataclass
class _Interception:
    fault: Fault | None
    token: str | None
    only: int | None
    calls: list[Call] = dataclasses.field(default_factory=list)

    def applies_to(self, call: Call) -> bool:
        """The token may stand anywhere in a call: its words, its input or its folder."""
        return self.token is None or self.token in repr(call)


class Hooks:
    """One instance of the backend, whose commands can be collected or kept from the scheduler."""

    def __init__(self, name: str, config: Config) -> None:
        self._interception: _Interception | None = None
        execute = self._execute

        class InterceptedShell(Shell):
            def _execute(self, call: Call) -> Reply | None:
                return execute(call, super()._execute)

        self._backend = load_backend(name, config, shell_class=InterceptedShell)
        self._hook = self._backend.manager.hook

    def _execute(self, call: Call, run: Callable[[Call], Reply | None]) -> Reply | None:
        interception = self._interception
        if interception and interception.applies_to(call):
            interception.calls.append(call)
            if interception.fault and interception.only in (None, len(interception.calls)):
                return interception.fault(call)
        return run(call)

    @contextlib.contextmanager
    def intercept(
        self, fault: Fault | None = None, about: Batch | None = None, only: int | None = None
    ) -> Iterator[list[Call]]:
        """Collect the commands, or those about a batch. A `fault` meets all, or the `only`th from 1."""
        previous = self._interception
        self._interception = _Interception(fault, about.token if about else None, only)
        try:
            yield self._interception.calls
        finally:
            self._interception = previous

    def has(self, hook: str) -> bool:
        """Whether the backend implements this hook."""
        return hook in self._backend.hooks

    def capabilities(self) -> Capabilities:
        return self._hook.capabilities() or Capabilities()

    def submit(self, batch: Batch) -> Any:
        return self._hook.submit(batch=batch)

    def find(self, batch: Batch) -> Any:
        return self._hook.find(batch=batch)

    def preview(self, batch: Batch) -> Any:
        return self._hook.preview(batch=batch)

    def monitor(self, handles: Sequence[Handle]) -> Mapping[Handle, Status]:
        return _checked_answer("monitor", self._hook.monitor(handles=handles), handles, Status)

    def fetch_ended(self, handles: Sequence[Handle], listed: Mapping[Handle, Status]) -> None:
        self._backend.fetch_ended(handles, listed)

    def exit_info(self, handles: Sequence[Handle]) -> Mapping[Handle, ExitInfo]:
        return _checked_answer("exit_info", self._hook.exit_info(handles=handles), handles, ExitInfo)

    def cancel(self, handles: Sequence[Handle]) -> None:
        self._hook.cancel(handles=handles)

    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        self._hook.control(handles=handles, action=action, value=value)


def _checked_answer(
    hook: str, answer: Any, handles: Sequence[Handle], kind: type[Status | ExitInfo]
) -> Mapping[Handle, Any]:
    """The answer of `monitor` or `exit_info`, if it has the right shape."""
    if not isinstance(answer, Mapping) or not all(
        handle in handles and isinstance(value, kind) and isinstance(value.state, State)
        for handle, value in answer.items()
    ):
        raise AssertionError(
            f"{hook} returned {answer!r}. Return a dict from the handles that were asked about to "
            f"{kind.__name__}(State.…), or an empty one"
        )
    return answer


@dataclasses.dataclass(frozen=True)
class Submission:
    """One call of `submit` that succeeded."""

    batch: Batch
    native_ids: list[str]


class Spy:
    """A plugin that stands between a client and its backend.

    Attributes:
        submissions: What the client has submitted, in order.
        forgetful: Make the scheduler seem to forget a job as soon as it ends.
    """

    def __init__(self) -> None:
        self.submissions: list[Submission] = []
        self.forgetful = False

    @hookimpl(wrapper=True)
    def submit(self, batch: Batch) -> Generator[None, Any, Any]:
        native_ids = yield
        self.submissions.append(Submission(batch, native_ids))
        return native_ids

    @hookimpl(wrapper=True)
    def monitor(self) -> Generator[None, Any, Any]:
        answer = yield
        if self.forgetful:
            return {handle: status for handle, status in answer.items() if not status.state.ended}
        return answer

    @hookimpl(wrapper=True)
    def exit_info(self) -> Generator[None, Any, Any]:
        answer = yield
        return {} if self.forgetful else answer
