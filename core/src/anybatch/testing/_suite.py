"""The checks as pytest tests."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pytest

from anybatch.errors import AnybatchError
from anybatch.testing._checks import CHECKS
from anybatch.testing._context.check import Unsupported
from anybatch.testing._context.suite import SuiteContext


class _Runner:
    """Starts the chosen checks together. They all advance whenever a test waits for its own."""

    def __init__(self, suite: SuiteContext, names: Iterable[str]) -> None:
        self._suite = suite
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[str, asyncio.Task[Exception | None]] = {}
        self.failed = False
        # The checks that wait for a time limit are the slowest, so they go first.
        for name in sorted(names, key=lambda name: "time" not in name):
            self._start(name)

    def _start(self, name: str) -> None:
        self._tasks[name] = self._loop.create_task(self._run_check(name))

    async def _run_check(self, name: str) -> Exception | None:
        check = CHECKS[name]
        context = check.context_class(self._suite, name.removeprefix("test_"))
        try:
            await check.run(context)
        except Unsupported as skip:
            return skip
        except Exception as error:
            self.failed = True
            if seen := context.jobs_seen():
                error.add_note("\n  ".join(["The check's jobs:", *seen]))
            return error
        finally:
            context.close()
        return None

    def outcome(self, name: str) -> Exception | None:
        """Wait for a check, and return what it raised."""
        if name not in self._tasks:
            self._start(name)
        return self._loop.run_until_complete(self._tasks[name])

    def close(self) -> None:
        """Stop the checks that no test has waited for, which cancels their jobs."""
        for task in self._tasks.values():
            task.cancel()
        if self._tasks:
            self._loop.run_until_complete(asyncio.wait(self._tasks.values()))
        self._loop.close()


class BackendSuite:
    """The conformance kit. Subclass it under a name that pytest collects, and name an installed backend.

    `class TestMine(BackendSuite): backend = "mine"` submits about 180 small jobs. The tests named
    `test_hooks_…` call the hooks directly, those named `test_client_…` go through a `Client`, and those
    named `test_workers_…` put its jobs on workers.
    A test that cannot be made on this backend or site is skipped, and the skip says why.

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
    ) -> Iterator[_Runner]:
        cls = request.cls
        if not isinstance(getattr(cls, "backend", None), str):
            pytest.fail(f'name the backend: add backend = "NAME" to {cls.__name__}', pytrace=False)
        try:
            base = Path(cls.folder).expanduser() if cls.folder else tmp_path_factory.mktemp("kit")
            folder = Path(tempfile.mkdtemp(prefix="anybatch-kit-", dir=base)).resolve()
        except OSError as error:
            message = f"cannot make a folder in {cls.folder}: {error.strerror}"
            raise pytest.fail.Exception(message, pytrace=False) from None
        try:
            suite = SuiteContext(cls.backend, cls.config, folder, cls.patience)
        except AnybatchError as error:
            shutil.rmtree(folder)
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        runner = _Runner(suite, _selected_checks(request))
        yield runner
        runner.close()
        if cls.folder and not runner.failed:  # pytest removes its own temporary folders
            shutil.rmtree(folder, ignore_errors=True)


def _selected_checks(request: pytest.FixtureRequest) -> Iterator[str]:
    """The checks that pytest will run for this class, without those that it skips or overrides."""
    for item in request.session.items:
        if getattr(item, "cls", None) is not request.cls or item.name not in CHECKS:
            continue
        overridden = getattr(request.cls, item.name) is not getattr(BackendSuite, item.name)
        if not overridden and not item.get_closest_marker("skip"):
            yield item.name


def _as_test(name: str) -> Callable[[BackendSuite, _Runner], None]:
    """The method that waits for one check, and gives its outcome to pytest."""
    promise = CHECKS[name].run.__doc__

    def test(self: BackendSuite, _anybatch_run: _Runner) -> None:
        error = _anybatch_run.outcome(name)
        if isinstance(error, Unsupported):
            pytest.skip(f"{name}: {error}")
        if isinstance(error, AssertionError):
            lines = [str(error), *getattr(error, "__notes__", ()), f"The promise: {promise}"]
            raise pytest.fail.Exception("\n".join(lines), pytrace=False)
        if error:
            raise error

    test.__name__ = name
    test.__doc__ = promise
    return test


for _name in CHECKS:
    setattr(BackendSuite, _name, _as_test(_name))
