import pytest
from plugins.htcondor.tests.answers import HELD
from plugins.htcondor.tests.helpers import make_batch


@pytest.fixture
def batch(tmp_path):
    """A batch with the token of the recorded answers."""
    return make_batch(tmp_path, token=HELD["AnybatchToken"])
