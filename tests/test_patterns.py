"""Regular expressions mean the same on every release of Python that is supported."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[0-9,]+\}+)\+")


def test_no_group_has_a_possessive_quantifier():
    """Debian 12's Python 3.11.2 keeps the text of a repeat that failed halfway. Write `(?>(?:…)*)`."""
    sources = [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]
    assert sources
    assert [str(path) for path in sources if POSSESSIVE_GROUP.search(path.read_text())] == []
