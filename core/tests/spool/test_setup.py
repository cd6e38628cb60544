"""Whatever a setup does to the command's shell, the job succeeds only if its command ran and ended well."""

from pathlib import Path

import pytest
from core.tests.spool.test_script import run

from anybatch import JobSpec, State


@pytest.mark.parametrize("command", ["touch ran", ["touch", "ran"]], ids=["string", "list"])
@pytest.mark.parametrize(
    "entry",
    [
        "source ./profile",
        "exec true",
        "set -n",
        "trap - EXIT; exit 0",
        "trap 'exit 0' EXIT; false",
        "trap 'exit 0' ERR EXIT; false; true",
        "return 0",
    ],
)
def test_a_command_that_was_not_reached_fails_and_names_the_entry(sim, client, entry, command):
    Path("profile").write_text("exec sh\n")
    _, info = run(sim, client, command, setup=["true", entry, "true"])
    assert (info.state, bool(info.exit_code)) == (State.FAILED, True)
    assert repr(entry) in info.reason
    assert not Path("ran").exists()


@pytest.mark.parametrize("fields", [{}, {"setup": "true"}])
def test_a_start_up_file_that_leaves_the_shell_fails_the_job(sim, client, fields):
    Path("profile").write_text("exit 0\n")
    _, info = run(sim, client, "true", env={"BASH_ENV": "./profile"}, **fields)
    assert info.state is State.FAILED
    assert "never reached its command" in info.reason and "BASH_ENV" in info.reason


def test_the_child_of_such_a_job_does_not_run_before_a_client_has_looked(sim, client):
    parent = JobSpec("true", setup="exec true")
    jobs = client.submit_many([parent, JobSpec("touch ran", after=[parent])])
    sim.run_all()
    assert [info.state for info in sim.drive(client, jobs)] == [State.FAILED, State.SKIPPED]
    assert not Path("ran").exists()


def test_an_earlier_run_of_a_restartable_job_proves_nothing(sim, client):
    job = client.submit(
        JobSpec("kill -9 $$", setup="[ ! -e once ] || exec true; touch once", restartable=True)
    )
    sim.run(sim.of(job))
    sim.run(sim.of(job))
    assert "never reached" in job.wait(60).reason


@pytest.mark.parametrize(
    "entry",
    [
        "exec </dev/null",
        "exec 0<&- 3>&- 8<&- 9>&-",
        "set -euC; IFS=:; cd /; set -- a b; PATH=/nowhere",
        "set -eu; trap 'echo \"it'\\''s $?\"' EXIT",
        "trap '' EXIT ERR",
    ],
)
@pytest.mark.parametrize("command", ["echo ran", "echo ran &"])
def test_a_setup_may_change_the_shell(sim, client, entry, command):
    job, info = run(sim, client, command, setup=entry)
    assert (info.state, job.stdout.read_text().split()[0]) == (State.SUCCEEDED, "ran")


@pytest.mark.parametrize("command", ["exit 3", "(exit 3)", ["sh", "-c", "exit 3"]])
def test_a_trap_of_the_setups_sees_the_commands_code_and_cannot_hide_it(sim, client, command):
    job, info = run(sim, client, command, setup="set -e; trap 'echo saw $?; exit 0' EXIT")
    assert (info.state, info.exit_code, job.stdout.read_text()) == (State.FAILED, 3, "saw 3\n")


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Stand-ins that, like the real ones, can change the shell only as functions."""
    files = {
        "conda/etc/profile.d/conda.sh": 'conda() { export ACTIVE="conda $*"; }',
        "conda/etc/profile.d/mamba.sh": 'mamba() { conda "$@" && ACTIVE="mamba $*"; }',
        "micromamba": """#!/bin/sh\necho 'micromamba() { export ACTIVE="micromamba $*"; }'""",
        "modules/init/bash": 'module() { export ACTIVE="module $*"; }; ml() { export ACTIVE="ml $*"; }',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    (tmp_path / "micromamba").chmod(0o700)
    monkeypatch.setenv("CONDA_EXE", f"{tmp_path}/conda/bin/conda")
    monkeypatch.setenv("MAMBA_EXE", f"{tmp_path}/micromamba")
    monkeypatch.setenv("MODULESHOME", f"{tmp_path}/modules")
    for name in ("module", "ml"):
        monkeypatch.delenv(f"BASH_FUNC_{name}%%", raising=False)


@pytest.mark.parametrize(
    "line", ["conda activate base", "mamba activate x", "micromamba activate x", "module load x", "ml x"]
)
def test_the_functions_of_the_submitters_shell_are_found(sim, client, tools, line):
    specs = [JobSpec(["printenv", "ACTIVE"], setup=["set -eu", line]), JobSpec(f"{line} && printenv ACTIVE")]
    jobs = client.submit_many(specs)
    sim.drive(client, jobs)
    assert [job.stdout.read_text() for job in jobs] == [f"{line}\n"] * 2


def test_a_conda_that_the_setup_puts_on_the_path_is_found(sim, client, tools, monkeypatch):
    monkeypatch.delenv("CONDA_EXE")
    Path("conda/bin").mkdir()
    Path("conda/bin/conda").touch(0o700)
    job, _ = run(sim, client, "echo $ACTIVE", setup=["PATH=$PWD/conda/bin:$PATH", "conda activate x"])
    assert job.stdout.read_text() == "conda activate x\n"


def test_an_exported_function_comes_first(sim, client, tools, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo exported\n}")
    job, _ = run(sim, client, ["true"], setup="module load x")
    assert job.stdout.read_text() == "exported\n"
