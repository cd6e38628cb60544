import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/task-spooler"


def test_the_guide_names_files_that_exist_and_quotes_the_example():
    page = (ROOT / "docs/writing-a-backend.md").read_text()
    paths = re.findall(r"`((?:src|tests|examples|core)/.+?)`", page)
    assert paths and all((ROOT / path).exists() or (EXAMPLE / path).exists() for path in paths)
    (quoted,) = re.findall(r"<!-- not run: .*\n```python\n([^`]+)```", page)
    assert quoted in (EXAMPLE / "tests/test_conformance.py").read_text()


def test_the_backend_has_under_100_lines():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.glob("src/**/*.py")) < 100
