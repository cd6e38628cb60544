"""Runs the examples in the docs, each page in an empty folder on the local backend."""

import dataclasses
import inspect
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import anybatch
from anybatch import _config as config
from anybatch import hookspecs
from anybatch._config.schema import FILE_SCHEMA
from anybatch._model.fields import FIELDS
from anybatch.cli._commands import NAMES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?^```(\w+)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for skip, kind, text in BLOCK.findall(page.read_text()) if kind == language and not skip]


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYBATCH_BACKEND", "local")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Snakemake takes seconds to compile
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(*argv):
        done = subprocess.run(argv, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{argv[-1]}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run


@having("python")
def test_python_examples(page, run, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    run(sys.executable, "example.py")


@having("console")
def test_console_examples(page, run):
    """A command must succeed, and print the lines shown under it. `…` stands for any text."""
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            printed = run("bash", "-o", "pipefail", "-c", command)
            for line in filter(str.strip, shown.splitlines()):
                assert re.search(".*".join(map(re.escape, line.split("…"))), printed), f"{command}\n{printed}"


@having("toml")
def test_configuration_examples(page):
    for block in blocks(page, "toml"):
        table = tomllib.loads(block)
        if not table.keys().isdisjoint(FILE_SCHEMA):  # others are pyproject or steps files
            assert config.load(overrides=table).values


@pytest.mark.parametrize(
    ("page", "names"), [("jobs.md", FIELDS), ("cli.md", NAMES)], ids=["fields", "commands"]
)
def test_the_first_table_names_them_all(page, names):
    table = re.search(r"(^\|.*\n)+", (ROOT / "docs" / page).read_text(), re.MULTILINE)[0]
    assert set(names) - set(re.findall(r"`(\w+)", table)) == set()


def contract_rows(heading):
    """The first two cells of each row under a heading of the backend contract."""
    section = (ROOT / "docs/backend-contract.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(.*?)` \| `?(.*?)`? ?\|", section, re.MULTILINE))


@pytest.mark.parametrize("name", ["Batch", "Handle", "Status", "ExitInfo", "Usage", "Reply", "Capabilities"])
def test_the_contract_has_every_field_with_its_default(name):
    rows = contract_rows(name)
    for field in dataclasses.fields(getattr(anybatch, name)):
        if field.default is dataclasses.MISSING:
            assert rows[field.name] == ""
        else:
            shown = eval(rows[field.name], {each: getattr(anybatch, each) for each in anybatch.__all__})
            assert (set(shown) if isinstance(shown, range) else shown) == field.default


def test_the_contract_has_every_state_and_every_hook_of_a_backend():
    assert set(re.findall("[A-Z_]+", " ".join(contract_rows("State")))) == set(anybatch.State.__members__)
    hooks = {
        f"{name}({', '.join(inspect.signature(hook).parameters)})"
        for name, hook in vars(hookspecs).items()
        if hasattr(hook, "anybatch_spec") and name != "adjust"
    }
    assert set(contract_rows("Hooks")) == hooks
