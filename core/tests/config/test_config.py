import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import ConfigError
from anybatch import _config as config
from anybatch._config import sources


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SYSTEM_FILE", tmp_path / "system.toml")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    paths = dict(zip(["system", "prefix", "user"], dict(config.files()), strict=True))

    def write(layer, text):
        path = paths.get(layer, tmp_path / "named.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if layer == "named":
            monkeypatch.setenv("ANYBATCH_CONFIG", str(path))
        return path

    return write


def test_later_layers_win(write, monkeypatch):
    for layer in ("system", "prefix", "user", "named"):
        path = write(layer, f'backend = "{layer}"')
        loaded = config.load()
        assert (loaded.backend, loaded.sources["backend",]) == (layer, str(path))
    monkeypatch.setenv("ANYBATCH_BACKEND", "variable")
    assert (config.load().backend, config.load("argument").backend) == ("variable", "argument")


def test_env_setup_and_native_add_up(write):
    text = (
        '[defaults]\nsetup = "{0}"\nenv = {{{0} = "1", X = "{0}"}}\nnative = {{s = ["{0}"]}}\nqueue = "{0}"'
    )
    write("system", text.format("a"))
    write("user", text.format("b"))
    expected = {
        "setup": ("a", "b"),
        "env": {"a": "1", "b": "1", "X": "b"},
        "native": {"s": ["a", "b"]},
        "queue": "b",
    }
    assert config.load().defaults == expected


def test_a_profile_lies_over_every_file(write, monkeypatch):
    write("system", '[profiles.gpu.defaults]\nqueue = "gpu"\ngpus = "a100:2"\n[profiles.empty]')
    write("user", '[defaults]\nqueue = "main"\ncpus = 2')
    assert config.load(profile="empty").defaults == {"queue": "main", "cpus": 2}
    monkeypatch.setenv("ANYBATCH_PROFILE", "gpu")
    assert config.load().defaults == {"queue": "gpu", "cpus": 2, "gpus": 2, "gpu_type": "a100"}
    with pytest.raises(ConfigError, match=r"unknown profile 'long'.*--queue long"):
        config.load(profile="long")


@pytest.mark.parametrize("profile", [None, "mine"])
def test_the_sites_limits_can_only_be_tightened(write, profile):
    write("prefix", '[limits]\nmemory = "4G"\ncpus = 8\n[scheduler]\npoll_interval = "5m"\nkeeper = false')
    at = f"profiles.{profile}." if profile else ""
    write(
        "user", f'[{at}limits]\nmemory = "9G"\ncpus = 4\n[{at}scheduler]\npoll_interval = "1s"\nkeeper = true'
    )
    loaded = config.load(profile=profile, overrides={"limits": {"memory": "1T"}})
    assert loaded.limits == {"memory": 2**32, "cpus": 4}
    assert (loaded.scheduler.poll_interval, loaded.scheduler.keeper) == (timedelta(minutes=5), False)


def test_folders_are_expanded(write, monkeypatch):
    monkeypatch.setenv("USER", "me")
    for name in ("STATE", "SPOOL"):
        monkeypatch.delenv(f"ANYBATCH_{name}_DIR")
    write("user", 'spool_dir = "/scratch/$USER/${USER}s"\nstate_dir = "~/state"')
    loaded = config.load()
    assert (loaded.spool_dir, loaded.state_dir) == (Path("/scratch/me/mes"), Path.home() / "state")
    assert config.load(overrides={"spool_dir": Path("a$USER")}).spool_dir == Path(os.getcwd(), "a$USER")


def test_default_paths_of_a_job_are_expanded(write, monkeypatch):
    monkeypatch.setenv("USER", "me")
    write("user", '[defaults]\ncwd = "~/work"\nstdout = "/logs/$USER/{id}.out"\nstderr = "{id}.err"')
    expected = {"cwd": Path.home() / "work", "stdout": "/logs/me/{id}.out", "stderr": "{id}.err"}
    assert config.load().defaults == expected


def test_a_user_with_no_name_and_no_home_is_told_so(write, monkeypatch):
    for name in ("USER", "LOGNAME", "LNAME", "USERNAME", "HOME", "XDG_STATE_HOME", "ANYBATCH_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with pytest.raises(ConfigError, match="state_dir starts with '~'"):
        config.load()
    with pytest.raises(ConfigError, match=r"uses \$USER"):
        config.load(overrides={"state_dir": "/scratch/$USER"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('backnd = "x"', "unknown key 'backnd'; did you mean 'backend'"),
        ("cpus = 2", r"belongs under \[defaults\]"),
        ('[defaults]\nbackend = "x"', "belongs at the top"),
        ("[profiles.x.scheduler]\npol_interval = 1", "did you mean 'poll_interval'"),
        ("[defaults]\nmemory = 4000", "has no unit"),
        ("defaults = 1", "must be a table"),
        ('spool_dir = "$NO_SUCH_VARIABLE/x"', "which is not set"),
        ('spool_dir = "~no-such-user/x"', "no such home"),
        ('[profiles.a]\nqueue = "x"', r"belongs under \[profiles.a.defaults\]"),
        ('[profile.a]\nqueue = "x"', r"write \[profiles.NAME\]"),
        ('profile = "gone"', "unknown profile 'gone'"),
        ('[defaults]\npartition = "x"', "did you mean 'queue'"),
        ("[defaults]\ncores = 4", "choose from .*cpus"),
        ("backend = slurm", "not valid TOML.*line 1.*with the quotes"),
        ('\nbackend =\xa0"slurm"', "line 2.*no-break space"),
        ("backend = \u201cslurm\u201d", "left double quotation mark"),
        ("[limits]\n[limits]\n", "only once"),
        (b'backend = "\xe9"', "save it as UTF-8"),
    ],
)
def test_a_fault_names_its_file(write, text, message):
    path = write("user", text)
    with pytest.raises(ConfigError, match=f"{path}.*{message}"):
        config.load()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(write, encoding):
    write("user", '\r\n[defaults]\r\n\r\nname = "é"\r\n'.encode(encoding))
    assert config.load().defaults == {"name": "é"}


keys = st.sampled_from(
    [
        "backend",
        "profile",
        "profiles",
        "defaults",
        "scheduler",
        "commands",
        "backends",
        "gpus",
        "env",
        "path",
        "x",
    ]
)
tables = st.recursive(
    st.text(max_size=4) | st.integers() | st.lists(st.integers()),
    lambda inner: st.dictionaries(keys, inner),
    max_leaves=6,
)


pieces = keys | st.sampled_from(
    [
        "[",
        "]",
        ".",
        " = ",
        "\n",
        '"',
        "'",
        "{",
        "}",
        "1",
        "\xa0",
        "$X",
        "~x",
        "submit_rate",
        "spool_dir",
        "\r",
    ]
)
files = st.binary(max_size=30) | st.lists(pieces, max_size=12).map(lambda parts: "".join(parts).encode())


@given(files, st.dictionaries(keys, tables, max_size=2))
def test_any_input_gives_a_config_or_our_error(write, data, overrides):
    for text, table in ((data, None), (b"", overrides)):
        write("user", text)
        try:
            assert config.load(overrides=table).state_dir.is_absolute()
        except ConfigError as error:
            assert str(error)
