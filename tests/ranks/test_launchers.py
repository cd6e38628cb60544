"""Commands that know nothing of MPI, started on every rank."""

import os
import shutil
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import Client, ConfigError, JobSpec, SpecError, State

PATIENCE = 300
WAYS = [
    ("local", "fork"),
    *(
        pytest.param(backend, launcher, marks=pytest.mark.scheduler(backend))
        for backend, launcher in [("slurm", "srun"), ("htcondor", "fork")]
    ),
]
ODD_WORDS = [":", "-np", "a b", "$(touch hacked)", "{ranks}", "'\"\\", "", "x\ny"]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def client_of(backend, **config):
    config |= {"scheduler": {"poll_interval": "1s"}, "backends": {"local": {"cpus": 16}}}
    return Client(backend, config=config)


def lines_of(job):
    assert job.wait(PATIENCE).state is State.SUCCEEDED, job.stderr.read_text()
    return sorted(job.stdout.read_text().splitlines())


def program(path, text):
    Path(path).write_text(f"#!/bin/bash\n{text}\n")
    Path(path).chmod(0o755)
    return os.path.abspath(path)


@pytest.mark.parametrize(("backend", "launcher"), WAYS)
def test_every_rank_runs_the_command_and_one_failure_ends_them_all(backend, launcher):
    Path("in").write_text("typed\n")
    two = {"ranks": 2, "launcher": launcher}
    composed, odd, failing = client_of(backend).submit_many(
        [
            JobSpec(
                'echo "$ANYBATCH_RANK/$ANYBATCH_RANKS $ANYBATCH_CPUS $A$B$C $(cat)"',
                env={"A": "a"},
                setup=["set -eu", "echo >>setups; export B=b"],
                prefix=["env", "C=c"],
                stdin="in",
                **two,
            ),
            JobSpec(["bash", "-c", 'printf "%s\\0" "$@" >words.$ANYBATCH_RANK', "-", *ODD_WORDS], **two),
            JobSpec('[ "$ANYBATCH_RANK" = 0 ] || exit 7; sleep 600', **two),
        ]
    )
    assert lines_of(composed) == ["0/2 1 abc typed", "1/2 1 abc "]
    assert Path("setups").read_text() == "\n"
    assert lines_of(odd) == []
    assert [Path(f"words.{rank}").read_text().split("\0")[:-1] for rank in (0, 1)] == [ODD_WORDS] * 2
    info = failing.wait(PATIENCE)
    assert (info.state, info.exit_code) == (State.FAILED, 7)
    assert "rank 1 failed first" in failing.stderr.read_text()


@pytest.mark.parametrize(("backend", "launcher"), WAYS[:2])
def test_each_rank_gets_a_signal_once_and_a_cancel_stops_them(backend, launcher):
    waits = program(
        "waits",
        'trap "echo USR1 >>got.$ANYBATCH_RANK" USR1; echo $$ >pid.$ANYBATCH_RANK\n'
        "while :; do sleep 0.2 & wait; done",
    )
    client = client_of(backend)
    job = client.submit(JobSpec([waits], ranks=2, launcher=launcher))
    until(lambda: len(list(Path().glob("pid.*"))) == 2 and client.poll() is not False)
    job.signal("USR1")
    until(lambda: len(list(Path().glob("got.*"))) == 2)
    job.cancel()
    assert job.wait(PATIENCE).state is State.CANCELLED
    for rank in (0, 1):
        until(lambda rank=rank: not Path("/proc", Path(f"pid.{rank}").read_text().strip(), "cwd").exists())
        assert Path(f"got.{rank}").read_text() == "USR1\n"


