"""The project's tasks. `python3 noxfile.py` runs the linters and the tests, and fetches nox if need be.

`python3 noxfile.py --list` shows the others. Arguments after `--` go to pytest or the script.
"""

import os
import runpy
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent

try:
    import nox
except ImportError:
    if __name__ != "__main__" or os.environ.get("ANYBATCH_NOX_FETCHED"):
        raise
    tools = ROOT / ".nox" / "nox"
    if not (tools / "bin" / "nox").exists():
        venv.create(tools, with_pip=True)
        subprocess.run([tools / "bin" / "python", "-m", "pip", "install", "-q", "nox", "uv"], check=True)
    os.environ["ANYBATCH_NOX_FETCHED"] = "1"
    os.execv(tools / "bin" / "python", [tools / "bin" / "python", __file__, *sys.argv[1:]])

nox.options.sessions = ["lint", "tests"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

DISTRIBUTIONS = [ROOT / "core", *sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml"))]
ADAPTERS = [ROOT / "plugins" / "hydra", ROOT / "plugins" / "snakemake"]  # their hosts are large
# The example policy is left out: installed, it would apply to every test.
EXAMPLES = [ROOT / "examples" / "task-spooler"]
CONDA_FORGE = ["--override-channels", "-c", "conda-forge"]
# These take long, and their subject is our own logic and timing, so one release of Python is enough.
NOT_REPEATED = [
    "core/tests/engine/test_stateful.py",
    "core/tests/testing/test_wrong_backends.py",
    "core/tests/workers/test_staffing.py",
    "plugins/dask/tests/test_field_faults.py",
    "plugins/local/tests/test_dying.py",
]
SHELL_SCRIPTS = [
    "core/src/anybatch/_spool/runner/main.sh",
    "core/src/anybatch/_spool/runner/stub.sh",
    "core/src/anybatch/_spool/runner/linger.sh",
    "core/src/anybatch/_spool/runner/script.sh",
    "core/src/anybatch/_spool/runner/directives.sh",
    "core/src/anybatch/_spool/runner/shell/*.sh",
    "core/src/anybatch/_spool/inherited/*.sh",
    "core/src/anybatch/_spool/ranks/*.sh",
    "core/tests/**/*.sh",
    "plugins/remote/src/**/*.sh",
    "examples/*/*.sh",
    "testbeds/*.sh",
    "tests/**/*.sh",
    ".ci/run",
]
GROUPS = nox.project.load_toml(ROOT / "pyproject.toml")


def install(session, *groups, adapters=False):
    paths = [path for path in DISTRIBUTIONS + EXAMPLES if adapters or path not in ADAPTERS]
    editable = [word for path in paths for word in ("-e", str(path))]
    wanted = [*editable, *nox.project.dependency_groups(GROUPS, *groups)]
    if session.venv_backend == "micromamba":  # where nox would use pip, which takes a minute longer
        session.install("-q", "uv")
        session.run_install("python", "-m", "uv", "pip", "install", "-q", *wanted)
    else:
        session.install("-q", *wanted)


@nox.session
def lint(session):
    """Run ruff on all code, and import-linter and mypy --strict on the source. Needs shellcheck too."""
    install(session, "lint", "test", adapters=True)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")
    sources = [*DISTRIBUTIONS, *(path.parent for path in ROOT.glob("examples/*/pyproject.toml"))]
    session.run("mypy", "--strict", *(str(path / "src") for path in sources))
    # With --check-sourced, the files that main.sh includes are checked as one program.
    scripts = [str(path) for pattern in SHELL_SCRIPTS for path in sorted(ROOT.glob(pattern))]
    session.run("shellcheck", "--check-sourced", *scripts, external=True)


def test(session, *paths, adapters=False, **variables):
    # The tests start Python thousands of times, and PYTHONDONTWRITEBYTECODE would have each compile anew.
    session.env["UV_COMPILE_BYTECODE"] = "1"
    install(session, "test", adapters=adapters)
    session.run("python", "-m", "compileall", "-q", *(str(path / "src") for path in DISTRIBUTIONS))
    # Most tests wait for jobs, so more workers than cores pay off.
    session.run("pytest", "-n", "5", "--dist", "loadfile", *(session.posargs or paths), env=variables)


@nox.session
def tests(session):
    """Run the tests. Those that need a scheduler run if ANYBATCH_TEST_SCHEDULERS names it."""
    test(session, adapters=True)


@nox.session(python="3.14", venv_backend="micromamba", venv_params=CONDA_FORGE)
def conda(session):
    """Test on Python 3.14, with the job script on bash 4.4 and the worker on Python 3.9. Needs micromamba."""
    prefix = session.cache_dir.resolve() / "bash-4.4"
    python = session.cache_dir.resolve() / "python-3.9"
    for folder, package in ((prefix, "bash=4.4"), (python, "python=3.9")):
        session.run("micromamba", "create", "-qy", "-p", folder, *CONDA_FORGE, package, external=True)
    paths = ("core/tests", "plugins/local", "plugins/futures", "plugins/dask", "examples/http-queue")
    test(
        session,
        *paths,
        *(f"--ignore={path}" for path in NOT_REPEATED),
        ANYBATCH_TEST_SCHEDULERS="",
        ANYBATCH_TEST_BASH=str(prefix / "bin" / "bash"),
        ANYBATCH_TEST_WORKER_PYTHON=str(python / "bin" / "python"),
    )


@nox.session
def newest(session):
    """Test Slurm and HTCondor in the releases that Debian sid has today, on private clusters. Needs root."""
    Testbed = runpy.run_path(ROOT / "testbeds" / "__init__.py")["Testbed"]
    with Testbed("slurm", SUITE="sid"), Testbed("htcondor", SUITE="sid"):
        paths = ("plugins/slurm", "plugins/htcondor")
        test(session, *paths, ANYBATCH_TEST_SCHEDULERS="slurm,htcondor", SUITE="sid")


@nox.session
def docs(session):
    """Build the manual into site/. A warning is an error."""
    install(session, "docs")
    session.run("mkdocs", "build", "--strict", *session.posargs)


@nox.session
def wheels(session):
    """Build every distribution's wheel into dist/."""
    session.install("-q", "uv")
    for path in DISTRIBUTIONS:
        session.run("uv", "build", "-q", "--wheel", "--out-dir", "dist", str(path))


@nox.session
def faults(session):
    """The long run of the fault suite, on private clusters. Needs root."""
    install(session, "test")
    session.run("python", "-m", "tests.faults", *session.posargs)


@nox.session
def workflow(session):
    """Run a Snakemake workflow of 200 samples on each scheduler, on private clusters. Needs root."""
    install(session, adapters=True)
    session.run("python", "-m", "tests.workflow", *session.posargs)


@nox.session
def benchmarks(session):
    """Measure speed and memory beside the peers, on a private Slurm. Needs root."""
    install(session, "benchmarks", adapters=True)
    session.run("python", "-m", "benchmarks", *session.posargs)


if __name__ == "__main__":
    nox.main()
