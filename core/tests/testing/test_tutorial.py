import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/task-spooler"


def test_the_tutorial_shows_the_files_of_the_example():
    page = (ROOT / "docs/writing-a-backend.md").read_text()
    shown = dict(re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", page, re.DOTALL))
    assert list(shown) == ["pyproject.toml", "src/anybatch_tsp/__init__.py", "tests/test_conformance.py"]
    marker = 'pytestmark = pytest.mark.scheduler("tsp")\n\n'  # means something in this repository only
    assert shown == {name: (EXAMPLE / name).read_text().replace(marker, "") for name in shown}


def test_the_backend_has_under_100_lines():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.glob("src/**/*.py")) < 100
