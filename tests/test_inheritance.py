"""What a job inherits, from a shell through the command line, on each real scheduler and on its workers."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from testbeds import Testbed


def on(*backends):
    needs = {name: [] if name == "local" else [pytest.mark.scheduler(name)] for name in backends}
    return pytest.mark.parametrize("backend", [pytest.param(name, marks=needs[name]) for name in backends])


# What `anybatch` stands for. `run` has no workers, so there it is a submit whose output is then printed.
PLAIN = 'anybatch() { "$python" -m anybatch "$@"; }'
ON_A_WORKER = """anybatch() {
    case $1 in
    submit) "$python" -m anybatch submit --array 1 --workers 1 "${@:2}" ;;
    run) local out=$PWD/out.$BASHPID.$RANDOM
        anybatch wait "$(anybatch submit --stdout "$out" "${@:2}")" >&2 && cat "$out" ;;
    *) "$python" -m anybatch "$@" ;;
    esac
}"""


on_workers_too = pytest.mark.parametrize(
    "shell", [PLAIN, ON_A_WORKER], ids=["plain", "workers"], indirect=True
)


@pytest.fixture
def shell(request, tmp_path, monkeypatch):
    """Runs bash in the test's folder, with `anybatch` as a command, and returns the words that it printed."""
    config = tmp_path / "config.toml"
    config.write_text('[scheduler]\npoll_interval = "1s"\nkeeper = false\n')
    monkeypatch.setenv("ANYBATCH_CONFIG", str(config))

    def run(backend, script):
        prelude = f"set -e; python={shlex.quote(sys.executable)}; {getattr(request, 'param', PLAIN)}"
        done = subprocess.run(
            ["bash", "-c", f"{prelude}\n{script}"],
            cwd=tmp_path,
            env=os.environ | {"ANYBATCH_BACKEND": backend},
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


@on("local", "slurm", "sge", "htcondor")
@on_workers_too
def test_the_umask_and_variables_with_a_hosts_names(shell, backend):
    job = "touch made; stat -c %a made; echo $TEMP $HOST $ENVIRONMENT $OMP_NUM_THREADS"
    settings = "umask 077; export TEMP=300 HOST=db1 ENVIRONMENT=test OMP_NUM_THREADS=3"
    assert shell(backend, f"{settings}; anybatch run -- bash -c '{job}'") == [
        "600",
        "300",
        "db1",
        "test",
        "3",
    ]


@on("local", "slurm")
@on_workers_too
def test_what_holds_on_the_node_is_kept(shell, backend, tmp_path):
    settings = "ulimit -Ss hard; export CUDA_VISIBLE_DEVICES=1 TMPDIR=$PWD"
    job = "echo $TMPDIR ${CUDA_VISIBLE_DEVICES-none}; ulimit -s"
    stack, *found = shell(backend, f"{settings}; ulimit -s; anybatch run -- bash -c '{job}'")
    assert found == [str(tmp_path), "1" if backend == "local" else "none", stack]


@pytest.mark.scheduler("slurm")
def test_a_task_prolog_has_the_say_that_it_has_under_sbatch(shell, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text('#!/bin/sh\necho "export SCRATCH=/node"\necho "export PATH=/site:$PATH"\n')
    prolog.chmod(0o755)
    script = """
        export SCRATCH=/login PATH=/mine:$PATH
        show=(bash -c 'echo $SCRATCH $(cut -d: -f1,2 <<<"$PATH")')
        anybatch run -- "${show[@]}" >1 &
        anybatch run --env SCRATCH=/own -- "${show[@]}" >2 &
        SCRATCH=/node anybatch run --no-inherit-env -- "${show[@]}" >3
        wait; cat 1 2 3
    """
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF=f"TaskProlog={prolog}"):
        found = shell("slurm", script)
    assert found[:5] == ["/node", "/site:/mine", "/own", "/site:/mine", "/node"]
    assert found[5].startswith("/site:") and "mine" not in found[5]


@pytest.mark.scheduler("htcondor")
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the proxy")
def test_the_proxy_that_htcondor_gives_a_job_wins(shell):
    script = """
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate
        (umask 077; cat certificate key >proxy)
        run() { anybatch run --native "x509userproxy = $PWD/proxy" "$@" -- printenv X509_USER_PROXY; }
        X509_USER_PROXY=/login run >1 &
        X509_USER_PROXY=/login run --env X509_USER_PROXY=/own >2 &
        X509_USER_PROXY=$PWD/proxy run --no-inherit-env >3
        wait; cat 1 2 3
    """
    inherited, own, bare = shell("htcondor", script)
    assert inherited.endswith("/proxy") and own == "/own" and bare.endswith("/proxy")


@pytest.mark.scheduler("sge")
@on_workers_too
def test_nothing_of_the_sender_leaks_through_qsub_with_all_variables(shell):
    job = "[ $ANYBATCH_ATTEMPT = 2 ] && echo $BOTH ${ONLY-unset} ${LC_ALL-unset} $(type -t f || echo unset)"
    script = f"""
        unset LC_ALL
        options=(--native=-V --retries 1 --retry-on failed --stdout out)
        id=$(BOTH=mine anybatch submit "${{options[@]}}" -- bash -c '{job}')
        f() {{ :; }}; export -f f
        BOTH=senders ONLY=senders anybatch wait $id >&2
        cat out
    """
    assert shell("sge", script) == ["mine", "unset", "unset", "unset"]


@pytest.mark.scheduler("slurm")
@on_workers_too
def test_a_slurm_script_sees_its_own_index_also_under_srun(shell):
    under_srun = "$(srun printenv SLURM_ARRAY_TASK_{ID,MAX})"
    job = "echo $SLURM_ARRAY_TASK_ID ${ANYBATCH_JOB_ID#$SLURM_ARRAY_JOB_ID} " + under_srun
    script = f"""
        anybatch wait $(anybatch submit --array 1-3 --stdout '{{index}}' -- bash -c '{job}') >&2
        cat 1 2 3
    """
    assert shell("slurm", script) == [word for index in "123" for word in (index, f".{index}", index, "3")]


@pytest.mark.scheduler("sge")
def test_a_grid_engine_script_cannot_delete_a_sibling_by_its_own_index(shell):
    # These indices are not one range. So index 2 is task 1, and index 3 is task 2, which waits for its turn.
    job = "[ $SGE_TASK_ID = 3 ] || qdel $JOB_ID.$SGE_TASK_ID >&2; echo $SGE_TASK_ID $JOB_ID"
    script = f"""
        id=$(anybatch submit --array 2,3,9 --max-running 1 --stdout '{{index}}' -- bash -c '{job}')
        anybatch wait $id >&2
        cat 2 3
    """
    assert re.fullmatch(r"2 (\d+)_1 3 \1_2", " ".join(shell("sge", script)))


@pytest.mark.parametrize(
    ("backend", "variable"),
    [
        pytest.param("slurm", "SLURM_SUBMIT_DIR", marks=pytest.mark.scheduler("slurm")),
        pytest.param("sge", "SGE_O_WORKDIR", marks=pytest.mark.scheduler("sge")),
    ],
)
@on_workers_too
def test_the_submit_folder_is_the_same_whoever_sends_the_job(shell, backend, variable):
    script = f"""
        mkdir project work; cd project
        id=$(anybatch submit --cwd ../work --retries 1 --shell 'basename "${variable}" >>seen; false')
        cd ../work
        anybatch wait $id >&2 || anybatch wait $(anybatch retry $id --retries 0) >&2 || cat seen
    """
    assert shell(backend, script) == ["project"] * 3
