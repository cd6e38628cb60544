"""The job template."""

import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.sge.tests.helpers import make_batch

from anybatch_drmaa._submit import job_template, script_path


@settings(max_examples=30)
@given(name=st.binary(min_size=1, max_size=20).filter(lambda name: not set(name) & set(b"/\0")))
def test_the_script_runs_from_any_folder(name, tmp_path_factory):
    batch = make_batch(tmp_path_factory.mktemp("f") / os.fsdecode(b"$" + name), "echo ran")
    batch.folder.mkdir()
    script_path(batch).write_text(batch.script)
    template = job_template(batch, "")
    subprocess.run([template["remoteCommand"], *template["args"]], check=True)
    # slurm-drmaa writes a script, with each argument between single quotes and nothing escaped.
    line = " ".join([template["remoteCommand"], *(f"'{word}'" for word in template["args"])])
    subprocess.run(["bash", "-c", line], check=True)
    assert (batch.folder / "log").read_text() == "ran\nran\n"
