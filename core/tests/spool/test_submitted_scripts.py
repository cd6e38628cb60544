"""What was submitted runs, whatever becomes of a job's script."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from core.tests.sim import BASH, until

from anybatch import Client, JobSpec, State
from anybatch._spool.scripts import copies

# With the bash under test first.
PATH = f"{os.path.dirname(shutil.which(BASH))}:{os.environ['PATH']}"
BASH_VERSION = int(subprocess.check_output([BASH, "-c", "echo $BASH_VERSINFO"]))

SHELL = """#!/usr/bin/env bash
set -u
where() { echo "${BASH_SOURCE[0]} $LINENO"; }
where
echo "$0 ${BASH_SOURCE[0]} $# $* $SHLVL"
source "$(dirname "$0")/sibling.sh"
(return 0 2>/dev/null) && echo sourced
env | grep -e BASH_SOURCE -e ^_ab_
cat
no_such_program
exit 3
"""
PYTHON = f"""#!{sys.executable}
'''Its docstring.'''
import inspect, os, sys
import sibling
def own(): pass
print(os.path.abspath(__file__), sys.path[0], sys.argv[1:], __name__, __doc__, sorted(globals()))
print(inspect.getsource(own), sibling.__file__, sys.stdin.read())
raise SystemExit(3)
"""
SCRIPTS = {
    "job.sh": SHELL,
    "sibling.sh": 'echo "${BASH_SOURCE[@]}"\n',
    "plain.sh": '#!/bin/sh -e\necho "$0 $*"\n(exit 3)\necho not reached\n',
    "train.py": PYTHON,
    "sibling.py": "",
    "x.pl": '#!/usr/bin/perl -l\nprint "$0 @ARGV ", __FILE__, __LINE__;\nexit 3;\n',
    "x.R": 'cat(grep("^--file=", commandArgs(), value = TRUE), commandArgs(TRUE))\nquit(status = 3)\n',
}


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def outcome(job):
    return job.wait(0).exit_code, job.stdout.read_text(), job.stderr.read_text()


def kept_files():
    return list(Path(os.environ["ANYBATCH_SPOOL_DIR"]).glob("groups/*/*/scripts/*/*"))


@pytest.mark.parametrize(
    ("name", "command", "fields"),
    [
        ("job.sh", ["./my code/job.sh", "a b", ""], {}),
        ("job.sh", ["bash", "-o", "pipefail", "my code/job.sh", "a"], {"setup": "A=1"}),
        ("job.sh", "cd 'my code' && A=1 ./job.sh a | cat", {}),
        ("job.sh", "bash my\\ code/job.sh a", {"prefix": ["env", "A=1"]}),
        ("plain.sh", "'my code'/plain.sh a", {}),
        ("train.py", [sys.executable, "-Bu", "my code/train.py", "a"], {"prefix": ["nice"]}),
        ("train.py", ["my code/train.py", "a"], {}),
        pytest.param("x.pl", ["perl", "my code/x.pl", "a"], {}, marks=needs("perl")),
        pytest.param("x.R", "Rscript 'my code/x.R' a", {}, marks=needs("Rscript")),
    ],
)
def test_a_script_cannot_tell_that_its_copy_runs(sim, client, name, command, fields):
    for each, text in SCRIPTS.items():
        write(f"my code/{each}", text)
    Path("in").write_text("from stdin\n")
    script = Path("my code", name)
    spec = JobSpec(command, stdin="in", env={"PATH": PATH, "PYTHONDONTWRITEBYTECODE": "1"}, **fields)
    jobs = client.submit_many([spec.replace(inputs=[script]), spec, spec, spec])
    in_place, unedited, edited, deleted = jobs

    sim.run(sim.of(in_place))
    sim.run(sim.of(unedited))
    script.write_text(SCRIPTS[name].replace("3", "4").replace("pass", "return"))
    sim.run(sim.of(edited))
    script.unlink()
    sim.run(sim.of(deleted))

    client.wait(jobs, 60)
    assert outcome(in_place)[0] == 3
    assert [outcome(job) for job in jobs[1:]] == [outcome(in_place)] * 3
    assert set(os.listdir("my code")) == SCRIPTS.keys() - {name}
    assert edited.spec.command == spec.command


def test_python_spawns_children_and_shows_lines_from_the_copy(sim, client):
    write(
        "pool.py",
        "import multiprocessing\n"
        "def where(_): return __file__\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool: print(*pool.map(where, [0]))\n"
        "    raise ValueError('as submitted')\n",
    )
    job = client.submit(JobSpec([sys.executable, "pool.py"], time="1m"))
    write("pool.py", "print('edited')\n" * 9)
    sim.drive(client, [job])
    code, stdout, stderr = outcome(job)
    assert (code, stdout) == (1, f"{Path('pool.py').absolute()}\n")
    assert "raise ValueError('as submitted')" in stderr and stderr.count("  File ") == 1


@pytest.mark.skipif(BASH_VERSION < 5, reason="only bash 5 can set $0")
def test_a_running_bash_script_is_out_of_an_edits_reach(sim, client, tmp_path):
    text = "#!/bin/bash\ntouch started\nuntil [ -e go ]; do sleep 0.05; done\n" + "#\n" * 9999 + "echo old\n"
    write("job.sh", text)
    job = client.submit(JobSpec([tmp_path / "job.sh"], env={"BASH_ENV": ""}))
    element = sim.start(sim.of(job))
    until(Path("started").exists)
    write("job.sh", text.replace("old", "new"))
    Path("go").touch()
    sim.finish(element)
    job.wait(60)
    assert outcome(job) == (0, "old\n", "")


def test_a_start_up_file_still_finds_itself(sim, client, tmp_path):
    write("start", 'echo "${BASH_SOURCE[0]}"\n')
    write("job.sh", "#!/bin/bash\n")
    job = client.submit(JobSpec(["./job.sh"], env={"BASH_ENV": str(tmp_path / "start")}))
    sim.drive(client, [job])
    assert job.stdout.read_text() == f"{tmp_path}/start\n"


def test_later_attempts_and_held_jobs_run_the_copy_and_a_retry_takes_the_fix(sim, client):
    write("job.sh", "#!/bin/bash\necho old; exit 1\n")
    first = JobSpec(["./job.sh"], retries=1, retry_on=["failed"])
    jobs = client.submit_many([first, JobSpec("./job.sh", after_any=[first])], max_running=1)
    write("job.sh", "#!/bin/bash\necho fixed\n")
    sim.drive(sim.client(), [job.id for job in jobs])
    assert [attempt.stdout.read_text() for job in jobs for attempt in job.attempts()] == ["old\n"] * 3

    again = client.retry(jobs)
    os.unlink("job.sh")
    sim.drive(client, again)
    assert [outcome(job) for job in again] == [(0, "fixed\n", "")] * 2


def test_each_distinct_script_is_kept_once_and_a_pack_mixes_them(sim, client):
    for folder, word in [("a", "same"), ("b", "same"), ("c", "other")]:
        write(f"{folder}/job.sh", f"echo {word}\n")
    specs = [JobSpec(["./job.sh", str(number)], cwd=folder) for number in range(2) for folder in "abc"]
    jobs = client.submit_many([*specs, JobSpec(["echo", "none"])], pack=7)
    assert len(kept_files()) == 4  # two copies, each with its stand-in
    for folder in "abc":
        write(f"{folder}/job.sh", "echo edited\n")
    sim.drive(client, jobs)
    assert [job.stdout.read_text().strip() for job in jobs] == ["same", "same", "other"] * 2 + ["none"]


def test_programs_and_large_files_are_not_copied(client):
    shutil.copy(shutil.which("true"), "binary")
    write("large.sh", "#" * (copies.MAX_BYTES + 1))
    write("venv/pyvenv.cfg", "")
    write("venv/bin/tool", "#!/bin/sh\n")
    Path("not_executable").write_text("true\n")
    os.mkfifo("pipe")
    commands = ["./binary", "./large.sh", "venv/bin/tool", "./not_executable", "bash pipe", "python ."]
    client.submit_many([JobSpec(command) for command in commands])
    assert kept_files() == []


@pytest.mark.parametrize("one_call", [True, False])
def test_a_script_that_an_ancestor_writes_is_read_at_the_start(sim, client, one_call):
    write("made/job.sh", "echo stale\n")
    writer = JobSpec("echo echo fresh | tee made/job.sh >new.sh", outputs=["made"])
    first = [writer] if one_call else []
    barrier = JobSpec(None, after=first or [client.submit(writer)])
    first += [barrier] if one_call else []
    after = [barrier if one_call else client.submit(barrier)]
    readers = [JobSpec(["bash", path], after=after) for path in ("made/job.sh", "new.sh")]
    jobs = client.submit_many([*first, *readers])
    sim.drive(client, jobs)
    assert [job.stdout.read_text() for job in jobs[-2:]] == ["fresh\n"] * 2


def test_an_input_is_read_at_the_start(sim, client):
    write("job.sh", "echo old\n")
    job = client.submit(JobSpec(["./job.sh"], inputs=["job.sh"]))
    write("job.sh", "echo new\n")
    sim.drive(client, [job])
    assert job.stdout.read_text() == "new\n"


@pytest.mark.parametrize("command", [["./job.sh"], "bash job.sh", ["../far.sh"], "bash {root}/far.sh"])
def test_the_copy_travels_where_no_file_system_is_shared(sim, tmp_path, command):
    for path in ("work/job.sh", "far.sh"):
        write(path, "#!/bin/sh\necho submitted\n")
    sim.can(shared_filesystem=False)
    command = command.format(root=tmp_path) if isinstance(command, str) else command
    job = sim.client().submit(JobSpec(command, cwd="work"))
    os.unlink("work/job.sh")
    write("far.sh", "#!/bin/sh\necho edited\n")

    batch, node = sim.batches[-1], tmp_path / "node"
    shutil.copytree(batch.folder / "in.0", node / "in.0", copy_function=shutil.copyfile)
    subprocess.run([BASH, "-c", batch.script], cwd=node, env={"PATH": os.defpath}, check=True)
    shutil.copytree(node / "out.0", batch.folder / "out.0")
    sim.kill(sim.of(job), State.SUCCEEDED)
    job.wait(60)
    assert outcome(job) == (0, "submitted\n", "")


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("local", {}),
        *(pytest.param(name, {}, marks=pytest.mark.scheduler(name)) for name in ("slurm", "sge")),
        *(
            pytest.param("htcondor", {"shared_filesystem": shared}, marks=pytest.mark.scheduler("htcondor"))
            for shared in (True, False)
        ),
    ],
)
def test_on_a_scheduler(tmp_path, monkeypatch, backend, options):
    monkeypatch.chdir(tmp_path)
    client = Client(backend, config={"scheduler": {"poll_interval": "1s"}, "backends": {backend: options}})
    write("job.sh", '#!/bin/bash\necho "submitted ${0##*/} $1"\n')
    write("train.py", "import sys; print('submitted', *sys.argv)\n")
    gate = client.submit(JobSpec(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done"))
    commands = [["./job.sh", "a"], "bash job.sh b | cat", [sys.executable, "-u", "train.py", "c"]]
    jobs = client.submit_many([JobSpec(command, after=[gate]) for command in commands])
    write("job.sh", "#!/bin/bash\necho edited\n")
    os.unlink("train.py")
    Path("go").touch()
    client.wait(jobs, 300)
    expected = ["job.sh a", "job.sh b", "train.py c"]
    assert [outcome(job) for job in jobs] == [(0, f"submitted {words}\n", "") for words in expected]


def test_an_edit_after_the_jobs_start_does_not_reach_a_python_script(sim, client):
    write("train.py", "import random\nprint('as submitted', random.OURS)\n1 / 0\n")
    write("random.py", "OURS = 1\n")
    setup = ["touch began; until [ -e go ]; do sleep 0.01; done"]
    unedited = client.submit(JobSpec([sys.executable, "train.py"]))
    sim.drive(client, [unedited])
    plain = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert (unedited.stdout.read_text(), unedited.stderr.read_text()) == (plain.stdout, plain.stderr)

    write("train.py", "print('as submitted')\n")
    job = client.submit(JobSpec([sys.executable, "train.py"], setup=setup))
    element = sim.start(sim.of(job))
    until(Path("began").exists)
    write("train.py", "print('the next idea')\n")
    Path("go").touch()
    sim.finish(element)
    assert job.stdout.read_text() == "as submitted\n"
