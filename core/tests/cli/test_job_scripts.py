"""Scripts with directives, on the local backend. The Slurm backend reads them."""

import json
import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE

from anybatch import Client, JobSpec, RejectedError, SpecError
from anybatch._plugins import discovery

MIB = 1024**2


def write(directives, body="true", name="job.sh"):
    lines = "".join(f"#SBATCH {line}\n" for line in directives.split(" | "))
    Path(name).write_text(f"#!/bin/bash\n{lines}{body}\n")


def resolved(backend="local", config=None, **fields):
    (job,) = Client(backend, config=config).resolve([JobSpec(["job.sh"], directives="auto", **fields)])
    if isinstance(job, Exception):
        raise job
    return job


@pytest.fixture
def slurm(cli, tmp_path, monkeypatch):
    """Enough of a cluster to resolve jobs for."""
    (tmp_path / "slurm.conf").write_text("ClusterName=nowhere\nSlurmctldHost=localhost\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))


def test_a_script_from_windows_runs_though_it_is_not_executable(cli):
    Path("job.sh").write_bytes(
        b'\xef\xbb\xbf#!/bin/bash\r\n#SBATCH -J x\r\necho "$SLURM_JOB_NAME $1"\r\nexit 3\r\n'
    )
    result = cli("run", "job.sh", "a b")
    assert (result.status, result.out) == (3, "x a b\n")
    assert [path.read_text() for path in Path().glob("slurm-*.out")] == ["x a b\n"]


def test_a_script_with_no_directives_runs_too(cli):
    Path("job.sh").write_text("echo hello\n")
    assert cli("run", "job.sh").out == "hello\n"
    assert not list(Path().glob("*.out"))


def test_no_text_of_a_directive_reaches_a_shell(cli):
    text = "$(touch x)`touch x`;touch x {id} & *"
    write(f"-J '{text}' -o '{text}%j' --export='ALL,A={text}'", 'echo "$SLURM_JOB_NAME|$A"')
    assert cli("run", "job.sh").out == f"{text}|{text}\n"
    assert [name.rstrip("0123456789") for name in os.listdir() if name != "job.sh"] == [text]


def test_an_array_has_its_variables_and_files_in_packs_and_retries(cli):
    body = 'echo "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX $SLURM_JOB_ID"; ((ANYBATCH_ATTEMPT > 1))'
    write("--array=2-6:2 -o logs/%3a.txt", body)
    assert cli("wait", cli("submit", "--pack", "2", "--retries", "1", "job.sh").id).status == 0
    places, ids = zip(*(Path(f"logs/00{index}.txt").read_text().split() for index in (2, 4, 6)), strict=True)
    assert places == ("2/6", "4/6", "6/6")
    assert len(set(map(int, ids))) == 3
    assert Path("logs/002.txt.attempt1").exists()
    assert cli("logs", "last.4").out.startswith("4/6")


def test_an_array_that_shares_a_file_loses_no_output(cli):
    write("--array=1-9 -o all.txt", "echo $SLURM_ARRAY_TASK_ID")
    assert cli("wait", cli("submit", "--array", "4-5", "job.sh").id).status == 0
    assert sorted(Path("all.txt").read_text().split()) == ["4", "5"]
    assert "use `anybatch submit`" in cli("run", "job.sh").err


def test_the_layers(slurm, monkeypatch):
    write("--time=30 --mem=2G | -c 2 --qos=script")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "20")
    monkeypatch.setenv("SBATCH_PARTITION", "variable")
    defaults = {"time": "10m", "queue": "configured", "account": "lab", "native": {"slurm": ["--qos=a"]}}
    job = resolved("slurm", {"defaults": defaults}, memory="3G", cpus=4, native={"slurm": ["--qos=flag"]})
    assert (job.account, job.queue, job.time) == ("lab", "variable", timedelta(minutes=30))
    assert (job.memory, job.cpus) == (3072 * MIB, 4)
    assert job.native["slurm"] == ["--qos=a", "--qos=script", "--qos=flag"]
    assert next(Client("slurm").resolve([job])).native == job.native  # it can be submitted again


