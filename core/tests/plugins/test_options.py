import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal, Optional

import pytest
from core.tests.sim import Basic, installed

from anybatch import Client, ConfigError

received = {}


class Typed(Basic):
    def __init__(
        self,
        shell: "OnlyForTypeCheckers",  # noqa: F821
        *,
        switch: bool = False,
        count: int | None = None,
        ratio: float = 1.0,
        text: Optional[str] = None,  # noqa: UP045
        flag: Literal["-A", "-P"] = "-A",
        level: Literal[1, 2] = 1,
        names: Sequence[str] = (),
        ports: tuple[int, ...] = (),
        modes: list[Literal["a", "b"]] | None = None,
        table: Mapping[str, str] | None = None,
        size: str | int | None = None,
        quoted: "list[str] | None" = None,
        inner: list["int"] = (),
        folders: list[Path] = (),
        wait: str | timedelta = "5s",
        folder: Path | None = None,
        unresolved: "OnlyForTypeCheckers" = None,  # noqa: F821
        bare=None,
        api_key: str = "",
    ):
        received.update(locals())


class Open(Basic):
    def __init__(self, shell, *, port: int = 0, **more):
        received.update(more)


def load(backend="Typed", **options):
    with installed(backends={"alpha": f"{__name__}:{backend}"}):
        Client("alpha", config={"backends": {"alpha": options}})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("switch", True),
        ("count", 0),
        ("count", None),
        ("ratio", 2),
        ("ratio", 0.5),
        ("text", ""),
        ("flag", "-P"),
        ("names", ["a"]),
        ("names", ("a", "b")),
        ("ports", [1]),
        ("modes", []),
        ("table", {"time": "-t"}),
        ("size", "1G"),
        ("size", 2**30),
        ("quoted", ["a"]),
        ("folders", ["/a"]),
        ("wait", 5),
        ("folder", "/a"),
        ("unresolved", 1),
        ("bare", {"any": ["thing"]}),
    ],
)
def test_a_value_that_fits_or_is_not_checked_arrives_unchanged(key, value):
    load(**{key: value})
    assert received[key] == value


@pytest.mark.parametrize(
    ("key", "value", "wanted"),
    [
        ("switch", "no", "true or false"),
        ("switch", 1, "true or false"),
        ("count", True, "a whole number"),
        ("count", 1.0, "a whole number"),
        ("ratio", "1", "a number"),
        ("text", 1, "a string"),
        ("flag", "-N", '"-A" or "-P"'),
        ("flag", ["-A"], '"-A" or "-P"'),
        ("level", True, "1 or 2"),
        ("names", "a", "a list of strings"),
        ("names", ["a", 1], "a list of strings"),
        ("ports", ["1"], "a list of whole numbers"),
        ("modes", ["c"], 'a list in which each value is "a" or "b"'),
        ("table", ["a"], "a table of strings"),
        ("table", {"time": 1}, "a table of strings"),
        ("size", 1.5, "a string or a whole number"),
        ("quoted", "a", "a list of strings"),
        ("inner", ["1"], "a list of whole numbers"),
        ("folders", "/a", "a list"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(key, value, wanted):
    with pytest.raises(ConfigError) as caught:
        load(**{key: value})
    assert str(caught.value) == f"an argument: [backends.alpha] {key} must be {wanted}, not {value!r}"


@pytest.mark.parametrize(
    ("key", "value", "wanted"),
    [
        ("api_key", 12345678, "a string"),
        ("table", {"Authorization": "hunter2", "port": 1}, "a table of strings"),
        ("names", [{"password": "hunter2"}], "a list of strings"),
    ],
)
def test_the_error_leaves_out_what_is_named_like_a_secret(key, value, wanted):
    with pytest.raises(ConfigError) as caught:
        load(**{key: value})
    assert str(caught.value) == f"an argument: [backends.alpha] {key} must be {wanted}"


def test_the_error_names_the_file_that_set_the_key(tmp_path, monkeypatch):
    (file := tmp_path / "site.toml").write_text('[backends.alpha]\nswitch = "no"\n')
    monkeypatch.setenv("ANYBATCH_CONFIG", str(file))
    with pytest.raises(ConfigError) as caught:
        load(count=1)
    assert str(caught.value).startswith(f"{file}: [backends.alpha] switch must be")


def test_a_constructor_that_takes_any_keyword_has_its_named_ones_checked():
    load("Open", other=1)
    assert received["other"] == 1
    with pytest.raises(ConfigError, match="port must be a whole number"):
        load("Open", port="x")


def test_postponed_annotations_of_an_inherited_constructor_are_checked(tmp_path, monkeypatch):
    (tmp_path / "postponed.py").write_text(
        "from __future__ import annotations\n"
        "from typing import Literal as Choice\n"
        "class Base:\n"
        "    def __init__(self, shell: Shell, *, mode: Choice['a'] = 'a'): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    child = type("Child", (__import__("postponed").Base, Basic), {})
    del sys.modules["postponed"]
    monkeypatch.setitem(globals(), "Child", child)
    with pytest.raises(ConfigError, match='mode must be "a"'):
        load("Child", mode="b")
