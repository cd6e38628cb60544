"""The same cases on Dask's `LocalCluster` and on ours. Each runs once, in `twin_program.py`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from plugins.dask.tests.helpers import PATIENCE

EXPECTED = {
    "a_module_beside_the_script": 42,
    "a_module_that_only_the_task_imports": "lazy",
    "a_package_on_an_added_path_with_its_data": "data",
    "a_path_added_after_the_cluster_was_made": "late",
    "an_editable_install": "editable",
    "a_module_edited_since_the_scale": "before",
    "a_module_deleted_since_the_scale": "still here",
    "the_search_path": True,
    "the_working_folder": "elsewhere",
    "the_environment": "yes",
    "the_arguments": ["--epochs", "3"],
    "settings_made_in_code": ["7MiB", [1]],
    "a_workers_own_setting": [0.77],
    "a_preload_beside_the_script": [True],
    "an_exception_of_the_users_own": True,
    "a_task_that_submits_tasks": 4,
    "an_uploaded_file_wins": "uploaded",
    "a_restart_takes_up_an_edit": "after the edit",
}

BESIDE = """
from dataclasses import dataclass

@dataclass
class Number:
    value: int

class Failure(Exception):
    pass

def double(number):
    return Number(2 * number.value)

def fail():
    raise Failure
"""
EDITABLE_HOOK = """
import importlib.util, pathlib

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "editable":
            file = pathlib.Path(__file__).parents[1] / "checkout/editable.py"
            return importlib.util.spec_from_file_location(name, file)
"""
FILES = {
    "scripts/beside.py": BESIDE,
    "scripts/lazy.py": "VALUE = 'lazy'",
    "scripts/edited.py": "def value(): return 'before'",
    "scripts/deleted.py": "def value(): return 'still here'",
    "scripts/preload.py": "def dask_setup(worker): worker.preloaded = True",
    "scripts/editable_hook.py": EDITABLE_HOOK,
    "checkout/editable.py": "def value(): return 'editable'",
    "library/package/inner.py": "def read_data(): return open(__file__.replace('.py', '.txt')).read()",
    "library/package/inner.txt": "data",
    "late/late.py": "VALUE = 'late'",
    "upload/lazy.py": "VALUE = 'uploaded'",
    "start/random.py": "raise ImportError('the working folder is not on the path of a script')",
    "elsewhere/here.txt": "elsewhere",
}


@pytest.fixture(
    scope="module",
    params=["LocalCluster", "local", pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))],
)
def seen(request, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    script = shutil.copy(Path(__file__).with_name("twin_program.py"), project / "scripts")
    off_loopback = project / "off-loopback"
    variables = {
        "ANYBATCH_STATE_DIR": str(project / "state"),
        "OFF_LOOPBACK": str(off_loopback),
        "PYTHONPATH": str(Path(__file__).with_name("guard")),
    }
    ran = subprocess.run(
        [sys.executable, script, request.param, "--epochs", "3"],
        cwd=project / "start",
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ran.returncode == 0, ran.stderr
    assert not off_loopback.exists()
    return json.loads(ran.stdout)


@pytest.mark.parametrize("case", EXPECTED)
def test_a_worker_behaves_as_in_a_local_cluster(seen, case):
    assert seen[case] == EXPECTED[case]
