from pathlib import Path

import pytest
from core.tests.sim import Basic, installed

from anybatch import Batch, Capabilities, ExitInfo, Handle, State, Status, _config, hookimpl
from anybatch._plugins.backend import BackendFault, load_backend

BATCH = Batch(script="", size=2, name="a", token="a", folder=Path("/spool"))
HANDLE = Handle("1", "a", None, Path("/spool"))
ARGUMENTS = {"capabilities": (), "monitor": ([HANDLE],), "exit_info": ([HANDLE],)}


class Parrot:
    """Every hook gives `answer`, or raises it."""

    answer = None

    def _answer(self):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    @hookimpl
    def submit(self):
        return self._answer()

    monitor = cancel = exit_info = find = capabilities = preview = submit


def load(name):
    with installed(backends={"alpha": f"{__name__}:{name}"}):
        return load_backend("alpha", _config.load())


def call(hook, answer):
    backend = load("Parrot")
    backend.plugin.answer = answer
    return getattr(backend, hook)(*ARGUMENTS.get(hook, (BATCH,)))


@pytest.mark.parametrize(
    ("hook", "answer", "expected"),
    [
        ("submit", ("1", "2\udcff"), ["1", "2\\udcff"]),
        ("find", ["1", "2"], ["1", "2"]),
        ("find", [], None),
        ("monitor", {HANDLE: Status(State.HELD)}, {HANDLE: Status(State.HELD)}),
        ("exit_info", {}, {}),
        ("capabilities", None, Capabilities()),
        ("preview", "qsub", "qsub"),
    ],
)
def test_a_good_answer_is_passed_on(hook, answer, expected):
    assert call(hook, answer) == expected


@pytest.mark.parametrize(
    ("hook", "answer", "message"),
    [
        ("submit", None, "a list of 2 ids as text"),
        ("submit", "12", "a list of 2 ids as text"),
        ("submit", [1, 2], "a list of 2 ids as text"),
        ("find", ["1"], "a list of 2 ids as text"),
        ("monitor", None, "a dict from Handle to Status"),
        ("monitor", {"1": Status(State.HELD)}, "a dict from Handle to Status"),
        ("exit_info", {HANDLE: Status(State.FAILED)}, "a dict from Handle to ExitInfo"),
        ("exit_info", {HANDLE: ExitInfo("done")}, "a dict from Handle to ExitInfo"),
        ("capabilities", {"throttle": True}, "must return a Capabilities"),
        ("capabilities", Capabilities(max_array_size=2), "names no index_variable"),
        ("preview", ["qsub"], "must return text"),
        ("submit", KeyError("x"), "submit of the alpha backend raised KeyError"),
    ],
)
def test_a_bad_answer_is_the_backends_fault(hook, answer, message):
    with pytest.raises(BackendFault, match=message):
        call(hook, answer)


def test_nothing_is_asked_about_no_jobs():
    backend = load("Parrot")
    backend.plugin.answer = AssertionError("asked")
    assert (backend.monitor([]), backend.exit_info([])) == ({}, {})


class Minimal(Basic):
    capabilities = None


def test_an_optional_hook_that_is_absent_has_a_default():
    backend = load("Minimal")
    assert backend.capabilities() == Capabilities()
    assert (backend.detect(), backend.find(BATCH), backend.preview(BATCH)) == (False, None, None)
