"""The worker needs nothing but a Python from 3.9 on. `nox -s conda` runs it on that release."""

import ast
import re
import sys
from pathlib import Path

import pytest

from anybatch._spool import worker, worker_program
from anybatch._spool.exit_record import Flag

FILES = {path.stem: path.read_text() for path in Path(worker.__file__).parent.glob("*.py")}


@pytest.mark.parametrize("name", sorted(FILES))
def test_it_imports_only_the_standard_library_and_itself(name):
    for node in ast.walk(ast.parse(FILES[name], feature_version=worker_program.OLDEST_PYTHON)):
        if isinstance(node, ast.Import):
            assert {each.name.partition(".")[0] for each in node.names} <= sys.stdlib_module_names
        elif isinstance(node, ast.ImportFrom) and node.level:
            modules = {node.module} if node.module else {each.name for each in node.names}
            assert node.level == 1 and modules <= FILES.keys()
        elif isinstance(node, ast.ImportFrom):
            assert node.module.partition(".")[0] in sys.stdlib_module_names


def test_it_names_only_declared_flags():
    names = re.findall(
        r'(?:(?:flags|_notes)\.append\(f?"|\bnote (?=\w+[=\\"]))(\w+)', "".join(FILES.values())
    )
    assert len(set(names)) > 8 and set(names) <= {flag.value for flag in Flag}
