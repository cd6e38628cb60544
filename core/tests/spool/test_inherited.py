"""What a job inherits, through a real bash. The simulated scheduler chooses what the script starts with."""

import contextlib
import dataclasses
import grp
import json
import os
import re
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from core.tests.sim import BASH, until

from anybatch import Inheritance, JobSpec, State
from anybatch._spool import process_state
from anybatch._spool.group_folder import IndexRange
from anybatch._spool.inherited import steps

ARRAY = {
    "SIM_INDEX": "index",
    "SIM_FIRST": "first",
    "SIM_STEP": "step",
    "SIM_COUNT": "count",
    "SIM_ARRAY": None,
}
needs_prefixed_functions = pytest.mark.skipif(
    b"BASH_FUNC_f%%" not in subprocess.check_output([BASH, "-c", "f() { :; }; export -f f; env"]),
    reason="this bash exports a function under another name",
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can take any group")


@pytest.fixture
def submitter(monkeypatch):
    """Changes what is recorded of the submitter, as if it were another process than the sender."""
    real = process_state.current()

    def change(limits=(), **fields):
        state = dataclasses.replace(real, limits={**real.limits, **dict(limits)}, **fields)
        monkeypatch.setattr(process_state, "current", lambda: state)

    return change


@contextlib.contextmanager
def soft_limit(number, value):
    before = resource.getrlimit(number)
    resource.setrlimit(number, (value, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(number, before)


def variables_of(job):
    return dict(entry.split("=", 1) for entry in os.fsdecode(job.stdout.read_bytes()).split("\0")[:-1])


def seen(sim, node=(), **fields):
    """The variables of a job whose script starts with those of `node`."""
    job = sim.client().submit(JobSpec(["/usr/bin/env", "-0"], **fields))
    assert sim.run(sim.of(job), **dict(node)) == 0
    assert job.stderr.read_text() == ""
    return variables_of(job)


def seen_when_sent_later(sim, monkeypatch, submitters, senders, node):
    """The same, for a job that another client sends. `node` is given that client's environment."""
    sim.down = True
    with monkeypatch.context() as patch:
        for name, value in submitters.items():
            patch.setenv(name, value)
        job = sim.client().submit(JobSpec(["/usr/bin/env", "-0"]))
    sim.down = False
    for name, value in senders.items():
        monkeypatch.setenv(name, value)
    sender = sim.client()
    until(lambda: sender.poll() or sim.live())
    element = sim.live()[0]
    element.process = subprocess.Popen([BASH, "-p", "-c", element.batch.script], env=node(dict(os.environ)))
    assert sim.finish(element) == 0
    return variables_of(job)


def printed(sim, command, **fields):
    client = sim.client()
    job = client.submit(JobSpec(command, **fields))
    assert sim.drive(client, [job])[0].state is State.SUCCEEDED, job.stderr.read_text()
    return job.stdout.read_text()


# Variables


@pytest.mark.parametrize("pack", [None, 2])
def test_variables_of_any_name_arrive(sim, client, monkeypatch, pack):
    names = ["TEMP", "TMP", "HOST", "HOSTNAME", "LINES", "OSTYPE", "PS1", "IFS", "TMOUT", "OLDPWD", "UID"]
    names += [
        "RANDOM",
        "SECONDS",
        "BASH",
        "OPTIND",
        "FUNCNEST",
        "POSIXLY_CORRECT",
        "EXECIGNORE",
        "ENVIRONMENT",
    ]
    names += ["a.b", "-u", "1st", "it's \\ ${x} #", "é\udcff\n", "BASH_FUNC_a/b%%"]
    wanted = {name: f"{number} '$(touch ran)' \\ \n" for number, name in enumerate(names)} | {"e.mpty": ""}
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    jobs = client.submit_many([JobSpec(["env", "-0"])] * 2, pack=pack)
    sim.drive(client, jobs)
    for found in map(variables_of, jobs):
        assert {name: found.get(name) for name in wanted} == wanted
        assert not [name for name in found if name.startswith("_ab_")]
    assert not Path("ran").exists()


def test_an_odd_variable_is_on_no_command_line_and_env_beats_it(sim, monkeypatch):
    monkeypatch.setenv("a.b", "s3cret")
    monkeypatch.setenv("FUNCNEST", "10")
    Path("a=b").symlink_to("/usr/bin/env")
    assert "FUNCNEST=20\n" in printed(sim, ["./a=b"], env={"FUNCNEST": "20"})
    assert "s3cret" not in printed(sim, "cat /proc/$$/cmdline /proc/$PPID/cmdline")


@pytest.mark.parametrize("name", ["./bare", "bare"])
@pytest.mark.parametrize("comment", ["", "é" * 100])
def test_bash_runs_a_script_with_no_first_line_also_behind_env(sim, monkeypatch, name, comment):
    monkeypatch.setenv("a.b", "odd")
    Path("bare").write_text(f'# {comment}\necho "$0" "${{1/a/b}}"\n')
    Path("bare").chmod(0o755)
    assert printed(sim, [name, "a"], inputs="bare", env={"PATH": "."}) == f"{Path.cwd()}/bare b\n"


@pytest.mark.parametrize("fields", [{}, {"setup": ["true", "X=1"]}, {"prefix": ["env"]}])
def test_exported_shell_options_reach_the_commands_shell(sim, monkeypatch, fields):
    monkeypatch.setenv("SHELLOPTS", "braceexpand:errexit:noclobber:nounset")
    assert printed(sim, "[[ $- == *e*u*C* ]]; echo on", **fields) == "on\n"


@needs_prefixed_functions
def test_a_function_with_a_builtins_name_is_not_called_by_the_script(sim, monkeypatch):
    for name in ("export", "eval", "ulimit", "umask", "cd", "mine"):
        monkeypatch.setenv(f"BASH_FUNC_{name}%%", "() { touch ran; }")
    found = seen(sim, env={"OWN": "1"})
    assert found["OWN"] == "1" and "BASH_FUNC_mine%%" in found
    assert not Path("ran").exists()


def test_the_locale_that_python_gives_itself_is_not_inherited():
    code = "from anybatch._spool import process_state as p; print(p.variables().get('LC_CTYPE'))"
    for given, wanted in [({}, "None"), ({"LC_CTYPE": "C"}, "C"), ({"LC_CTYPE": "C.UTF-8"}, "C.UTF-8")]:
        assert subprocess.check_output([sys.executable, "-c", code], env=given, text=True) == f"{wanted}\n"


def test_a_host_name_becomes_the_nodes(sim, monkeypatch, submitter):
    submitter(host="login1.example.org")
    monkeypatch.setenv("HOST", "login1")
    assert seen(sim, {"HOSTNAME": "n1"})["HOST"] == "n1"


@pytest.mark.parametrize(
    ("mine", "nodes", "wanted"),
    [
        ("/var/tmp", None, "/var/tmp"),
        ("/var/tmp", "/tmp", "/var/tmp"),
        ("/var/tmp", "/job", "/job"),
        ("/no", None, None),
    ],
)
def test_tmpdir_is_kept_where_it_holds(sim, monkeypatch, mine, nodes, wanted):
    monkeypatch.setenv("TMPDIR", mine)
    assert seen(sim, {"TMPDIR": nodes} if nodes else {}).get("TMPDIR") == wanted


def test_the_schedulers_names_are_the_users_own_outside_a_job(sim, monkeypatch):
    sim.can(inheritance=Inheritance(id_variable="SIM_ID"))
    monkeypatch.setenv("SIM_MPI", "pmix")
    assert seen(sim)["SIM_MPI"] == "pmix"
    monkeypatch.setenv("SIM_ID", "7")
    assert seen(sim).keys().isdisjoint({"SIM_MPI", "SIM_ID"})


# The node and the sender


@pytest.mark.parametrize("copies", [True, False])
def test_the_nodes_value_beats_the_submitters_and_env_beats_both(sim, monkeypatch, copies):
    sim.can(inheritance=Inheritance(copies_variables=copies, default_variables=["*_THREADS"]))
    for name in ("SCRATCH", "OMP_THREADS", "HOME", "TZ"):
        monkeypatch.setenv(name, "login")
    node = dict.fromkeys(("SCRATCH", "OMP_THREADS", "HOME", "TZ"), "nodes")
    assert [seen(sim, node)[name] for name in node] == ["nodes", "login", "login", "login"]
    assert seen(sim, node, inherit_env=False)["SCRATCH"] == "nodes"
    assert seen(sim, node, env={"SCRATCH": "own"})["SCRATCH"] == "own"


def test_a_node_may_set_just_what_the_login_node_has(sim, monkeypatch):
    sim.can(inheritance=Inheritance(copies_variables=False))
    monkeypatch.setenv("PROXY", "/home/proxy")
    assert seen(sim, {"PROXY": "/home/proxy"}, inherit_env=False)["PROXY"] == "/home/proxy"


@pytest.mark.parametrize("declared", [True, False])
@needs_prefixed_functions
def test_nothing_of_the_sender_leaks_where_the_scheduler_copies_it(sim, monkeypatch, declared):
    sim.can(inheritance=Inheritance(copies_variables=declared))
    monkeypatch.delenv("LC_ALL", raising=False)
    submitters = {"BOTH": "mine", "a.b": "mine", "BASH_FUNC_f%%": "() { mine; }", "SCRATCH": "login"}
    names = ("BOTH", "ONLY", "a.b", "c.d", "UID", "DISPLAY", "TMPDIR", "SCRATCH", "MANPATH")
    senders = dict.fromkeys(names, "sénder" * 20) | {f"BASH_FUNC_{name}%%": "() { sénder; }" for name in "fg"}
    senders["PATH"] = f"/sénder:{os.environ['PATH']}"
    path = os.environ["PATH"]
    found = seen_when_sent_later(
        sim, monkeypatch, submitters, senders, lambda copied: copied | {"SCRATCH": "nodes", "LC_ALL": "C"}
    )
    assert [name for name, value in found.items() if "sénder" in value or name == "LC_ALL"] == []
    assert [found[name] for name in ("BOTH", "a.b", "SCRATCH", "PATH")] == ["mine", "mine", "nodes", path]
    assert "mine" in found["BASH_FUNC_f%%"]


def test_a_prolog_adds_to_the_submitters_search_paths(sim, monkeypatch):
    sim.can(inheritance=Inheritance(copies_variables=False))
    submitters = {"PATH": "/mine:/usr/bin", "PYTHONPATH": "/mine"}
    senders = {"PATH": "/senders:/usr/bin:/bin", "LD_LIBRARY_PATH": "/senders"}
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    node = {"PATH": f"/site:{senders['PATH']}", "PYTHONPATH": ":/site", "LD_LIBRARY_PATH": "/site:/senders"}
    found = seen_when_sent_later(sim, monkeypatch, submitters, senders, lambda _: node)
    assert [found[name] for name in node] == ["/site:/mine:/usr/bin", "/mine:/site", "/site"]


def test_a_default_path_that_contains_the_senders_is_no_addition(sim, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert seen(sim, {"PATH": "/usr/local/bin:/usr/bin:/bin"})["PATH"] == "/usr/bin:/bin"


@pytest.mark.parametrize("run", ['. "$0"', '"$BASH" -p "$0"; true'], ids=["as Grid Engine", "as PBS"])
def test_a_login_shells_profile_does_not_undo_the_submitters_modules(sim, client, monkeypatch, run):
    monkeypatch.setenv("LOADEDMODULES", "mine")
    monkeypatch.setenv("SCRATCH", "login")
    job = client.submit(JobSpec(["env", "-0"]))
    Path("script").write_text(sim.of(job).batch.script)
    argv = ["-bash", "--noprofile", "-c", f"export LOADEDMODULES=default; {run}", "./script"]
    subprocess.run(argv, executable=BASH, env={"PATH": os.defpath, "SCRATCH": "nodes"}, check=True)
    assert [variables_of(job)[name] for name in ("LOADEDMODULES", "SCRATCH")] == ["mine", "nodes"]


def test_the_senders_values_are_not_written_down(sim, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    seen(sim, inherit_env=False)
    files = [path for path in Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


# Other settings


@pytest.mark.parametrize("umask", [0o077, 0o002, 0o277])
@pytest.mark.parametrize("inherit_env", [True, False])
def test_the_umask_is_the_submitters(sim, submitter, umask, inherit_env):
    submitter(umask=umask)
    printed(sim, ["touch", "made"], stdout="out", inherit_env=inherit_env)
    assert stat.S_IMODE(os.stat("made").st_mode) == 0o666 & ~umask
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o666 & ~umask | 0o600


def test_reading_the_umask_never_changes_it(monkeypatch):
    os.umask(umask := os.umask(0o022))
    monkeypatch.delattr(os, "umask")
    assert process_state.current().umask == umask
    monkeypatch.setattr(Path, "read_bytes", lambda _: b"")  # as on a system with no /proc
    assert process_state.current().umask == umask


def test_only_limits_for_programs_travel(sim, submitter):
    submitter(
        {"STACK": [4 << 20, 4 << 20], "CORE": [2048, 2048], "CPU": [600, 600], "NOFILE": [2**40, 2**40]}
    )
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    shown = printed(sim, "ulimit -Ss; ulimit -Sc; ulimit -St; ulimit -Sn")
    assert shown.split() == ["4096", "2", "unlimited", str(files)]


def test_a_default_limit_does_not_lower_the_nodes(sim, submitter):
    sim.can(inheritance=Inheritance(copies_variables=False))
    submitter({"NOFILE": [1024, 4096]})
    with soft_limit(resource.RLIMIT_NOFILE, 2000):
        assert printed(sim, "ulimit -Sn") == "2000\n"


@pytest.mark.parametrize(("nodes", "wanted"), [(90_000, "80000\n"), (70_000, "70000\n")])
@pytest.mark.parametrize(
    "inheritance", [Inheritance(), Inheritance(copies_variables=False, passes_limits=["CPU"])]
)
def test_a_limit_that_the_scheduler_took_from_the_sender_is_replaced(
    sim, client, submitter, inheritance, nodes, wanted
):
    sim.can(inheritance=inheritance)
    submitter({"CPU": [80_000, -1]})
    with soft_limit(resource.RLIMIT_CPU, 90_000):
        job = client.submit(JobSpec("ulimit -St"))
    with soft_limit(resource.RLIMIT_CPU, nodes):
        sim.run_all()
    assert job.stdout.read_text() == wanted


def test_on_the_submit_host_all_limits_hold_and_spare_the_script(sim, submitter):
    sim.can(inheritance=Inheritance(on_submit_host=True))
    submitter({"CPU": [600, 700], "FSIZE": [0, 0], "NOFILE": [2**40, 2**40]})
    printed(sim, "[[ $(ulimit -St; ulimit -Ht; ulimit -f) == $'600\\n700\\n0' ]]")


def test_niceness(sim, submitter):
    submitter(nice=19)
    assert printed(sim, ["nice"]) == printed(sim, "nice") == "19\n"


def test_no_signal_is_ignored_or_blocked_whatever_the_script_started_with(sim, client):
    job = client.submit(JobSpec(["grep", "^Sig[IB]", "/proc/self/status"]))
    argv = ["env", "--ignore-signal=PIPE,HUP", "--block-signal=WINCH", BASH, "-c", sim.of(job).batch.script]
    subprocess.run(argv, check=True)
    assert job.stdout.read_text().split()[1::2] == ["0" * 16] * 2


def test_pwd_is_the_path_that_the_shell_shows(sim, tmp_path, monkeypatch):
    (tmp_path / "real/sub").mkdir(parents=True)
    (link := tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(link)
    monkeypatch.setenv("PWD", str(link))
    assert [printed(sim, "pwd", cwd=cwd) for cwd in (".", "sub", "/")] == [
        f"{link}\n",
        f"{link}/sub\n",
        "/\n",
    ]
    monkeypatch.chdir(tmp_path)  # as a program does, with no change to PWD
    assert printed(sim, "pwd") == f"{tmp_path}\n"


@needs_root
@pytest.mark.parametrize("pack", [None, 2])
@needs_prefixed_functions
def test_a_job_takes_the_submitters_group_and_loses_nothing(sim, client, submitter, monkeypatch, pack):
    submitter(gid=1, group=grp.getgrgid(1).gr_name)
    wanted = {"LD_LIBRARY_PATH": "/mine", "TMPDIR": "/var/tmp", "a.b": "'\n", "BASH_FUNC_f%%": "() {  :\n}"}
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    specs = [JobSpec(["env", "-0"]), JobSpec("id -g; cat; ls /dev/fd/; exit 3", setup="true", stdin="in")]
    Path("in").write_text("input\n")
    shows, fails = jobs = client.submit_many(specs, pack=pack)
    assert [info.exit_code for info in sim.drive(client, jobs)] == [0, 3]
    assert wanted.items() <= variables_of(shows).items()
    assert fails.stdout.read_text().split() == ["1", "input", "0", "1", "2", "3"]
    assert fails.stdout.stat().st_gid == 1


@needs_root
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_a_job_under_another_group_can_handle_signals(sim, client, submitter, send, name):
    submitter(gid=1, group=grp.getgrgid(1).gr_name)
    script = f"trap 'sleep 0.3; exit 5' {name}; touch ready; while :; do sleep 0.05; done"
    job = client.submit(JobSpec(["bash", "-c", script]))
    element = sim.start(sim.of(job))
    until(Path("ready").exists)
    send(element.process.pid, signal.Signals[f"SIG{name}"])
    assert sim.finish(element) == 5


def test_a_group_that_the_node_lacks_is_reported(sim, client, submitter):
    submitter(gid=54321, group="no-such-group")
    job = client.submit(JobSpec(["true"]))
    assert sim.drive(client, [job])[0].state is State.SUCCEEDED
    assert "its submitter's group no-such-group" in job.stderr.read_text()


def test_a_group_of_the_first_release_is_still_sent(sim, monkeypatch):
    monkeypatch.setenv("MINE", "x")
    sim.down = True
    job = sim.client().submit(JobSpec("echo $MINE"))
    (path,) = Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob("environment.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({name: stored[name] for name in ("inherited", "own")}))
    sim.down = False
    sim.drive(sim.client(), [job])
    assert job.stdout.read_text() == "x\n"


# Arrays


def run_array(sim, client, show, node, **options):
    jobs = client.submit_many([JobSpec(show)] * len(options["indices"]), **options)
    for element in sim.startable():
        sim.run(element, **node)
    return [job.stdout.read_text().strip() for job in jobs]


@pytest.mark.parametrize(("pack", "largest"), [(None, 1000), (None, 2), (None, 1), (2, 1000)])
def test_array_variables_describe_the_group(sim, client, pack, largest):
    sim.can(inheritance=Inheritance(array_variables=ARRAY), max_array_size=largest)
    show = "echo $SIM_INDEX $SIM_FIRST $SIM_STEP $SIM_COUNT $SIM_ARRAY"
    node = dict.fromkeys(ARRAY.keys() - {"SIM_INDEX"}, "batch")
    assert run_array(sim, client, show, node, indices=[3, 5, 7], pack=pack) == [
        "3 3 2 3",
        "5 3 2 3",
        "7 3 2 3",
    ]


def test_a_job_that_is_submitted_again_is_still_of_its_first_array(sim, client):
    sim.can(inheritance=Inheritance(array_variables=ARRAY))
    jobs = client.submit_many([JobSpec("echo $SIM_INDEX of $SIM_COUNT; false")] * 3, indices=[1, 2, 3])
    sim.drive(client, jobs)
    (again,) = client.retry(jobs[1:2])
    sim.drive(client, [again])
    assert again.stdout.read_text() == "2 of 3\n"


def test_a_lone_job_has_no_array_variables_but_the_users_own(sim, monkeypatch):
    sim.can(inheritance=Inheritance(array_variables=ARRAY, id_variable="SIM_ID"))
    node = dict.fromkeys(ARRAY, "undefined")
    assert seen(sim, node).keys().isdisjoint(ARRAY)
    monkeypatch.setenv("SIM_INDEX", "3")  # to try a script on one sample
    assert seen(sim, node)["SIM_INDEX"] == "3"


def test_the_id_and_the_index_name_no_sibling(sim, client):
    sim.can(inheritance=Inheritance(array_variables=ARRAY, id_variable="SIM_ID", elements_share_id=True))
    shown = run_array(sim, client, 'echo "$SIM_ID $SIM_INDEX"', {"SIM_ID": "41"}, indices=[1, 3, 4])
    assert shown == ["41 1", "41_2 3", "41_3 4"]


@pytest.mark.parametrize(
    ("indices", "wanted"), [([4], (4, 4, 1, 1)), (range(1, 8, 3), (1, 7, 3, 3)), ([5, 1, 2], (1, 5, None, 3))]
)
def test_index_range(indices, wanted):
    assert IndexRange.of(indices) == IndexRange(*wanted)


# The source


@pytest.mark.parametrize("step", steps.Step.__subclasses__())
def test_bash_and_python_declare_the_same_inputs_of_a_step(step):
    text = Path(steps.__file__).with_name(step.file).read_text()
    declared = re.findall(r"^declare (-a )?_ab_(\w+) +# \S", text, re.MULTILINE)
    fields = dataclasses.fields(step)
    assert {name: bool(array) for array, name in declared} == {
        f.name: "Sequence" in str(f.type) for f in fields
    }
    assert all(len(re.findall(rf"_ab_{field.name}\b", text)) > 1 for field in fields)
