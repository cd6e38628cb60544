"""The same scripts go to a real qsub and to anybatch. What Grid Engine and the jobs see must agree."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from plugins.sge.tests.helpers import QUICK, run, until

from anybatch import Client, State

pytestmark = pytest.mark.scheduler("sge")

# Each has `-cwd` put before it, unless it names a folder. HERE is the folder of the submit.
CASES = {
    "defaults": "",
    "name_and_join": "-N first | -N second -j yes -e unused",
    "seconds": "-l h_rt=300",
    "clock_and_repeats": "-l h_rt=9,arch=lx-* | -l h_rt=0:10:",
    "memory_for_each_slot": "-pe smp 2 | -l h_vmem=1.5G",
    "slot_range": "-pe smp 1-1 -l h_vmem=2g",
    "gpu": "-l gpu=1",
    "queues": "-q all.q | -q all.q@localhost",
    "project_and_priority": "-P physics -A lab -p -7 -q all.q",
    "wishes": "-soft -l arch=none -q short.q | -l hostname=localhost",
    "without_fields": "-m n -M ada@localhost | -ac colour=blue -js 3 -notify -R y",
    "restartable": "-r y",
    "array": "-t 2-7:3 -tc 1",
    "one_task": "-t 4 -o out.$TASK_ID -e err.$JOB_ID.$TASK_ID",
    "shared_file": "-t 1-2 -tc 1 -j y -o earlier",
    "appends": "-o earlier -e earlier",
    "patterns": "-N fit -o $JOB_NAME.$USER.$HOSTNAME.$TASK_ID.$OTHER.{id} -e logs",
    "quotes_and_comments": "-o 'a b'\" c\"#d | # -N unused | -e ';touch`id`&'",
    "variables": "-v A=1,GIVEN,UNSET | -v 'A=$(id) 2'",
    "all_variables": "-V",
    "other_folder": "-wd HERE/logs -o out -i ../earlier",
    "home": "-j y -o HERE/out",
    "shell": "-S /bin/sh",
    "no_such_parent": "-hold_jid nobody_has_this_name",
}
BODY = """\
for name in JOB_NAME REQUEST NSLOTS NHOSTS PE SGE_TASK_ID SGE_TASK_FIRST SGE_TASK_LAST SGE_TASK_STEPSIZE \\
    SGE_O_WORKDIR SGE_CWD_PATH SGE_ACCOUNT A GIVEN UNSET; do
    echo "$name: $(printenv $name || echo unset)"
done
echo "folder: $PWD, shell: ${BASH_VERSION:+bash}, limit: $(ulimit -v), input: $(cat)"
echo "hosts: $(cut -d' ' -f1,2 "${PE_HOSTFILE:-/dev/null}")"
echo "an error" >&2
#$ -l s_rt=1000
QSTAT -j "$JOB_ID" >"HERE/../record.$SGE_TASK_ID.part"
mv "HERE/../record.$SGE_TASK_ID.part" "HERE/../record.$SGE_TASK_ID"
"""
REQUEST = """
    hard resource_list, soft resource_list, hard_queue_list, soft_queue_list, parallel environment, project,
    account, priority, mail_options, mail_list, context, jobshare, notify, reserve, maximum concurrency
