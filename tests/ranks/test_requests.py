"""What each scheduler is asked for, when it is to place a job's ranks."""

import subprocess
from dataclasses import replace

import pytest
from plugins.lsf.tests import helpers as lsf
from plugins.pbs.tests.test_submit import options as qsub_options
from plugins.sge.tests import test_requests as sge
from plugins.slurm.tests.test_submit import flags as sbatch_flags

from anybatch import Request, Resources, Shell, SpecError
from anybatch_drmaa import _resources as drmaa
from anybatch_lsf._backend import _PRINT_SLOTS as LSF_SLOTS
from anybatch_sge._site import _PRINT_SLOTS as SGE_SLOTS
from anybatch_slurm import Slurm
from anybatch_slurm._site import _PRINT_SLOTS as SLURM_SLOTS

HYBRID = {"ranks": 6, "cpus_per_rank": 2, "memory": 2**30}


def test_slurm():
    flags = sbatch_flags(**HYBRID, gpus=1, hosts=("n1",))
    assert " ".join(flags[1:6]) == (
        "--ntasks=6 --cpus-per-task=2 --mem-per-cpu=512M --gpus-per-task=1 --exclude=/spool/excluded"
    )
    with pytest.raises(SpecError, match="give nodes"):
        sbatch_flags(ranks=2, disk=2**30)


def test_slurms_variables_for_each_node_do_not_come_to_count_for_each_rank():
    environment = {"SBATCH_MEM_PER_NODE": "8G", "SBATCH_GRES": "gpu:a100:2", "SBATCH_CPUS_PER_GPU": "3"}
    own = Request(Resources(ranks=8, cpus_per_rank=2))
    defaults = Slurm(Shell()).defaults(environment, own, Request())
    assert defaults.native == ["--mem=8G", "--gpus-per-node=a100:2"]
    assert not any(value for fields in defaults.variables.values() for value in fields.values())


def test_grid_engine_never_splits_a_rank():
    site = sge.site({"mem": "YES"}, {"smp": "$pe_slots", "mpi": "$fill_up", "by3": "3", "by4": "4"})
    assert sge.options(site, ranks=6, memory=2**30) == "-pe mpi 6 -l mem=1024M -w e"
    assert sge.options(site, **HYBRID) == "-pe by4 12 -l mem=512M -w e"
    assert sge.options(site, **HYBRID | {"ranks": 3}) == "-pe smp 6 -l mem=512M -w e"
    with pytest.raises(SpecError, match="give nodes"):
        sge.options(sge.site({"mem": "JOB"}, {"mpi": "$fill_up"}), ranks=6, memory=2**30)


def test_pbs():
    assert qsub_options("openpbs", **HYBRID) == "-r n -l select=6:ncpus=2:mpiprocs=1:ompthreads=2:mem=1024mb"
    assert qsub_options("torque", **HYBRID) == "-r n -l nodes=6:ppn=2 -l mem=6144mb"
    assert qsub_options("torque", **HYBRID, hosts=("a",)) == "-r n -l nodes=a:ppn=12 -l mem=6144mb"
    with pytest.raises(SpecError, match="give nodes"):
        qsub_options("openpbs", {"job_wide_resources": True}, ranks=2)


def test_lsf():
    assert lsf.sent(lsf.LSF10, resources={"ranks": 6})[-2:] == ["-n", "6"]
    per_slot = replace(lsf.LSF10, params={"RESOURCE_RESERVE_PER_TASK": "Y"})
    assert " ".join(lsf.sent(per_slot, resources=HYBRID)[-6:]) == (
        "-n 12 -M 1024MB -R rusage[mem=512MB] span[block=2]"
    )
    with pytest.raises(SpecError, match="give nodes"):
        lsf.sent(lsf.LSF10, resources=HYBRID)


def test_drmaa_asks_for_one_node():
    templates = {"cpus": "-pe smp {cpus}", "memory": "-l mem={mb}M"}
    assert drmaa._resource_options(Resources(**HYBRID), templates) == ["-pe smp 12", "-l mem=6144M"]


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        (SLURM_SLOTS, {"ANYBATCH_HOSTS": "a b c", "SLURM_TASKS_PER_NODE": "2(x2),1"}),
        (LSF_SLOTS, {"LSB_MCPU_HOSTS": "a 2 b 2 c 1 "}),
        (SGE_SLOTS, {"PE_HOSTFILE": "/dev/stdin"}),
    ],
    ids=["slurm", "lsf", "sge"],
)
def test_a_node_is_named_for_each_slot(command, variables):
    hostfile = "a 2 all.q@a UNDEFINED\nb 2 all.q@b UNDEFINED\nc 1 all.q@c UNDEFINED\n"
    printed = subprocess.check_output(["/bin/bash", "-c", command], input=hostfile, env=variables, text=True)
    assert printed.split() == ["a", "a", "b", "b", "c"]
