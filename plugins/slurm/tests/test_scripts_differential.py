"""The same scripts go to sbatch and to anybatch. Slurm's record, the variables and the files must agree."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from plugins.slurm.tests.helpers import output, quick_client, until

from anybatch import State

pytestmark = pytest.mark.scheduler("slurm")

# Each is the lines of one script. `|` stands for a new line that starts with #SBATCH.
CASES = [
    "--time=5",
    "-t 1:30",
    "-t1:02:03",
    "--time 1-2",
    "--time=1-2:03:04",
    "--time=UNLIMITED",
    "--time=9 | --time=4 --time-min=4",
    "--mem=300",
    "--mem=1g -c2",
    "--mem=2049K",
    "--mem=1GB",
    "--mem-per-cpu=150M --cpus-per-task=3",
    "--mem-per-cpu=100 -n 3 -c 2",
    "--mem=500M --ntasks=4",
    "--ntasks=1 -c 2",
    "-N1",
    "-N 1 -n 4",
    "-N2 -n3",
    "--nodes=2 | --ntasks-per-node=2 | -c 2",
    "--nodes=2 --ntasks=4 --tasks-per-node=2",
    "--ntasks-per-node=3",
    "--nodes=2-2 --mem=200",
    "--gres=gpu:1",
    "--gres=gpu --mem-per-gpu=200",
    "--gpus-per-node=1",
    "-G 1 --cpus-per-gpu=2",
    "-n2 --gpus-per-task=1",
    "-p short -t 3 # -c 9 is a comment",
    "--part=main,short --acco=root --time=2 --mem=100#glued",
    "-J 'two words' --qos normal",
    """--job-name="it's \\"here\\"" -o %x.log""",
    "-J $HOME;`id`>x",
    "--nice=7 --requeue",
    "--nice --no-requeue",
    "-w n2",
    "-x n1 --hint=nomultithread",
    "--mail-type=END --mail-type=FAIL | --mail-user=nobody",
    "-sOk --mincpus=2",
    "-p | short",
    "-o out.txt -e err.txt",
    "--output=o-%j.txt --error=e-%J.%N.%n.%t.txt",
    "-e %u-%x-%a-%%.err",
    "--out=%8j{id}.txt",
    "-o same -e same",
    "-o kept --open-mode=append",
    "-o kept",
    "-o none",
    "-D inner -o here.txt -i ../kept",
    "--export=ALL,FROM_SCRIPT=a,SHADOWED=script",
    "--export=FROM_SHELL,FROM_SCRIPT=b",
    "--array=0-2",
    "-a 3-9:3%2 -o %A-%3a.txt",
    "--array=5 -J one",
    "--array=1-2 -o %j.txt -c2",
    "-c 2\n\n# a comment\n##SBATCH -c 3\n  #SBATCH -c 4\n#SBATCH -t 7\ntrue\n#SBATCH -c 5",
]
BODY = r"""
echo "out $1 $(cat)"
echo err >&2
exec >"$SLURM_SUBMIT_DIR.seen${SLURM_ARRAY_TASK_ID-}"
"$2" show job -o "$SLURM_JOB_ID" | grep "^JobId=$SLURM_JOB_ID "
env
"""
RECORD = """
    Nice Account QOS TimeLimit TimeMin Partition ReqNodeList ExcNodeList NumNodes NumCPUs NumTasks
    CPUs/Task ReqB:S:C:T ReqTRES NtasksPerN:B:S:C MinCPUsNode MinMemoryNode MinMemoryCPU MinTmpDiskNode
    Features OverSubscribe Contiguous Licenses TresPerNode TresPerJob TresPerTask MemPerTres CpusPerTres
    MailUser MailType