"""


def prepare(root, lines):
    """Each script names its shell. Under another name bash is no login shell, whose profiles could print."""
    here = root / "here"
    (here / "logs").mkdir(parents=True)
    (root / "jobsh").symlink_to(shutil.which("bash"))
    (here / "earlier").write_text("from before\n")
    lines = [f"-S {root}/jobsh", *([] if "HERE" in lines else ["-cwd"]), *lines.split(" | ")]
    text = "#!/bin/bash\n" + "".join(f"#$ {line}\n" for line in lines) + BODY
    (here / "job.sh").write_text(text.replace("HERE", str(here)).replace("QSTAT", shutil.which("qstat")))
    return here


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each case and each way: the folder of the submit, and the id that is in the names of its files."""
    root, runs, jobs = tmp_path_factory.mktemp("qsub"), {}, []
    client = Client("sge", config={"scheduler": QUICK})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIVEN", "by the submitter")
        for case, lines in CASES.items():
            with contextlib.chdir(prepare(root / case / "qsub", lines)):
                patch.setenv("PWD", str(Path.cwd()))
                said = subprocess.run(
                    ["qsub", "-terse", "job.sh"], check=True, capture_output=True, text=True
                )
                runs[case, "qsub"] = Path.cwd(), said.stdout.split()[-1].partition(".")[0]
            with contextlib.chdir(prepare(root / case / "ours", lines)):
                patch.setenv("PWD", str(Path.cwd()))
                ours = client.submit_script("job.sh")
                runs[case, "ours"] = Path.cwd(), ours
                jobs += ours
    assert {end.state for end in client.wait(jobs, timeout=300)} == {State.SUCCEEDED}
    for case in CASES:
        folder, ours = runs[case, "ours"]
        until(lambda case=case, ours=ours: len(records(runs[case, "qsub"][0])) == len(ours))
        runs[case, "ours"] = folder, f"{ours[0].native_id.partition('.')[0]}|[0-9]{{9,}}"
    return runs


def records(here):
    return sorted(path for path in here.parent.glob("record.*") if path.suffix != ".part")


def request(record):
    """What `qstat -j` showed to the job, with its lists in order and its time limit in seconds."""

    def seconds(match):
        hours, minutes, rest = (int(part or 0) for part in match.groups())
        return f"h_rt={hours * 3600 + minutes * 60 + rest}"

    text = re.sub(r"h_rt=(\d*):(\d*):(\d*)", seconds, record.read_text())
    shown = dict(re.findall(r"^([a-z_ ]+): +(.*)$", text, re.MULTILINE))
    asked = {key: sorted(shown.get(key, "").split(",")) for key in map(str.strip, REQUEST.split(","))}
    asked["context"] = [item for item in asked["context"] if item and not item.startswith("anybatch")]
    return asked | {"restart": shown.get("restart") == "y"}


def files(here, job_id):
    return {
        re.sub(rf"(?<=\.[oe])({job_id})|(?<=err\.)({job_id})", "ID", str(path.relative_to(here))): sorted(
            path.read_text().replace(str(here), "HERE").splitlines()
        )
        for path in here.rglob("*")
        if path.is_file() and path.name != "job.sh" and not re.search(r"\.p[oe]\d", path.name)
    }


@pytest.mark.parametrize("case", CASES)
def test_the_request_agrees(runs, case):
    theirs, ours = (
        {path.name: request(path) for path in records(runs[case, way][0])} for way in ("qsub", "ours")
    )
    assert all("s_rt=1000" in each["hard resource_list"] for each in theirs.values())
    assert ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_the_files_and_the_variables_agree(runs, case):
    theirs = files(*runs[case, "qsub"])
    assert any("SGE_O_WORKDIR: HERE" in lines for lines in theirs.values())
    assert files(*runs[case, "ours"]) == theirs


def test_a_script_waits_for_a_job_that_qsub_submitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"parent{os.getpid()}"
    (tmp_path / "child.sh").write_text(f"#$ -cwd -V -hold_jid {name}\ntest -e made\n")
    parent = run(
        "qsub", "-terse", "-h", "-cwd", "-b", "y", "-shell", "n", "-N", name, shutil.which("touch"), "made"
    ).strip()
    try:
        (child,) = Client("sge", config={"scheduler": QUICK}).submit_script("child.sh")
        assert re.search(rf"jid_predecessor_list: +{parent}\b", run("qstat", "-j", child.native_id))
    finally:
        run("qrls", parent)
    assert child.wait(timeout=120).state is State.SUCCEEDED
