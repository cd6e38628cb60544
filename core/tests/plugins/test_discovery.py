import sys

import pytest
from core.tests.sim import BACKENDS, Basic, installed

from anybatch import Client, ConfigError, JobSpec, _config, hookimpl
from anybatch._plugins.backend import load_backend
from anybatch._plugins.discovery import BrokenPlugin


class Present(Basic):
    def __init__(self, shell, *, cluster=None):
        self.cluster = cluster

    @hookimpl
    def detect(self):
        return True


class Misspelt(Basic):
    @hookimpl
    def capabilites(self):
        pass


class WrongArgument(Basic):
    @hookimpl
    def find(self, job):
        pass


class Incomplete:
    @hookimpl
    def submit(self, batch):
        pass


PRESENT = f"{__name__}:Present"


@pytest.mark.parametrize(
    ("backends", "chosen"),
    [
        ({"a": PRESENT, "local": BACKENDS["basic"]}, "a"),
        ({"a": BACKENDS["basic"], "local": BACKENDS["basic"]}, "local"),
        ({"a": PRESENT, "b": "no_such_module:X"}, "a"),
    ],
)
def test_detection(backends, chosen):
    with installed(backends=backends):
        assert Client().backend == chosen


@pytest.mark.parametrize(
    ("backends", "message"),
    [
        ({"a": PRESENT, "b": PRESENT}, "several schedulers: a and b"),
        ({}, "no backend is installed"),
        ({"a": BACKENDS["basic"]}, "commands of a are not on PATH"),
    ],
)
def test_detection_never_guesses(backends, message):
    with installed(backends=backends), pytest.raises(ConfigError, match=message):
        Client().submit(JobSpec("true"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("assert False, 'boom'", "AssertionError: boom"),
        ("raise SystemExit(3)", "SystemExit"),
        ("Backend = 3", "is not a class"),
        (f"from {__name__} import Misspelt as Backend", "unknown hook 'capabilites'"),
        (f"from {__name__} import WrongArgument as Backend", "job"),
        (f"from {__name__} import Incomplete as Backend", "no @hookimpl for monitor, cancel, exit_info"),
    ],
)
def test_a_broken_backend_is_named_and_harms_no_other(sim, tmp_path, monkeypatch, source, message):
    (tmp_path / "broken_plugin.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with installed(backends={"bad": "broken_plugin:Backend", **BACKENDS}):
        with pytest.raises(ConfigError, match=f"'bad'.*{message}"):
            Client("bad")
        assert Client("sim").submit(JobSpec("true")).native_id
    sys.modules.pop("broken_plugin", None)


class Picky(Basic):
    def __init__(self, shell, *, port):
        self.port = int(port)


def test_a_backends_options_are_blamed_on_their_source():
    with installed(backends={"alpha": f"{__name__}:Picky"}):
        with pytest.raises(ConfigError, match=r"needs port: set it under \[backends\.alpha\]"):
            Client("alpha")
        with pytest.raises(ConfigError, match=r"^an argument: \[backends\.alpha\]: invalid literal"):
            Client("alpha", config={"backends": {"alpha": {"port": "x"}}})


def test_only_a_table_that_looks_misspelt_gets_a_warning():
    tables = {"alpah": {"cluster": "x"}, "elsewhere": {"cluster": "y"}}
    with installed(backends={"alpha": PRESENT}), pytest.warns(UserWarning, match="did you mean") as seen:
        Client("alpha", config={"backends": tables})
    assert ["[backends.alpah]" in str(warning.message) for warning in seen] == [True]


def test_an_unknown_backend_or_option_is_named():
    with installed(backends={"alpha": PRESENT}):
        with pytest.raises(ConfigError, match=r"did you mean 'alpha'\? Installed: alpha"):
            Client("alpah")
        with pytest.raises(
            ConfigError, match=r"unknown key 'backends\.alpha\.clustr'; did you mean 'cluster'"
        ):
            Client("alpha", config={"backends": {"alpha": {"clustr": "x"}}})
        client = Client("alpha", config={"backends": {"alpha": {"cluster": "x"}}})
        assert client._context.cluster().backend.plugin.cluster == "x"


def test_a_broken_plugin_gives_its_problem_apart_from_the_advice():
    with installed(backends={"bad": "no_such_module:X"}), pytest.raises(BrokenPlugin) as caught:
        load_backend("bad", _config.load())
    assert str(caught.value) == f"{caught.value.problem}. Repair or uninstall no_such_module:X"
