"""Options and the library's loading. These need no scheduler."""

import subprocess
import sys

import pytest

from anybatch import Client, ConfigError, Shell
from anybatch_drmaa import Drmaa


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resources": "x"}, "must be a table"),
        ({"resources": {"mem": "{mb}"}}, "unknown resource 'mem'"),
        *[
            ({"resources": {"time": bad}}, "{seconds}")
            for bad in ("{mb}", "{", "-l h_rt=60", "{seconds.real}", "-l x={cpus}")
        ],
        ({"resources": {"time": 5}}, "resources must be a table of strings"),
        ({"contact": "a\0"}, "contact"),
        ({"library": 5}, "library"),
        ({"job_variables": "A"}, "job_variables"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ConfigError, match=words):
        Client("drmaa", config={"backends": {"drmaa": options}})


def test_a_command_prefix_is_refused_on_use_so_that_detection_passes_by(tmp_path):
    backend = Drmaa(Shell(["ssh", "localhost"]), state_dir=tmp_path)
    with pytest.raises(ConfigError, match="command_prefix"):
        backend.capabilities()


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
