"""Templates, options and the library's loading. These need no scheduler."""

import contextlib
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.drmaa.tests.helpers import TEMPLATES
from plugins.sge.tests.helpers import handle, make_batch

from anybatch import AnybatchError, ConfigError, Shell, SpecError, State
from anybatch_drmaa import Drmaa
from anybatch_drmaa._ledger import Ledger
from anybatch_drmaa._session import _ending, _translated
from anybatch_drmaa._template import attributes, check_templates, native_specification, script_path


def specification(templates=TEMPLATES, **request):
    return native_specification(make_batch(Path("/spool"), **request), templates, "-first")


def test_templates_are_filled_and_native_comes_last():
    found = specification(cpus=3, memory=1 << 30, time=timedelta(minutes=2), queue="a.q", native=["-m", "n"])
    assert found == "-first -pe smp 3 -l h_vmem=342M -l h_rt=120 -q a.q -m n"


def test_units_round_up():
    templates = {"memory": "{bytes} {kb} {mb} {gb}", "nodes": "{total_cpus}", "time": "{minutes} {hms}"}
    found = specification(templates, memory=(1 << 20) + 1, nodes=2, time=timedelta(days=1, seconds=61))
    assert found == "-first 1048577 1025 2 1 2 1442 24:01:01"


def test_a_share_of_a_gpu_is_exact_or_refused():
    templates = {"cpus": "{cpus}", "gpus": "{gpus_per_cpu}"}
    assert specification(templates, cpus=4, gpus=1) == "-first 4 0.25"
    assert specification(templates, cpus=1, gpus=10) == "-first 1 10"
    with pytest.raises(SpecError, match="1 cannot be split over 3"):
        specification(templates, cpus=3, gpus=1)


def test_one_cpu_needs_no_template():
    assert specification({}, cpus=1) == "-first"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"gpus": 1}, "cannot express gpus"),
        ({"queue": "a -P other"}, "cannot go through"),
        ({"account": "-h"}, "cannot go through"),
        ({"native": {"a": 1}}, "a string or a list"),
        ({"native": "x" * 2000}, "at most 1023"),
        ({"native": "a\nb"}, "one line"),
    ],
)
def test_what_cannot_be_expressed_is_refused(request_, words):
    with pytest.raises(SpecError, match=words):
        specification(**request_)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resources": "x"}, "must be a table"),
        ({"resources": {"mem": "{mb}"}}, "unknown resource 'mem'"),
        *[
            ({"resources": {"time": bad}}, "{seconds}")
            for bad in ("{mb}", "{", "-l h_rt=60", "{seconds.real}", "-l x={cpus}", 5)
        ],
        ({"library": 5}, "library"),
        ({"job_variables": "A"}, "job_variables"),
    ],
)
def test_a_bad_option_is_named(options, words, tmp_path):
    with pytest.raises(ConfigError, match=words):
        Drmaa(Shell(), state_dir=tmp_path, **options)


def test_a_command_prefix_is_refused_on_use_so_that_detection_passes_by(tmp_path):
    backend = Drmaa(Shell(["ssh", "localhost"]), state_dir=tmp_path)
    with pytest.raises(ConfigError, match="command_prefix"):
        backend.capabilities()


@settings(max_examples=30)
@given(name=st.binary(min_size=1, max_size=20).filter(lambda name: not set(name) & set(b"/\0")))
def test_the_script_runs_from_any_folder(name, tmp_path_factory):
    batch = make_batch(tmp_path_factory.mktemp("f") / os.fsdecode(b"$" + name), "echo ran")
    batch.folder.mkdir()
    script_path(batch).write_text(batch.script)
    template = attributes(batch, "")
    subprocess.run([template["remoteCommand"], *template["args"]], check=True)
    # slurm-drmaa writes a script, with each argument between single quotes and nothing escaped.
    line = " ".join([template["remoteCommand"], *(f"'{word}'" for word in template["args"])])
    subprocess.run(["bash", "-c", line], check=True)
    assert (batch.folder / "log").read_text() == "ran\nran\n"


@given(
    st.dictionaries(st.sampled_from(["cpu", "ru_maxrss", "end_time"]), st.text() | st.floats().map(str)),
    st.text(),
)
def test_any_usage_leaves_a_killed_job_failed(usage, signal):
    info = SimpleNamespace(hasSignal=True, terminatedSignal=signal, exitStatus=0, resourceUsage=usage)
    assert _ending(info).state is State.FAILED


@given(junk=st.binary())
def test_the_ledger_knows_the_latest_owner_after_any_damage(junk, tmp_path_factory):
    path = tmp_path_factory.mktemp("ledger") / "ids"
    path.write_bytes(junk + b"\n")
    old, new, unlisted = handle("7.2", "a" * 12), handle("7", "b" * 12), handle("8")
    Ledger(path).note(["7.1", "7.2"], old.token)
    Ledger(path).note(["7"], new.token)
    assert Ledger(path).current([old, new, unlisted]) == [new, unlisted]


def test_ids_that_start_with_a_host_do_not_replace_each_other(tmp_path):
    jobs = [handle("login.example.12.0", "a" * 12), handle("login.example.13.0", "b" * 12)]
    for job in jobs:
        Ledger(tmp_path / "ids").note([job.id], job.token)
    assert Ledger(tmp_path / "ids").current(jobs) == jobs


@given(
    st.text("{}:!.[]0 cpusmb") | st.text() | st.sampled_from(list(TEMPLATES.values())), st.text(max_size=3)
)
def test_any_template_is_refused_or_can_be_filled(start, end):
    with contextlib.suppress(ConfigError, SpecError):
        templates = check_templates({"memory": start + end})
        assert specification(templates, memory=1 << 30) != specification(templates, memory=1 << 40)


@given(st.integers(0, 30), st.text())
def test_any_error_of_the_library_is_one_of_ours(code, words):
    with pytest.raises(AnybatchError, match=r"^DRMAA: "), _translated():
        raise Exception(f"code {code}: {words}")


@pytest.mark.parametrize("library", ["/no/such/libdrmaa.so", __file__, "libm.so.6"])
def test_a_library_that_cannot_be_loaded_names_the_fix(library):
    code = f"""
import sys, anybatch, anybatch_drmaa
backend = anybatch_drmaa.Drmaa(anybatch.Shell(), state_dir=".", library={library!r})
assert "drmaa" not in sys.modules and not hasattr(backend, "detect")
try: backend.capabilities()
except anybatch.ConfigError as error: print(error)
"""
    said = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert library in said
    assert "set library under [backends.drmaa]" in said
