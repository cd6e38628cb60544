"""A real MPI program under each launcher, on local and on the real schedulers."""

import shutil
import sys
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import Client, JobSpec, State

PROGRAM = [sys.executable, "-IS", str(Path(__file__).with_name("mpi_sum.py"))]
ON_LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_if_base_do_not_resolve": "1",  # no name server knows the test cluster's nodes
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PMIX_MCA_gds": "hash",  # its two nodes share one machine's memory
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,posix",
}
PATIENCE = 300


def needs(mpi):
    return pytest.mark.skipif(not shutil.which(f"mpirun.{mpi}"), reason=f"Debian's {mpi} is not installed")


def client_of(backend):
    return Client(backend, config={"scheduler": {"poll_interval": "1s"}, "backends": {"local": {"cpus": 16}}})


def job(mpi, *arguments, env=None, **fields):
    return JobSpec([*PROGRAM, mpi, *arguments], env=ON_LOOPBACK | (env or {}), **fields)


def lines_of(job):
    assert job.wait(PATIENCE).state is State.SUCCEEDED, job.stderr.read_text()
    return sorted(job.stdout.read_text().splitlines())


@pytest.mark.parametrize("mpi", [pytest.param(mpi, marks=needs(mpi)) for mpi in ("openmpi", "mpich")])
@pytest.mark.parametrize("backend", ["local", pytest.param("sge", marks=pytest.mark.scheduler("sge"))])
def test_on_one_node(backend, mpi):
    good, bad = client_of(backend).submit_many(
        [job(mpi, ranks=3, launcher=mpi), job(mpi, "1", ranks=2, launcher=mpi)]
    )
    assert lines_of(good) == [f"{rank}/3 {rank}/3 3 here" for rank in range(3)]
    info = bad.wait(PATIENCE)
    assert (info.state, info.exit_code) == (State.FAILED, 7), bad.stderr.read_text()


@needs("openmpi")
@pytest.mark.scheduler("sge")
def test_ranks_in_process_groups_of_their_own_do_not_outlive_a_cancel(tmp_path):
    waits = "echo $$ >part.$ANYBATCH_RANK; mv part.$ANYBATCH_RANK pid.$ANYBATCH_RANK; exec sleep 300"
    job = client_of("sge").submit(JobSpec(waits, ranks=2, launcher="openmpi", env=ON_LOOPBACK, cwd=tmp_path))
    until(lambda: len(list(tmp_path.glob("pid.*"))) == 2)
    job.cancel()
    pids = [file.read_text().strip() for file in tmp_path.glob("pid.*")]
    until(lambda: not any(Path("/proc", pid, "cwd").exists() for pid in pids))


@needs("openmpi")
@needs("mpich")
@pytest.mark.scheduler("slurm")
def test_on_two_slurm_nodes():
    by_srun = {"launcher": "srun"}  # the test cluster has no MpiDefault
    *good, bad = client_of("slurm").submit_many(
        [
            job("mpich", nodes=2, ranks=4, **by_srun),
            job("openmpi", nodes=2, ranks=4, launcher="auto"),  # Debian prefers Open MPI's mpirun
            job("mpich", "1", nodes=2, **by_srun),
        ]
    )
    for each in good:
        assert lines_of(each) == ["0/4 0/4 6 n1", "1/4 1/4 6 n1", "2/4 2/4 6 n2", "3/4 3/4 6 n2"]
    info = bad.wait(PATIENCE)
    assert (info.state, info.exit_code) == (State.FAILED, 7), bad.stderr.read_text()
