import pytest
from plugins.remote.tests.helpers import STARTED, Gate
from testbeds.login import Login


@pytest.fixture(scope="module")
def _nodes():
    with Login(nodes=2) as login:
        yield login


@pytest.fixture
def use(monkeypatch, tmp_path):
    """Makes this process a laptop of these login nodes, in an empty project."""

    def use(login):
        for name, value in (login.variables | {"ANYBATCH_REMOTE": "cluster"}).items():
            monkeypatch.setenv(name, value)
        return login

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    yield use
    while STARTED:
        with STARTED.pop() as process:
            process.kill()


@pytest.fixture
def login(_nodes, use):
    yield use(_nodes)
    _nodes.wire.target, _nodes.wire.cut_after = _nodes.ports[0], None
    _nodes.allow_key()


@pytest.fixture
def gate(login):
    yield (gate := Gate(login))
    gate.open()