def test_memory_for_each_cpu_is_limited_replaced_and_grown(slurm):
    write("-c 4 --mem-per-cpu=1G")
    assert resolved("slurm").native == {"slurm": ["--mem-per-cpu=1G"]}
    assert not resolved("slurm", memory="1G").native
    grown = resolved("slurm", grow=2, retries=1)
    assert (grown.memory, grown.native) == (4096 * MIB, {})
    with pytest.raises(RejectedError, match="memory 4G is above the limit of 3G"):
        resolved("slurm", {"limits": {"memory": "3G"}})


@pytest.mark.parametrize("line", ["-N1 -n8", "--ntasks-per-node=8", "-N2 -n8 -c2", "-N2 -n15"])
def test_counts_that_pass_through_are_limited(slurm, line):
    write(line)
    with pytest.raises(RejectedError, match="cpus 8"):
        resolved("slurm", {"limits": {"cpus": 7}})


def test_what_cannot_be_translated_is_refused_by_line_with_a_way_forward(cli):
    write("--qos=high | -t 5 | -p big", "mpirun x >$SLURM_JOBID\nsrun y")
    refusal = cli("submit", "job.sh")
    assert refusal.status == 2
    for words in ("line 2: --qos=high", "line 4: -p big", "line 5: $SLURM_JOBID", "line 6: srun"):
        assert words in refusal.err
    assert "--skip-lines 2,4,5,6" in refusal.err
    shown = cli("submit", "--dry-run", "--skip-lines", "2,4,5,6", "job.sh").out
    assert "line 3   -t 5  ->  time 5m" in shown
    assert shown.count("skipped") == 4


def test_directives_that_no_backend_reads_name_the_package(cli, monkeypatch):
    installed = discovery.entry_points
    monkeypatch.setattr(
        discovery, "entry_points", lambda group: {k: v for k, v in installed(group).items() if k != "slurm"}
    )
    write("-t 5")
    assert "line 2: no installed backend reads #SBATCH: install plugins/slurm" in cli("run", "job.sh").err
    assert cli("run", "--directives", "ignore", "job.sh").status == 0


def test_of_several_dialects_the_schedulers_own_is_read_or_the_user_chooses(slurm):
    write("-t 5", "#PBS -l walltime=0:07:00\ntrue")
    assert resolved("slurm").time == timedelta(minutes=5)
    with pytest.raises(SpecError, match="directives for pbs and slurm"):
        resolved()
    (job,) = Client().resolve([JobSpec(["job.sh"], directives="pbs")])
    assert job.time == timedelta(minutes=7)


