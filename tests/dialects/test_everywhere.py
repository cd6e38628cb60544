"""A script of each dialect, with an array, gives the same files on every scheduler."""

import contextlib

import pytest

from anybatch import Client, State

BODY = """
echo "$INDEX of $NAME on $CPUS" >"result.$INDEX"
echo "out $INDEX $1"
echo "err $INDEX" >&2
"""
# No shell may read this: it is the name of the output files.
STEM = "a;b`touch pwned`$(touch pwned)"
SCRIPTS = {
    "slurm": f"""#!/bin/bash
#SBATCH -J fit --array=2-8:3%2 -c 1 -t 5
#SBATCH -o '{STEM}.%a.out' -e '{STEM}.%a.err'
cd "$SLURM_SUBMIT_DIR"
INDEX=$SLURM_ARRAY_TASK_ID NAME=$SLURM_JOB_NAME CPUS=$SLURM_CPUS_PER_TASK
""",
    "sge": f"""#$ -S /bin/bash
#$ -N fit -cwd -t 2-8:3 -tc 2 -l h_rt=300
#$ -o '{STEM}.$TASK_ID.out' -e '{STEM}.$TASK_ID.err'
cd "$SGE_O_WORKDIR"
INDEX=$SGE_TASK_ID NAME=$JOB_NAME CPUS=$NSLOTS
""",
    "pbs": f"""#PBS -S /bin/bash
#PBS -N fit -J 2-8:3%2 -l select=1:ncpus=1,walltime=5:00
#PBS -o '{STEM}.^array_index^.out' -e '{STEM}.^array_index^.err'
cd "$PBS_O_WORKDIR"
INDEX=$PBS_ARRAY_INDEX NAME=$PBS_JOBNAME CPUS=$(wc -l <"$PBS_NODEFILE")
""",
    "lsf": f"""#!/bin/bash
#BSUB -J "fit[2-8:3]%2" -n1 -W5
#BSUB -o '{STEM}.%I.out' -e '{STEM}.%I.err'
cd "$LS_SUBCWD"
INDEX=$LSB_JOBINDEX NAME=${{LSB_JOBNAME%[*}} CPUS=$LSB_DJOB_NUMPROC
""",
}
REAL = [pytest.param(name, marks=pytest.mark.scheduler(name)) for name in ("slurm", "sge")]


@pytest.mark.parametrize("backend", ["local", *REAL])
def test_the_same_files(backend, tmp_path):
    client = Client(backend, config={"scheduler": {"poll_interval": "1s", "keeper": False}})
    jobs = []
    for dialect, head in SCRIPTS.items():
        (tmp_path / f"{dialect}.sh").write_text(head + BODY)
        (tmp_path / dialect).mkdir()
        with contextlib.chdir(tmp_path / dialect):
            jobs += client.submit_script(f"../{dialect}.sh", "an argument", env={"HOME": str(tmp_path)})
    assert [end.state for end in client.wait(jobs, timeout=300)] == [State.SUCCEEDED] * 12

    expected = {}
    for index in (2, 5, 8):
        expected[f"result.{index}"] = f"{index} of fit on 1\n"
        expected[f"{STEM}.{index}.out"] = f"out {index} an argument\n"
        expected[f"{STEM}.{index}.err"] = f"err {index}\n"
    for dialect in SCRIPTS:
        assert {path.name: path.read_text() for path in (tmp_path / dialect).iterdir()} == expected, dialect


@pytest.mark.parametrize("head", ["#$ -cwd -o out", "#PBS -o out", "#!/bin/bash -l\n#SBATCH -o out"])
def test_login_profiles_run_and_can_find_their_own_folder(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".bash_profile").write_text(
        'module() { echo "$1 from $PROFILE"; }; PROFILE=${BASH_SOURCE[0]}\n'
    )
    (tmp_path / "job.sh").write_text(f"{head}\nmodule load\n")
    client = Client("local", config={"scheduler": {"keeper": False}})
    (job,) = client.submit_script("job.sh", env={"HOME": str(tmp_path)})
    assert job.wait(timeout=120).state is State.SUCCEEDED
    assert (tmp_path / "out").read_text() == f"load from {tmp_path}/.bash_profile\n"
