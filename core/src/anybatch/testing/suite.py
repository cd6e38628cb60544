"""The checks as pytest tests."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pytest

from anybatch.errors import AnybatchError
from anybatch.testing import client_checks, hook_checks
from anybatch.testing.bench import Bench
from anybatch.testing.trial import Check, Trial, Unsupported

CHECKS: dict[str, Check] = {
    f"test_{level}_{check.__name__}": check
    for level, module in (("hooks", hook_checks), ("client", client_checks))
    for check in module.CHECKS
}


class _Run:
    """Starts the chosen checks together. They advance whenever a test waits for its own."""

    def __init__(self, bench: Bench, names: Iterable[str]) -> None:
        self._bench = bench
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[str, asyncio.Task[Exception | None]] = {}
        self.failed = False
        # Whoever waits for a time limit goes first.
        for name in sorted(names, key=lambda name: "time" not in name):
            self._start(name)

    def _start(self, name: str) -> None:
        self._tasks[name] = self._loop.create_task(self._attempt(name))

    async def _attempt(self, name: str) -> Exception | None:
        trial = Trial(self._bench, name.removeprefix("test_"))
        try:
            await CHECKS[name](trial)
        except Exception as error:
            self.failed |= not isinstance(error, Unsupported)
            return error
        finally:
            trial.close()
        return None

    def outcome(self, name: str) -> Exception | None:
        if name not in self._tasks:
            self._start(name)
        return self._loop.run_until_complete(self._tasks[name])

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        if self._tasks:
            self._loop.run_until_complete(asyncio.wait(self._tasks.values()))
        self._loop.close()


class BackendSuite:
    """The conformance kit. Subclass it under a name that pytest collects, and name an installed backend.

    `class TestMine(BackendSuite): backend = "mine"` submits about 130 small jobs. The tests named
    `test_hooks_…` call the hooks directly, and those named `test_client_…` go through a `Client`.
    A test is skipped only for what the backend declares or the site forbids, and the skip says what.

    Attributes are read when the first test starts, so a class- or module-scoped autouse fixture can
    start a private cluster and set them.

    Attributes:
        backend: The backend's name among the entry points.
        config: Settings in the shape of the TOML file, laid over the usual files. Unless something sets
            them, `poll_interval` is 1 s and `grace` 30 s. There is never a keeper.
        folder: A folder that the nodes can reach. The kit makes its own in there, for its journal,
            spool and jobs, and removes that unless a test failed. The default is a temporary folder.
        patience: Seconds to wait for any one thing, such as a job's start.
    """

    backend: ClassVar[str]
    config: ClassVar[Mapping[str, Any]] = {}
    folder: ClassVar[str | Path | None] = None
    patience: ClassVar[float] = 240

    @pytest.fixture(scope="class")
    @staticmethod
    def _anybatch_run(
        request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
    ) -> Iterator[_Run]:
        suite = request.cls
        if not isinstance(getattr(suite, "backend", None), str):
            pytest.fail(f'name the backend: add backend = "NAME" to {suite.__name__}', pytrace=False)
        try:
            base = Path(suite.folder).expanduser() if suite.folder else tmp_path_factory.mktemp("kit")
            folder = Path(tempfile.mkdtemp(prefix="anybatch-kit-", dir=base)).resolve()
        except OSError as error:
            raise pytest.fail.Exception(
                f"cannot make a folder in {suite.folder}: {error.strerror}", False
            ) from None
        try:
            bench = Bench(suite.backend, suite.config, folder, suite.patience)
        except AnybatchError as error:
            shutil.rmtree(folder)
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        chosen = [
            item.name
            for item in request.session.items
            if getattr(item, "cls", None) is suite
            and item.name in CHECKS
            and not item.get_closest_marker("skip")
            and getattr(suite, item.name) is getattr(BackendSuite, item.name)
        ]
        run = _Run(bench, chosen)
        yield run
        run.close()
        if suite.folder and not run.failed:
            shutil.rmtree(folder, ignore_errors=True)


def _as_test(name: str, check: Check) -> Callable[[BackendSuite, _Run], None]:
    def test(self: BackendSuite, _anybatch_run: _Run) -> None:
        error = _anybatch_run.outcome(name)
        if isinstance(error, Unsupported):
            pytest.skip(f"{name}: {error}")
        if isinstance(error, AssertionError):
            raise pytest.fail.Exception(f"{error}\nThe promise: {check.__doc__}", pytrace=False)
        if error:
            raise error

    test.__name__, test.__doc__ = name, check.__doc__
    return test


for _name, _check in CHECKS.items():
    setattr(BackendSuite, _name, _as_test(_name, _check))
