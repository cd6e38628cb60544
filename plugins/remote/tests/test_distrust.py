"""A download writes only what the laptop has declared, and only whole, whatever the far side sends."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.remote.tests.helpers import write

from anybatch import AnybatchError, JobSpec
from anybatch_remote._files import fetching, ledger
from anybatch_remote._files.plan import Plan
from anybatch_remote._files.sides import Sides
from anybatch_remote._ssh.connection import Refusal

FOLDER = "0123456789ab"


class FarSide:
    """Stands for the link, its connection and its channel. It offers these files, each of four bytes."""

    host = "cluster"

    def __init__(self, paths, content=b"evil", error=None):
        self.channel = self
        self._files = [(FOLDER, path, 4, "signature", 0o4777) for path in paths]
        self._content, self._error = content, error

    def run(self, work, patience):
        try:
            return work(self)
        except Refusal as refusal:
            raise refusal.error from None

    def call(self, op, **_):
        return {"files": self._files, "groups": {}, "busy": [], "open": 0}

    def send(self, request):
        contents = [b"evil"] * (len(request["files"]) - 1) + [self._content]
        self._frames = [({"file": number}, content) for number, content in enumerate(contents)]
        self._frames.append((self._error or {"value": None}, b""))

    def receive(self):
        return self._frames.pop(0)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"elsewhere/file": "mine", "project/code.py": "mine", "project/out/old": "old"})
    os.symlink("../../elsewhere", "project/out/link")
    os.symlink("../code.py", "project/out/code")
    monkeypatch.chdir("project")
    plan = Plan()
    plan.add(JobSpec("true", outputs=["out"], stdout="{index}.log"), Sides())
    with ledger.opened() as known:
        known.note_submit(FOLDER, "cluster", plan)
    return tmp_path / "project"


def outside_the_declared(project):
    found = (path for path in project.parent.rglob("*") if not path.is_relative_to(project / "out"))
    return {path: path.is_file() and path.read_text() for path in found if not path.match("project/*.log")}


WORDS = ["..", ".", "", "out", "link", "code", "code.py", "file", "elsewhere", "1.log", "outer", "\0"]


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=4), st.booleans())
def test_nothing_is_written_outside_the_declared_paths(project, offered, is_inside):
    before = outside_the_declared(project)
    start = [str(project), "out"] if is_inside else [str(project)]
    fetching.fetch(FarSide(["/".join([*start, *words]) for words in offered]), ids=["job"], again=True)
    assert outside_the_declared(project) == before


def test_what_is_declared_is_written_with_no_special_mode(project):
    paths = [f"{project}/{name}" for name in ("out/old", "out/a/b", "7.log", "code.py", "out/link/file")]
    fetched = fetching.fetch(FarSide(paths), ids=["job"])
    assert fetched.written == paths[:3] and [each.path for each in fetched.refused] == paths[4:]
    assert Path("out/old").read_text() == "evil"
    assert not os.stat("out/old").st_mode & 0o7000


def test_another_folder_takes_nothing_outside_it(project):
    fetching.fetch_to(
        FarSide(["/etc/x", f"{project}/code.py", f"{project}/../elsewhere/file"]), ["job"], "new"
    )
    assert Path("code.py").read_text() == Path("../elsewhere/file").read_text() == "mine"
    assert Path("new/etc/x").read_text() == "evil"


@pytest.mark.parametrize(
    "fault",
    [{"content": b"ev"}, {"content": b"too long"}, {"error": {"error": "ConfigError", "message": "x"}}],
)
def test_a_download_is_whole_or_absent(project, fault):
    before = sorted(project.rglob("*"))
    with pytest.raises(AnybatchError):
        fetching.fetch(FarSide([f"{project}/out/old", f"{project}/out/new/file"], **fault), ids=["job"])
    assert sorted(project.rglob("*")) == before and Path("out/old").read_text() == "old"
