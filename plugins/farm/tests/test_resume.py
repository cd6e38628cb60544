"""What `--resume` runs again, what it keeps, and what it says."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from core.tests.sim import until
from plugins.farm.tests import bench as benches
from plugins.farm.tests.bench import take_runs
from plugins.farm.tests.helpers import write_jobs

from anybatch import JobSpec

STEPS = """
[align]
cmd = "echo align.{s} >> runs; [ ! -e broken.{s} ] && cat ref {s}.fq > {s}.sam"
inputs = ["ref", "{s}.fq"]
outputs = "{s}.sam"

[sort]
cmd = "echo sort.{s} >> runs; sort {s}.sam > {s}.bam"
after = "align"
inputs = "{s}.sam"
outputs = "{s}.bam"

[merge]
cmd = "echo merge >> runs; cat {s}.bam > all.bam"
once = true
after = "sort"
inputs = "{s}.bam"
outputs = "all.bam"
"""
FARM = ("s.csv", "--steps", "steps.toml")
RESUME = (*FARM, "--resume")
ROW_A = ["align.a", "merge", "sort.a"]
ALL = ["align.a", "align.b", "merge", "sort.a", "sort.b"]


@pytest.fixture
def bench(tmp_path):
    with benches.bench(tmp_path) as made:
        for name, text in {
            "s.csv": "s\na\nb",
            "steps.toml": STEPS,
            "ref": "r",
            "a.fq": "a",
            "b.fq": "b",
        }.items():
            Path(name).write_text(f"{text}\n")
        yield made


@pytest.fixture(params=["followed", "detached", "cleaned"])
def done(bench, request):
    """A farm that has succeeded, with its client there or not."""
    bench.farm(*FARM, *([] if request.param == "followed" else ["--detach"]))
    bench.settle()
    if request.param == "cleaned":
        assert bench.anybatch("clean").out == "removed 5 jobs\n"
    assert take_runs() == ALL
    later()
    return bench


def later():
    """Wait until the clock of files has moved on."""
    (clock := Path("..", "clock")).touch()
    before = clock.stat().st_mtime_ns
    until(lambda: clock.touch() or clock.stat().st_mtime_ns > before)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def replace_by_older_file():
    Path("old").write_text("A\n")
    os.utime("old", (1, 1))
    os.replace("old", "a.fq")


def link_to_older_file():
    os.remove("a.fq")
    os.symlink("b.fq", "a.fq")


@pytest.mark.parametrize(
    ("change", "job", "reason", "runs"),
    [
        (lambda: Path("a.fq").write_text("A\n"), "align.a", "input a.fq changed", ROW_A),
        (replace_by_older_file, "align.a", "input a.fq changed", ROW_A),
        (link_to_older_file, "align.a", "input a.fq changed", ROW_A),
        (lambda: os.remove("a.sam"), "align.a", "output a.sam is missing", ROW_A),
        (lambda: Path("a.bam").write_text(""), "sort.a", "output a.bam changed", ["merge", "sort.a"]),
        (lambda: edit("steps.toml", "cat {s}", "tac {s}"), "merge", "its command changed", ["merge"]),
        (lambda: edit("s.csv", "b\n", ""), "merge", "its command changed", ["merge"]),
    ],
)
def test_a_change_runs_its_job_and_the_descendants_once(done, change, job, reason, runs):
    change()
    reasons = done.farm(*RESUME, "--dry-run").reasons
    assert (reasons[job], sorted(reasons), take_runs()) == (reason, runs, [])
    assert f"{job}: {reason}" in done.farm(*RESUME).err
    assert take_runs() == runs
    done.farm(*RESUME)
    assert take_runs() == []


def test_what_changes_no_result_runs_nothing(done):
    os.chmod("a.fq", 0o600)
    os.chmod("a.bam", 0o600)
    Path("s.csv").write_text("note,s\nx,a\ny,b\n")
    said = done.farm(*RESUME, "--memory", "1G", "--retries", "2")
    assert re.fullmatch(r"anybatch: (\w+ on sim: )?5 done before\nanybatch: 5 succeeded\n", said.err)
    assert [result["kept"] for result in said.results] == [True] * 5
    Path("a.fq").write_text("a\n")
    done.farm(*RESUME)
    assert take_runs() == []


def test_a_resume_logs_only_what_runs(done):
    os.remove("all.bam")
    assert re.findall(r"(?m)^\[.*?\] \S+ \S+", done.farm(*RESUME).err) == ["[1/1] merge succeeded"]


def test_a_retry_counts_for_a_resume(bench):
    Path("broken.a").touch()
    first = bench.farm(*FARM, status=1)
    assert "align.a failed" in first.err
    os.remove("broken.a")
    later()
    Path("a.fq").write_text("mended\n")
    later()
    take_runs()
    assert "leaves 2 skipped jobs" in bench.anybatch("retry", "align.a").err
    bench.settle()
    bench.anybatch("clean")
    bench.farm(*RESUME)
    assert take_runs() == ROW_A


def test_a_retry_that_changed_the_job_does_not(bench):
    Path("broken.a").touch()
    id = bench.farm(*FARM, status=1).err.split()[1]
    bench.anybatch("retry", id, "--setup", "rm -f broken.a")
    bench.settle()
    assert bench.anybatch("wait", id).status == 0
    assert bench.farm(*RESUME, "--dry-run").reasons["align.a"] == "a retry ran it with another setup"


def test_a_farm_has_one_id_and_a_row_for_each_step(bench):
    Path("broken.b").touch()
    id = bench.farm(*FARM, status=1).err.split()[1]
    assert "align.b) failed" in bench.anybatch("status", id).out
    Path("s.csv").write_text("s\na\nc d\n")
    Path("c d.fq").touch()
    assert bench.farm(*RESUME).err.split()[1] == id
    for words in (["status"], ["wait", id]):
        said = bench.anybatch(*words)
        rows = [line.split(None, 5) for line in said.out.splitlines()[1:]]
        assert [(row[0], row[1], row[5]) for row in rows] == [
            (id, "align", "2 jobs: 2 succeeded"),
            (id, "sort", "2 jobs: 2 succeeded"),
            (id, "merge", "1 job: 1 succeeded"),
        ]
        assert said.status == 0
    assert len(bench.anybatch("status", "--json").out.splitlines()) == 5
    assert "sort 'c d'.sam > 'c d'.bam\n" in bench.anybatch("info", "sort.c d").out
    assert bench.anybatch("logs", "align.a").status == 0


@pytest.mark.parametrize(
    "way",
    [
        lambda q: (["s.csv", "--cmd", f"echo {q} > {{s}}.out"], ""),
        lambda q: (["s.csv", "--cmd", f"sh -c 'echo {q} > $0.out' {{s}}"], ""),
        lambda q: (["s.csv", "--cmd", f"{'echo' if q == 20 else 'expr'} {q} > {{s}}.out"], ""),
        lambda q: (["s.csv", "--cmd", f"{'cp' if q == 20 else 'install'} {q} {{s}}.out"], ""),
        lambda q: (["s.csv", "--cmd", "echo $Q > {s}.out", "--env", f"Q={q}"], ""),
        lambda q: (["s.csv", "--cmd", "echo $Q > {s}.out", "--setup", f"Q={q}"], ""),
        lambda q: (["s.csv", "--cmd", "echo $Q > {s}.out", "--prefix", f"env Q={q}"], ""),
        lambda q: (["s.csv", "--cmd", "cat > {s}.out", "--stdin", str(q)], ""),
        lambda q: os.environ.update(Q=str(q)) or (["s.csv", "--cmd", "echo $Q > {s}.out"], ""),
        lambda q: (["--cmd", "cp {q} {s}.out"], f"q,s\n{q},a\n"),
        lambda q: ([], f"echo {q} > a.out\n"),
        lambda q: os.environ.update(REF_PATH=str(q)) or (["s.csv", "--cmd", "echo $REF_PATH > {s}.out"], ""),
        lambda q: Path(f"v{q}").write_text(f"s,q\na,{q}") and ([f"v{q}", "--cmd", "echo {q} > {s}.out"], ""),
        lambda q: Path("jobs").write_text(f"true\nsh -c 'cp {q} a.ou''t'\n") and (["jobs"], ""),
    ],
)
def test_going_back_to_an_earlier_command_runs_it(bench, way):
    for q in (20, 30):
        Path(str(q)).write_text(f"{q}\n")
    for q in (20, 30, 20):
        words, stdin = way(q)
        bench.farm(*words, "--resume", stdin=stdin)
        assert Path("a.out").read_text() == f"{q}\n"
        later()
    assert "to run" not in bench.farm(*words, "--resume", stdin=stdin).err


def test_a_flag_and_a_key_are_one_setting(bench):
    write_jobs(Path("jobs"), [{"cmd": "echo ran >> runs", "env": {"Q": 20}, "setup": "true"}])
    bench.farm("jobs")
    write_jobs(Path("jobs"), [{"cmd": "echo ran >> runs"}])
    bench.farm("jobs", "--resume", "--env", "Q=20", "--setup", "true")
    assert take_runs() == ["ran"]
    with open(os.environ["ANYBATCH_CONFIG"], "a") as config:
        config.write("[profiles.other.defaults]\nenv = {R = 1}\n")
    said = bench.farm("jobs", "--resume", "--env", "Q=20", "--setup", "true", "-p", "other", "--dry-run")
    assert said.reasons == {"line 1": "its env changed"}


def test_several_commands_on_one_sheet_leave_each_other_alone(bench):
    commands = ["cat {s}.fq > {s}.1", "cat {s}.1 > {s}.2", "wc {s}.2 >> runs", "ls {s}.fq >> runs"]
    for command in commands:
        bench.farm("s.csv", "--cmd", command, "--resume")
    for command in commands:
        assert "to run" not in bench.farm("s.csv", "--cmd", command, "--resume").err


SLOW = "touch started; until [ -e go ]; do sleep 0.01; done; echo old > a.out"


@pytest.mark.parametrize(
    "way",
    [
        lambda cmd: (
            Path("one.toml").write_text(f'[x]\ncmd = "{cmd} #{{s}}"\nenv.S = "{{s}}"')
            and ["s.csv", "--limit", "1", "--steps", "one.toml"]
        ),
        lambda cmd: ["s.csv", "--limit", "1", "--cmd", f"{cmd}; : {{s}}"],
        lambda cmd: Path("jobs").write_text(f"{cmd}\n") and ["jobs"],
    ],
)
def test_a_job_that_is_edited_while_it_runs_ends_before_the_new_one_starts(bench, way):
    bench.farm(*way(SLOW), "--detach")
    (old,) = bench.sim.live()
    bench.sim.start(old)
    until(Path("started").exists)
    assert "add --resume" in bench.farm(*way("echo new > a.out"), status=2).err
    assert "1 out of date to cancel" in bench.farm(*way("echo new > a.out"), "--resume", "--detach").err
    assert old.state == "cancelled"
    bench.settle()
    assert Path("a.out").read_text() == "new\n"


def test_a_command_that_may_be_other_work_is_waited_for_and_not_cancelled(bench):
    Path("x.sh").write_text(
        'if [ $1 = 1 ]; then until [ -e go ]; do sleep 0.01; done; fi; echo $1 > "$2".out'
    )
    first, second = (["s.csv", "--limit", "1", "--cmd", f"sh x.sh {n} {{s}}", "--resume"] for n in (1, 2))
    bench.farm(*first, "--detach")
    bench.sim.start(bench.sim.live()[0])
    assert "are waited for" in bench.farm(*second, "--detach").err
    assert not bench.sim.startable()
    Path("go").touch()
    bench.settle()
    assert Path("a.out").read_text() == "2\n"
    bench.farm(*first)
    assert Path("a.out").read_text() == "1\n"


def test_so_is_a_line_that_has_gone(bench):
    Path("jobs").write_text(f"sh -c '{SLOW}'\n")
    bench.farm("jobs", "--detach")
    bench.sim.start(bench.sim.live()[0])
    Path("jobs").write_text("sh -c 'echo new > a.out'\n")
    assert "are waited for" in bench.farm("jobs", "--resume", "--detach").err
    assert "1 rejoined" in bench.farm("jobs", "--resume", "--detach").err
    assert (len(bench.sim.live()), bench.sim.startable()) == (2, [])
    Path("go").touch()
    bench.farm("jobs", "--resume")
    assert Path("a.out").read_text() == "new\n"


def test_a_job_waits_for_the_writer_of_its_input(bench):
    Path("s.csv").write_text("s,normal\nb,a\na,a\n")
    call = '[call]\ncmd = "cat {normal}.sam > {s}.vcf"\ninputs = "{normal}.sam"\nafter = "align"'
    Path("steps.toml").write_text(STEPS.partition("[sort]")[0] + call)
    bench.farm(*FARM)
    Path("a.fq").write_text("A\n")
    assert bench.farm(*RESUME, "--dry-run").reasons["call.b"] == "it comes after align.a"
    bench.farm(*RESUME)
    assert Path("b.vcf").read_text() == "r\nA\n"
    assert "to run" not in bench.farm(*RESUME).err


def test_a_retry_under_another_value_of_a_variable_does_not_count(bench, monkeypatch):
    farm = ("s.csv", "--cmd", "test -e ok && echo $Q > {s}.out", "--resume")
    monkeypatch.setenv("Q", "1")
    bench.farm(*farm, status=1)
    Path("ok").touch()
    monkeypatch.setenv("UNUSED", "2")
    bench.anybatch("retry", "test.a")
    monkeypatch.setenv("Q", "2")
    bench.anybatch("retry", "test.b")
    bench.settle()
    monkeypatch.setenv("Q", "1")
    assert bench.farm(*farm, "--dry-run").reasons == {"test.b": "a retry ran it with another $Q"}


def test_an_input_that_changes_while_its_job_waits_is_the_one_that_it_reads(bench):
    bench.farm(*FARM, "--detach")
    later()
    Path("a.fq").write_text("A\n")
    later()
    assert "5 rejoined" in bench.farm(*RESUME).err
    bench.farm(*RESUME)
    assert take_runs() == ALL


def test_only_and_force_choose_steps_and_rows(bench):
    bench.farm(*FARM, "--only", "sort.a")
    assert take_runs() == ["align.a", "sort.a"]
    bench.farm(*RESUME)
    assert take_runs() == ["align.b", "merge", "sort.b"]
    for flags, runs in [
        (["--force", "a"], ROW_A),
        (["--force", "sort"], ["merge", "sort.a", "sort.b"]),
        (["--force", "sort,b"], ["merge", "sort.b"]),
        (["--only", "merge"], ["merge"]),
        (["--force", "al*", "--only", "align.b"], ["align.b"]),
        (["--resume"], ["merge", "sort.b"]),
        (["--resume", "--only", "a"], []),
    ]:
        bench.farm(*FARM, *flags)
        assert take_runs() == runs, flags
    assert "did you mean 'align'" in bench.farm(*FARM, "--force", "algin", status=2).err


def test_a_job_after_any_end_follows_its_parents_new_try(bench):
    jobs = [{"cmd": "cp a.in a.out", "name": "a"}, {"cmd": "ls *.out > list; true", "after_any": "a"}]
    write_jobs(Path("jobs"), jobs)
    bench.farm("jobs", status=1)
    Path("a.in").touch()
    bench.anybatch("retry", "a")
    bench.settle()
    bench.farm("jobs", "--resume")
    assert Path("list").read_text() == "a.out\n"


def test_jobs_that_write_one_file_in_turn_run_together(bench):
    def jobs(word):
        first = {"cmd": "echo 1 > f", "name": "a", "outputs": "f"}
        write_jobs(
            Path("jobs"), [first, {"cmd": f"echo {word} >> f", "after": "a", "inputs": "f", "outputs": "f"}]
        )

    jobs("x")
    bench.farm("jobs")
    assert "to run" not in bench.farm("jobs", "--resume").err
    jobs("y")
    bench.farm("jobs", "--resume")
    assert Path("f").read_text() == "1\ny\n"


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_folders(bench, detach):
    Path("in").mkdir()
    Path("in/x").write_text("x")
    jobs = [
        {"cmd": "echo a >> runs; cp -r in/. out", "name": "a", "inputs": "in", "outputs": "out"},
        {"cmd": "echo b >> runs; touch out/index in/log", "after": "a", "outputs": "in/log"},
    ]
    write_jobs(Path("jobs"), jobs)
    for change, runs in [
        (lambda: None, []),
        (lambda: Path("in/y").write_text("y"), ["a", "b"]),
        (lambda: os.remove("out/x"), ["a", "b"]),
        (
            lambda: (
                (shutil.copytree("in", "new") and shutil.rmtree("in"))
                or os.remove("new/y")
                or os.rename("new", "in")
            ),
            ["a", "b"],
        ),
    ]:
        bench.farm("jobs", *detach)
        bench.settle()
        take_runs()
        later()
        change()
        bench.farm("jobs", "--resume")
        assert take_runs() == runs


def test_a_job_that_reads_its_index_runs_again_when_that_moves(bench):
    Path("jobs").write_text("echo $ANYBATCH_INDEX > a\ntrue\n")
    bench.farm("jobs")
    Path("jobs").write_text("true\necho $ANYBATCH_INDEX > a\n")
    assert list(bench.farm("jobs", "--resume", "--dry-run").reasons) == ["line 2"]


def test_an_edited_script_that_is_no_input_gets_a_warning(bench):
    Path("x.sh").write_text("true")
    bench.farm("s.csv", "--cmd", "sh x.sh {s}")
    later()
    Path("x.sh").write_text(":")
    assert "x.sh has changed since 2 of" in bench.farm("s.csv", "--cmd", "sh x.sh {s}", "--resume").err


def test_the_successes_of_the_first_release_s_workers_are_kept(bench):
    jobs = [{"cmd": "a", "name": "a", "cd": "/"}, {"cmd": ["b"], "after": "a", "cd": "/"}]
    write_jobs(Path("jobs"), jobs)
    keys = ["ff5fefa21a4828cb244e--1", "89242966bbfac1159d5d-c1ed2901f72cd8447336-1"]
    (run := bench.client.folder(f"farm {os.path.realpath('jobs')}") / "run01700000000000000000").mkdir()
    (run / "keys").write_text("\n".join(keys))
    record = {
        "key": keys[0],
        "worker": "k3f9x2.0",
        "host": "n1",
        "attempt": 1,
        "stdout": "/o",
        "stderr": "/e",
    }
    record |= {
        "state": "succeeded",
        "code": 0,
        "reason": None,
        "started": 1700000001.0,
        "ended": 1700000003.5,
    }
    (run / "k3f9x2.0.jsonl").write_text(f'{json.dumps(record)}\n{{"key": "{keys[1]}", "wor')
    said = bench.farm("jobs", "--resume", status=1)
    assert "1 to run, 1 done before" in said.err
    kept = said.results[0]
    assert (kept["id"], kept["host"], kept["seconds"], kept["stdout"]) == ("k3f9x2.0", "n1", 2.5, "/o")


def test_the_jobs_of_the_first_release_are_kept(bench):
    write_jobs(Path("jobs"), [{"cmd": "a", "name": "a", "cd": "/"}, {"cmd": ["b"], "after": "a", "cd": "/"}])
    keys = ["ff5fefa21a4828cb244e--1", "89242966bbfac1159d5d-c1ed2901f72cd8447336-1"]
    bench.client.submit_many([JobSpec("true")] * 2, label=f"farm {os.path.realpath('jobs')}", keys=keys)
    bench.settle()
    assert "2 done before" in bench.farm("jobs", "--resume").err
