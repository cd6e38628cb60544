"""Outside the checkout, the core and one backend are all that a job needs."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
FOLDERS = ["core", *sorted(f"plugins/{path.parent.name}" for path in ROOT.glob("plugins/*/pyproject.toml"))]


def run(*argv, cwd=None):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run(find_uv_bin(), "build", "--wheel", "--all-packages", "--out-dir", folder, cwd=ROOT)
    return {path.name.split("-")[0]: path for path in folder.glob("*.whl")}


def test_each_distribution_builds_a_whole_wheel(wheels):
    assert len(wheels) == len(FOLDERS)
    for folder in FOLDERS:
        (typed,) = (ROOT / folder / "src").rglob("py.typed")
        source = ROOT / folder / "src"
        files = {
            str(p.relative_to(source)) for p in typed.parent.rglob("*.*") if "__pycache__" not in p.parts
        }
        wheel = wheels["anybatch" if folder == "core" else f"anybatch_{Path(folder).name}"]
        packed = set(zipfile.ZipFile(wheel).namelist())
        assert files <= packed
        assert any(name.endswith("LICENSE") for name in packed)


@pytest.mark.parametrize(
    "folder", [*FOLDERS, *(f"examples/{path.parent.name}" for path in ROOT.glob("examples/*/pyproject.toml"))]
)
def test_each_distribution_describes_itself_and_bounds_the_core(folder):
    project, core = (
        tomllib.loads((ROOT / f / "pyproject.toml").read_text())["project"] for f in (folder, "core")
    )
    assert (ROOT / folder / project["readme"]).read_text().startswith("# ")
    assert project["classifiers"]
    if folder in FOLDERS:
        assert project["version"] == core["version"]
    if folder != "core":
        major, minor, _ = map(int, core["version"].split("."))
        assert f"anybatch>={major}.{minor},<{major}.{minor + 1}" in project["dependencies"]


def test_the_manuals_line_for_uv_tool_installs_the_command_with_its_plugins(tmp_path, monkeypatch):
    (line,) = (
        line for line in (ROOT / "docs/index.md").read_text().splitlines() if line.startswith("uv tool")
    )
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path))
    run(find_uv_bin(), *line.split()[1:], "--python", sys.executable, cwd=ROOT)
    assert "--resume" in run(tmp_path / "anybatch", "farm", "--help")


@pytest.mark.parametrize(
    ("backend", "source"),
    [
        ("local", "wheels"),
        *(pytest.param("slurm", s, marks=pytest.mark.scheduler("slurm")) for s in ("wheels", "git")),
    ],
)
def test_the_core_and_one_backend_run_a_job(backend, source, wheels, tmp_path):
    wanted = [wheels["anybatch"], wheels[f"anybatch_{backend}"]]
    if source == "git":
        origin = tmp_path / "origin"
        for folder in ("core", f"plugins/{backend}"):
            shutil.copytree(ROOT / folder, origin / folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", origin)
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"],
        ):
            run("git", *words, cwd=origin)
        wanted = [f"git+{origin.as_uri()}#subdirectory={folder}" for folder in ("core", f"plugins/{backend}")]
    run(find_uv_bin(), "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(find_uv_bin(), "pip", "install", "--python", "env/bin/python", *wanted, cwd=tmp_path)
    anybatch = tmp_path / "env/bin/anybatch"
    assert run(anybatch, "run", "--", "echo", "hello", cwd=tmp_path) == "hello\n"
    assert json.loads(run(anybatch, "status", "--json", "last", cwd=tmp_path))["backend"] == backend
    assert [json.loads(line)["name"] for line in run(anybatch, "backends", "--json").splitlines()] == [
        backend
    ]