def test_a_late_directive_gets_a_warning(cli):
    write("-t 5", "true\n#SBATCH -t 9")
    with pytest.warns(UserWarning, match="line 4 is not read: sbatch stops at the first command"):
        assert resolved().time == timedelta(minutes=5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"#SBATCH -t 5\n" + b"#" * 4 * MIB, "larger than the 4 MiB"),
        (b"#SBATCH -t 5\n\0", "NUL"),
        ("#SBATCH -t 5\n".encode("utf-16"), "save it as UTF-8"),
        (b"#SBATCH -a 0-9999999\n", "line 1: an array has at most"),
        (b"#SBATCH -d afterok:41\n", "41 is none of anybatch's jobs"),
        (b"#SBATCH -D missing\n", "missing does not exist: make it, or change cwd. See line 1 of job.sh"),
        (b"#SBATCH -i missing\n", "missing does not exist. See line 1 of job.sh"),
        (b"#SBATCH -o logs/\n", "line 1: 'logs/' is a folder"),
        (b"#SBATCH -e ..\n", "line 1: '..' is a folder"),
        (b"#SBATCH: -t 5\n", "line 1: sbatch takes no colon"),
        (b"#SBATCH --tme=5\n", "did you mean --time?"),
        ("#SBATCH \N{EN DASH}t 5\n".encode(), "a word processor's en dash"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(cli, content, message):
    Path("job.sh").write_bytes(content)
    result = cli("submit", "job.sh")
    assert result.status == 2
    assert message in result.err


def test_a_retry_reads_the_script_anew_and_keeps_the_flags(cli):
    write("-t 5 -c 2 --mem=100 -D ..", "false")
    assert cli("run", "--memory", "200M", "--stdout", "/dev/null", "job.sh").status == 1
    write("-t 6 -D ..")
    (job,) = Client().retry("last")
    assert job.wait().exit_code == 0
    spec = job.spec
    assert (spec.time, spec.cpus, spec.memory) == (timedelta(minutes=6), None, 200 * MIB)


def test_an_update_goes_by_the_script_as_it_was_submitted(cli):
    write("-t 5 -o out", "echo submitted")
    parent = cli("submit", "--shell", GATE).id
    child = cli("submit", f"--dependency=afterok:{parent}", "job.sh").id
    write("-t 9 -o other", "echo edited")
    assert cli("update", child, "--memory", "100M").status == 0
    Path("gate").touch()
    assert cli("wait", child).status == 0
    spec = Client().get(child).spec
    assert (spec.time, spec.memory, spec.after) == (timedelta(minutes=5), 100 * MIB, (parent,))
    assert Path("out").read_text() == "submitted\n"


def test_a_singleton_waits_for_its_namesake(cli):
    write("-J turn -d singleton", GATE)
    first, second = (Client().submit_script("job.sh")[0] for _ in range(2))
    assert second.spec.after_any == (first.id,)
    Client().cancel([second, first])


def test_a_farm_reads_the_scripts_that_its_lines_name(cli):
    write("-J named -c 2", 'echo "$1 $SLURM_CPUS_PER_TASK ${SLURM_ARRAY_TASK_ID-none}"')
    write("--array=1-2", name="array.sh")
    Path("jobs.txt").write_text("job.sh a\n./job.sh 'b c' | tr a-z A-Z\n./array.sh\n")
    first, second, array = sorted(
        (each["result"] for each in cli("farm", "jobs.txt").objects), key=lambda r: r["line"]
    )
    assert [Path(each["stdout"]).read_text() for each in (first, second)] == ["a 2 none\n", "B C 2 NONE\n"]
    assert "asks for an array" in array["error"]
    Path("sheet.csv").write_text("sample\nx y\n")
    (row,) = cli("farm", "sheet.csv", "--cmd", "./job.sh {sample}").out.splitlines()
    assert Path(json.loads(row)["result"]["stdout"]).read_text() == "x y 2 none\n"


@pytest.mark.parametrize(
    ("line", "native"),
    [
        ("--qos high job.sh", "--qos=high"),
        ("--exclusive job.sh a", "--exclusive"),
        ("-Cfast job.sh", "-Cfast"),
    ],
)
def test_a_schedulers_flag_is_answered_with_its_native_form(cli, line, native):
    write("-t 5")
    assert f"write --native={native} " in cli("submit", *line.split()).err


@pytest.mark.parametrize(
    ("line", "each"),
    [
        ("-c4", 1024),
        ("-n4", 1024),
        ("-N1 -n4", 1024),
        ("-N2 -n3 -c2", 1024),
        ("-N1-2 -n4", 2048),
        ("-n8 --ntasks-per-node=4", 1024),
        ("--ntasks-per-node=4", 1024),
        ("--gres=gpu:a100:2 --cpus-per-gpu=4", 512),
        ("-N2 -G4 --cpus-per-gpu=4", 512),
        ("--mincpus=4", 1024),
    ],
)
def test_a_site_without_mem_gets_the_same_amount_for_each_cpu(slurm, line, each):
    write(f"--mem=4G {line}")
    client = Client("slurm", config={"backends": {"slurm": {"memory_flag": "--mem-per-cpu"}}})
    command = client.preview([JobSpec(["job.sh"], directives="auto")]).partition("\nsbatch ")[2]
    assert [word for word in command.split() if word.startswith("--mem")] == [f"--mem-per-cpu={each}M"]


@pytest.mark.parametrize("pattern", ["%a", "%3a", "%N_%a", "%A_%a"])
def test_each_try_and_attempt_keeps_its_output(cli, pattern):
    write(f"--array=1 -o out_{pattern}", 'echo "$ANYBATCH_JOB_ID $ANYBATCH_ATTEMPT"; false')
    client = Client()
    tries = client.submit_script("job.sh", retries=1)
    client.wait(tries)
    tries += client.retry(tries)
    client.wait(tries)
    expected = [f"{job.id} {attempt}\n" for job in tries for attempt in (1, 2)]
    assert [attempt.stdout.read_text() for job in tries for attempt in job.attempts()] == expected
    assert sorted(path.read_text() for path in Path().glob("out_*")) == sorted(expected)


def test_a_retry_leaves_the_file_that_an_array_shares(cli):
    write("--array=1-2 -o all", "echo $SLURM_ARRAY_TASK_ID; ((SLURM_ARRAY_TASK_ID == 1))")
    cli("wait", cli("submit", "job.sh").id)
    cli("wait", cli("retry", "last").id)
    assert sorted(Path("all").read_text().split()) == ["1", "2", "2"]


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("-t 0", "time"),
        ("-t UNLIMITED", "time"),
        ("--mem=0", "memory"),
        ("--mincpus=9", "cpus"),
        ("-c9", "cpus"),
    ],
)
def test_no_spelling_evades_a_limit(slurm, line, limit):
    write(f"-J x | {line}")
    resolved("slurm")
    limits = {"time": "1h", "memory": "1G", "cpus": 8}
    with pytest.raises(RejectedError, match=f"^{limit} .* above the limit .* See line 3 of job.sh$"):
        resolved("slurm", {"limits": limits})