def test_auto_needs_no_mpi_and_runs_the_script_as_it_was_submitted():
    os.mkdir("bin")
    for name in ("bash", "env", "rm"):
        os.symlink(shutil.which(name), f"bin/{name}")
    client = client_of("local")
    edit = client.submit(JobSpec("until [ -e submitted ]; do sleep 0.05; done; echo 'echo edited' >job.sh"))
    program("job.sh", 'echo "$0 $ANYBATCH_RANK $ANYBATCH_CPUS"')
    fields = {"ranks": 2, "cpus_per_rank": 3, "env": {"PATH": os.path.abspath("bin")}, "after": edit}
    job = client.submit(JobSpec(["bash", "job.sh"], launcher="auto", **fields))
    Path("submitted").touch()
    assert lines_of(job) == ["job.sh 0 3", "job.sh 1 3"]


def test_a_sites_template_gets_the_counts_and_is_stopped_when_a_rank_fails():
    start = program(
        "start",
        'echo "$1 $2 $(wc -l <"$3")"; for rank in 0 1; do PMI_RANK=$rank "${@:4}" & done; wait',
    )
    template = [start, "{ranks}x{cpus_per_rank}", "{nodes}:{ranks_per_node} $HOME;", "{hostfile}"]
    client = client_of("local", launchers={"auto": template})
    commands = ["echo $ANYBATCH_RANK", '[ "$ANYBATCH_RANK" = 0 ] || exit 7; sleep 600']
    good, bad = client.submit_many(JobSpec(command, ranks=2, launcher="auto") for command in commands)
    assert lines_of(good) == ["0", "1", "2x1 1:2 $HOME; 2"]
    assert bad.wait(PATIENCE).exit_code == 7


@pytest.mark.parametrize(
    ("template", "code", "message"),
    [
        (["true", "{ranks}"], 1, "2 of 2 ranks did not start or did not finish, such as rank 0"),
        (
            ["env", "PMI_RANK=0", "N={ranks}"],
            1,
            "did not finish, such as rank 1",
        ),
        (["no-such-run", "{ranks}"], 127, "the launcher no-such-run is not on the PATH"),
    ],
)
def test_no_success_unless_every_rank_has_run(template, code, message):
    job = client_of("local").submit(JobSpec("true", ranks=2, launcher=template))
    info = job.wait(PATIENCE)
    assert (info.state, info.exit_code) == (State.FAILED, code)
    assert message in job.stderr.read_text()


def test_a_killed_rank_leaves_only_its_own_words_and_ours():
    job = client_of("local").submit(JobSpec("echo last words >&2; kill -KILL $$", launcher="fork"))
    assert job.wait(PATIENCE).signal == 9
    assert [line[:22] for line in job.stderr.read_text().splitlines()] == [
        "last words",
        "anybatch: rank 0 faile",
    ]


def test_a_missing_program_is_named():
    job = client_of("local").submit(JobSpec(["no-such-program"], launcher="fork"))
    assert job.wait(PATIENCE).exit_code == 127
    assert job.stderr.read_text().startswith("no-such-program: command not found\n")


@pytest.mark.scheduler("slurm")
def test_ranks_that_slurm_places_on_two_nodes():
    show = 'echo $ANYBATCH_HOSTS $(cat "$1"); srun --ntasks="$0" "${@:2}"'
    client = client_of("slurm", launchers={"show": ["bash", "-c", show, "{ranks}", "{hostfile}"]})
    job = client.submit(
        JobSpec("true", ranks=3, cpus_per_rank=2, launcher="show", native={"slurm": ["--nodes=2"]})
    )
    assert lines_of(job) == ["n1 n2 n1 n1 n2"]


@pytest.mark.parametrize(
    ("launcher", "message"),
    [
        ("opnempi", "openmpi"),
        ("srun", "local backend"),
        (["mpirun"], "number of ranks"),
        (["mpirun", "{ranks}", "{hosts}"], "unknown placeholder"),
    ],
)
def test_a_launcher_that_cannot_work_is_refused(launcher, message):
    with pytest.raises(SpecError, match=message):
        client_of("local").submit(JobSpec("true", ranks=2, launcher=launcher))
    with pytest.raises(ConfigError, match=r"launchers\.site"):
        client_of("local", launchers={"site": ["mpirun"]})
