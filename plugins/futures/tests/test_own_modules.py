"""R7: a call runs the user's modules as they were at its submit."""

import importlib
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from anybatch import Client, JobSpec
from anybatch_futures import _own_modules, sweep

LONG = 200
START = """
import importlib, sys
from pathlib import Path
from anybatch import Client
from anybatch_futures import Executor
pool = Executor(Client("local"), after_any=sys.argv[1:], name="calls")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture
def blocker():
    job = Client("local").submit(JobSpec("sleep 600"))
    yield job
    job.cancel()


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(textwrap.dedent(text))


def run(program, blocker, **variables):
    write({"project/main.py": START + textwrap.dedent(program)})
    subprocess.run([sys.executable, "project/main.py", blocker.id], check=True, env=os.environ | variables)


def values():
    return [call.result() for call in sweep("calls", timeout=LONG)]


def test_edits_while_a_job_waits_do_not_run(blocker, tmp_path):
    modules = [
        *("project/imported.py", "project/lazy.py", "project/deleted.py", "project/package/computed.py"),
        *("project/bare/inner.py", "on_path/far.py", "checkout/editable/__init__.py"),
    ]
    write(dict.fromkeys(modules, "def version(*_): return 'old'"))
    write({"project/package/__init__.py": "", "project/package/table.txt": "data"})
    run(
        """
        import importlib.machinery, multiprocessing
        import imported

        class EditableFinder:
            def find_spec(name, path, target=None):
                if name == "editable":
                    return importlib.machinery.PathFinder.find_spec(name, ["checkout"])
        sys.meta_path.append(EditableFinder)

        def lazily():
            import lazy, deleted, far
            import editable
            from bare import inner
            computed = importlib.import_module("package." + "computed")
            return [module.version() for module in (lazy, deleted, far, editable, inner, computed)]

        def in_children():
            import subprocess
            with multiprocessing.get_context("spawn").Pool(1) as children:
                spawned = children.apply(imported.version)
            # A worker of joblib gets only this much from its parent.
            line = f"import sys; sys.path = {sys.path}; import lazy; print(lazy.version(), end='')"
            return spawned, subprocess.check_output([sys.executable, "-c", line], text=True)

        def data():
            import importlib.resources, package
            return package.__file__, importlib.resources.files("package").joinpath("table.txt").read_text()

        for function in (imported.version, lazily, in_children, data):
            pool.submit(function)
        """,
        blocker,
        PYTHONPATH="on_path",
    )
    write(dict.fromkeys(modules, "def version(*_): return 'new'"))
    os.remove("project/deleted.py")
    blocker.cancel()
    assert values() == [
        "old",
        ["old"] * 6,
        ("old", "old"),
        (f"{tmp_path}/project/package/__init__.py", "data"),
    ]


def test_a_submit_after_an_edit_gets_what_the_process_would_run(blocker):
    write({"project/imported.py": "def version(): return 1", "project/lazy.py": "VERSION = 1"})
    run(
        """
        import imported
        def both():
            return imported.version(), importlib.import_module("lazy").VERSION
        pool.submit(both)
        Path("project/imported.py").write_text("def version(): return 22")
        Path("project/lazy.py").write_text("VERSION = 22")
        pool.submit(both)
        importlib.reload(imported)
        pool.submit(both)
        """,
        blocker,
    )
    shutil.rmtree("project")
    blocker.cancel()
    assert values() == [(1, 1), (1, 22), (22, 22)]


def test_a_traceback_shows_the_lines_that_ran(blocker):
    write({"project/model.py": "def fit():\n    return 1 / 0"})
    run("import model\ndef outer():\n    model.fit()\npool.submit(outer)", blocker)
    write({"project/model.py": "\n# edited", "project/main.py": "# edited\n" * 20})
    blocker.cancel()
    traceback = str(sweep("calls", timeout=LONG)[0].error.__cause__)
    assert "return 1 / 0" in traceback and "model.fit()" in traceback and "edited" not in traceback


def test_a_call_that_changes_the_search_path_gets_the_module_there(blocker):
    write({"project/config.py": "WHERE = 'project'", "other/config.py": "WHERE = 'other'"})
    run("pool.submit(lambda: sys.path.insert(0, 'other') or __import__('config').WHERE)", blocker)
    blocker.cancel()
    assert values() == ["other"]


def taken(monkeypatch, *folders):
    monkeypatch.setattr(sys, "path", [*map(os.path.abspath, folders), *sys.path])
    importlib.invalidate_caches()
    with monkeypatch.context() as patch:
        patch.setattr(
            _own_modules,
            "_is_own",
            lambda path, own=_own_modules._is_own: own(path) and str(Path.cwd()) in path,
        )
        patch.setattr(_own_modules, "imported", list)  # other tests have imported modules of their own
        snapshot = _own_modules.OwnModules((), uses_this_python=True).current(sys.path)
    return set(pickle.loads(snapshot.pickled))


def test_installed_packages_and_data_folders_are_left_alone(monkeypatch):
    write(dict.fromkeys(["site-packages/installed.py", "own/mine/__init__.py", "own/runs/1/copy.py"], ""))
    os.symlink(".", "own/mine/loop")
    assert taken(monkeypatch, "own", "site-packages") == {"mine"}


def test_a_project_past_the_limit_is_cut_with_a_warning(monkeypatch):
    write({f"own/module{n}.py": "#" * 10 for n in range(3)})
    monkeypatch.setattr(_own_modules, "MOST_BYTES", 25)
    with pytest.warns(RuntimeWarning, match="such as .*module2.py"):
        assert taken(monkeypatch, "own") == {"module0", "module1"}


def test_nor_do_edits_to_namespace_packages_and_to_folders_that_a_call_adds(blocker):
    modules = ["project/models/vision/resnet.py", "project/src/near.py", "my-tools/far.py"]
    write(dict.fromkeys(modules, "VERSION = 'old'"))
    run(
        """
        def late():
            sys.path.insert(0, str(Path(__file__).with_name("s" + "rc")))
            sys.path.append("my-tools")
            return [importlib.import_module(name).VERSION for name in ("models.vision.resnet", "near", "far")]
        pool.submit(late)
        """,
        blocker,
    )
    write(dict.fromkeys(modules, "VERSION = 'new'"))
    os.remove("my-tools/far.py")
    blocker.cancel()
    assert values() == [["old"] * 3]


def test_a_call_sees_what_the_program_has_set_on_its_modules(blocker):
    conf = """
        import os, threading, types
        LR = 0.1
        EPOCHS = int("3")
        PARAMS = {"depth": 1}
        OPTIONS = types.SimpleNamespace(size=1)
        NAMES = []
        PID = os.getpid()
        LOCK = None
        class Defaults:
            seed = 1
        def hook(): return "own"
        def lock():
            global LOCK
            LOCK = threading.Lock()
        """
    write({"project/conf.py": conf, "project/plugin.py": "import conf\nconf.NAMES.append('plugin')"})
    write({"project/early.py": "from conf import LR", "project/late.py": "import conf\nTWICE = 2 * conf.LR"})
    run(
        """
        import conf, early, plugin
        def patched(): return "patched"
        conf.LR, conf.EPOCHS, conf.NEW, conf.hook = 0.5, 9, "new", patched
        conf.PARAMS["depth"] = conf.OPTIONS.size = conf.Defaults.seed = 2
        conf.lock()
        import late
        def look():
            import os, plugin
            return [
                (conf.LR, early.LR, late.TWICE, conf.EPOCHS, conf.NEW, conf.hook(), conf.NAMES),
                (conf.PARAMS["depth"], conf.OPTIONS.size, conf.Defaults.seed),
                (conf.PID == os.getpid(), conf.LOCK),  # what the import computes is the node's own
            ]
        pool.submit(look)
        conf.LR = 0.7
        pool.submit(lambda: __import__("conf").LR)
        """,
        blocker,
    )
    blocker.cancel()
    assert values() == [[(0.5, 0.1, 1.0, 9, "new", "patched", ["plugin"]), (2, 2, 2), (True, None)], 0.7]


@pytest.mark.parametrize("no_bytecode", ["", "1"])
def test_a_module_edited_since_its_import_never_runs_as_edited(blocker, no_bytecode):
    edits = {
        "body": ("def get(): return 1", "def get(): return 22"),
        "default": ("def get(x=1): return x", "def get(x=22): return x"),
        "constant": ("X = 1\ndef get(): return X", "X = 22\ndef get(): return X"),
        "comment": ("def get(): return 1", "# why\ndef get():\n    return 1"),
    }
    write({f"project/{name}.py": before for name, (before, _) in edits.items()})
    run(
        f"""
        for name, (_, after) in {edits!r}.items():
            importlib.import_module(name)
            Path(f"project/{{name}}.py").write_text(after)
        for name in {list(edits)}:
            pool.submit(sys.modules[name].get)
        pool.submit(importlib.reload(sys.modules["body"]).get)
        """,
        blocker,
        PYTHONDONTWRITEBYTECODE=no_bytecode,
    )
    blocker.cancel()
    body, default, constant, comment, reloaded = sweep("calls", timeout=LONG)
    assert "importlib.reload(body)" in str(body.error) and "default.py was edited" in str(default.error)
    assert constant.value == 1 if no_bytecode else "constant.py was edited" in str(constant.error)
    assert (comment.value, reloaded.value) == (1, 22)


def test_a_later_executor_and_a_shipped_package_run_what_was_imported(blocker):
    write({"project/model.py": "def get(): return 1"})
    run(
        """
        import model
        pool.submit(model.get).job
        Path("project/model.py").write_text("def get(): return 22")
        for modules in [], [model]:
            assert Executor(Client("local"), modules=modules).submit(model.get).result() == 1
        """,
        blocker,
    )


def test_a_retry_says_that_it_ran_the_submitted_copy(blocker):
    write({"project/model.py": "def fit(): return 1 / 0"})
    run("import model\npool.submit(model.fit)", blocker)
    blocker.cancel()
    assert not hasattr(sweep("calls", timeout=LONG)[0].error, "__notes__")
    write({"project/model.py": "def fit(): return 1"})
    (retried,) = Client("local").retry("calls")
    (note,) = sweep("calls", timeout=LONG)[0].error.__notes__
    assert "submitted copy of" in note and "model.py" in note and note in retried.stderr.read_text()


def test_a_call_finds_what_only_a_string_names_and_has_the_decimal_context(blocker):
    run(
        """
        import decimal, typing
        from fractions import Fraction
        class Base: pass
        class Child(Base): pass
        def double(x: "Fraction") -> "Child": return 2 * x
        decimal.getcontext().prec = 50
        pool.submit(lambda: decimal.getcontext().prec)
        def hints(): return [kind.__name__ for kind in typing.get_type_hints(double).values()]
        def evaluated(): return eval("double(2)")
        def children(): return [kind.__name__ for kind in Base.__subclasses__()]
        for function in (hints, evaluated, children):
            pool.submit(function)
        """,
        blocker,
    )
    blocker.cancel()
    assert values() == [50, ["Fraction", "Child"], 4, ["Child"]]