@pytest.mark.parametrize("line", ["-q high", "--qos high", "--qo=high"])
def test_a_flag_that_the_site_forbids_is_refused_in_a_directive(slurm, line):
    write(f"--exclusive | {line}")
    client = Client("slurm", config={"scheduler": {"commands": {"sbatch": {"forbidden_flags": ["--qos"]}}}})
    with pytest.raises(RejectedError, match=r"forbids sbatch --qos.* See line 3 of \./job.sh$"):
        client.submit_script("job.sh")


@pytest.mark.parametrize(
    "content",
    [
        "#!/bin/bash\r#SBATCH -J x\recho $SLURM_JOB_NAME\r",
        f"\n #!{sys.executable}\n#SBATCH -J x\nimport os\nprint(os.environ['SLURM_JOB_NAME'])\n",
    ],
    ids=["carriage returns", "blanks first"],
)
def test_scripts_as_people_save_them(cli, content):
    Path("job.sh").write_text(content, newline="")
    assert cli("run", "job.sh").out == "x\n"


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("#sbatch -t 5", "line 2 is not read: #sbatch is a comment, unlike #SBATCH"),
        ("#SBTACH --time=5", "unlike #SBATCH"),
        ("#SBATH -t 5", "unlike #SBATCH"),
        ("#bsub -W 5", "unlike #BSUB"),
        ("#SBATCH -o ~/logs/%j", "line 2: nothing is expanded there, so a folder named '~' is made"),
        ("#SBATCH -e /a/${USER}/x", r"a folder named '\${USER}'"),
    ],
)
def test_likely_slips_get_a_warning(cli, line, warning):
    Path("job.sh").write_text(f"#!/bin/bash\n{line}\n##SBATCH -t 1\n#xSBATCH -t 1\n#sort -n\n")
    with pytest.warns(UserWarning, match=warning) as caught:
        resolved()
    assert len(caught) == 1
    assert "more" not in str(caught[0].message)
