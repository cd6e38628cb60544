"""Snakemake's own tests for executor plugins."""

import pytest

from snakemake_executor_plugin_anybatch import ExecutorSettings


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pulp")
@pytest.mark.parametrize("backend", ["local", pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))])
def test_snakemakes_suite(backend, tmp_path):
    # Imported here, since it takes seconds, and each of pytest's processes imports this file.
    from snakemake.common.tests import TestWorkflowsLocalStorageBase

    class Suite(TestWorkflowsLocalStorageBase):
        def get_executor(self):
            return "anybatch"

        def get_executor_settings(self):
            return ExecutorSettings(backend=backend)

    names = [name for name in dir(Suite) if name.startswith("test_")]
    assert names
    for name in names:
        getattr(Suite(), name)(tmp_path)