"""
VARIABLES = re.compile(
    r"SLURM_(JOB_(NAME|ACCOUNT|QOS|PARTITION|NUM_NODES)|NTASKS.*|NPROCS|NNODES|CPUS_PER.*|MEM_PER.*|GPUS.*"
    r"|ARRAY_TASK.*|SUBMIT_.*|OVERCOMMIT|THREADS_PER_CORE)|FROM_.*|SHADOWED|PWD"
)


def prepare(folder, case):
    (folder / "inner").mkdir(parents=True)
    (folder / "kept").write_text("earlier\n")
    (folder / "job.sh").write_text("#!/bin/bash\n#SBATCH " + case.replace(" | ", "\n#SBATCH ") + BODY)
    os.chdir(folder)


def observed(folder):
    """With the folder's own path and the jobs' ids taken out."""
    jobs, ids = {}, {}
    for path in sorted(folder.parent.glob(f"{folder.name}.seen*")):
        record, *lines = path.read_text().replace(str(folder), "FOLDER").splitlines()
        # Backfill gives a year to a job that has no limit, and one GPU has two spellings.
        record = record.replace("365-00:00:00", "UNLIMITED").replace("gres/gpu ", "gres/gpu:1 ")
        variables = dict(line.split("=", 1) for line in lines if "=" in line)
        pairs = dict(word.split("=", 1) for word in record.split() if "=" in word)
        jobs[path.suffix] = {name: pairs.get(name) for name in RECORD.split()} | {
            name: value for name, value in variables.items() if VARIABLES.fullmatch(name)
        }
        if (
            "requeue" in (folder / "job.sh").read_text()
        ):  # which is otherwise off, whatever the site's default
            jobs[path.suffix]["Requeue"] = pairs["Requeue"]
        ids[variables["SLURM_JOB_ID"]] = ids[variables.get("SLURM_ARRAY_JOB_ID")] = "ID"
    files = sorted(
        (
            re.sub(
                r"\b(n[12]|localhost)\b", "NODE", re.sub(r"[1-9][0-9]*", lambda m: ids.get(m[0], m[0]), name)
            ),
            path.read_text(),
        )
        for path in folder.rglob("*")
        if path.is_file() and (name := str(path.relative_to(folder))) != "job.sh"
    )
    return jobs, [(re.sub("0+ID", "0ID", name), text) for name, text in files]


@pytest.mark.filterwarnings("ignore:.*is not read")
def test_sbatch_and_anybatch_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FROM_SHELL", "shell")
    monkeypatch.setenv("SHADOWED", "shell")
    scontrol = output("sh", "-c", "command -v scontrol").strip()
    client, ours, theirs = quick_client(), [], []
    for number, case in enumerate(CASES):
        prepare(tmp_path / "sbatch" / str(number), case)
        theirs.append(output("sbatch", "--parsable", "job.sh", "an argument", scontrol).strip())
        prepare(tmp_path / "anybatch" / str(number), case)
        ours += client.submit_script("job.sh", "an argument", scontrol)
    assert {info.state for info in client.wait(ours, timeout=300)} == {State.SUCCEEDED}
    until(lambda: not set(theirs) & set(output("squeue", "--noheader", "--format=%F").split()))

    differences = {}
    for number, case in enumerate(CASES):
        (their_jobs, their_files), (our_jobs, our_files) = (
            observed(tmp_path / side / str(number)) for side in ("sbatch", "anybatch")
        )
        assert their_jobs and our_jobs.keys() == their_jobs.keys(), case
        for job, wanted in their_jobs.items():
            for name in wanted.keys() | our_jobs[job].keys():
                if wanted.get(name) != our_jobs[job].get(name):
                    differences[case, name] = wanted.get(name), our_jobs[job].get(name)
        if our_files != their_files:
            differences[case, "files"] = their_files, our_files
    assert not differences, "\n".join(map(str, differences.items()))


def test_both_refuse_the_same_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = quick_client()
    refused = [
        "--mem=1.5G",
        "-t 2h",
        "-J two words",
        "-J 'open",
        "--n=2",
        "-c 0",
        "-Z",
        "--array=3-1",
        "--hold=1",
    ]
    for line in [*refused, "--mem=1G --mem-per-cpu=1G", "-d afterok", "--time"]:
        Path("job.sh").write_text(f"#!/bin/bash\n#SBATCH {line}\ntrue\n")
        assert subprocess.run(["sbatch", "--test-only", "job.sh"], capture_output=True).returncode, line
        with pytest.raises(ValueError, match=r"job\.sh: line 2: "):
            client.submit_script("job.sh")


def test_a_chain_waits_for_our_jobs_and_for_those_of_sbatch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = quick_client()
    step = (
        "#!/bin/bash\n#SBATCH {}\n"
        'until [ -e gate ] || ((SECONDS > 200)); do sleep 0.2; done\necho "$1" >>order\n'
    )
    Path("first.sh").write_text(step.format("-t 5"))
    stranger = output("sbatch", "--parsable", "first.sh", "parent").strip()
    (ours,) = client.submit_script("first.sh", "parent")
    (failed,) = client.submit_script("first.sh", setup="false")
    (snapshot,) = client.snapshots(ours)
    Path("next.sh").write_text(step.format(f"--dependency=afterok:{stranger}:{snapshot.native_id}"))
    Path("never.sh").write_text(step.format(f"-d afterany:{stranger},afterok:{failed.id}"))
    (child,), (never,) = client.submit_script("next.sh", "child"), client.submit_script("never.sh", "never")
    (snapshot,) = client.snapshots(child)
    assert f"afterok:{stranger}" in output("squeue", "-h", "-j", snapshot.native_id, "-o", "%E")
    Path("orphan.sh").write_text(step.format(f"-d afternotok:{stranger}"))
    (orphan,) = client.submit_script("orphan.sh", "orphan")
    Path("gate").touch()
    assert orphan.wait(200).state is State.SKIPPED
    assert [info.state for info in client.wait([child, never], 200)] == [State.SUCCEEDED, State.SKIPPED]
    assert Path("order").read_text().split() == ["parent", "parent", "child"]


def test_an_array_past_slurms_limit_has_its_own_indices_and_files_in_packs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.sh").write_text(
        "#!/bin/bash\n#SBATCH -a 5000001-5000004 -o %j.log\n"
        'echo "$SLURM_ARRAY_TASK_ID $SLURM_ARRAY_JOB_ID $SLURM_JOB_ID"\n'
    )
    client = quick_client()
    jobs = client.submit_script("job.sh", pack=2)
    client.wait(jobs, 200)
    indices, arrays, ids = zip(*(job.stdout.read_text().split() for job in jobs), strict=True)
    assert indices == ("5000001", "5000002", "5000003", "5000004")
    assert len(list(tmp_path.glob("*.log"))) == 4
    assert len(set(ids)) == 2
    assert len(set(arrays)) == 1
    assert int(arrays[0]) > 2**26  # Slurm's highest id, so `scancel ARRAY_INDEX` names nothing
