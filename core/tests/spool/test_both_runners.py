"""The job script and the worker give each job the same verdict, notes and files.

All the cases are one group, which runs once for each. A case has a working folder of its own.
"""

import os
import shutil
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from core.tests.sim import BACKENDS, installed, simulated, until
from core.tests.spool.test_script import PIECES, needs_bash

from anybatch import JobSpec, State
from anybatch._engine import job_files
from anybatch._spool import bash, render, worker_program
from anybatch._spool.exit_record import Flag

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="both read /proc")

RUNNERS = {"script": {}, "worker": {"workers": 1, "slots": 12}}
# What one says of its own work, or for its own use. Whether a record is plain is compared apart.
OWN_FLAGS = {"ok", "plain", "more", "worker", "cpu", "peak", "code", "entry", "reached", "suspended"}

ODD = "".join(PIECES)
WORK = "(sleep 0.5; echo done >out)"
DONE = {"out": "done\n"}
PROGRAMS = {
    "bare": 'echo "${0/#"$PWD"/HERE} $*"; exit 3\n',
    "orphaned": "#!/no/such/interpreter\n",
    "binary": "\0\1\2\3\n",
    "job.sh": '#!/bin/bash\necho "${0/#"$PWD"/HERE} $1"\n',
    "job.py": f"#!{sys.executable} -S\nprint(__file__.endswith('job.py'))\n",
}


@dataclass
class Case:
    """A job and what it must come to.

    Attributes:
        flags: Those of its record, with a value where that is certain.
        files: What its folder holds afterwards. `None` is for a file that must not exist.
        gone: What is removed from its folder between the submit and the start.
    """

    command: str | list[str]
    code: int = 0
    flags: str = ""
    fields: dict = field(default_factory=dict)
    out: str = ""
    err: str = ""
    reason: str = ""
    files: dict = field(default_factory=dict)
    gone: str = ""
    fails: bool = False
    is_plain: bool = True


def unstarted(flags, reason, code=1, gone="", **fields):
    flags += "" if "unreached" in flags else " unreached"
    return Case("touch ran", code, flags, fields, reason=reason, files={"ran": None}, gone=gone)


def killed(command, number, flags="", **expected):
    return Case(command, 128 + number, flags, reason=number.name, is_plain=False, **expected)


def undone(command, flags, reason, **fields):
    return Case(command, 0, flags, fields, reason=reason, fails=True)


CASES = {
    # Codes and signals
    "a program": Case(["echo", "a  b", ""], out="a  b \n"),
    "both streams": Case("echo out; echo err >&2", out="out\n", err="err\n"),
    **{f"exit {code}": Case(f"exit {code}", code, reason=f"code {code}") for code in (1, 99, 127)},
    "exit 255": Case("exit 255", 255, reason="code 255", is_plain=False),
    "early in a pipe": Case("(exit 5) | cat", 5),
    "behind a prefix": Case("echo $A; false | cat", 1, fields={"prefix": ["env", "A=1"]}, out="1\n"),
    "KILL": killed("kill -9 $$", signal.SIGKILL),
    "TERM": killed("kill -TERM $$; echo on", signal.SIGTERM),
    "SEGV": killed(["sh", "-c", "ulimit -c 0; kill -SEGV $$"], signal.SIGSEGV),
    "INT is not ignored": killed(["sh", "-c", "kill -INT $$"], signal.SIGINT),
    "PIPE is not ignored": killed("yes | head -1", signal.SIGPIPE, out="y\n"),
    "XFSZ is not ignored": killed(["sh", "-c", "ulimit -c 0; kill -XFSZ $$"], signal.SIGXFSZ),
    "kill 0": killed("sleep 600 & kill 0", signal.SIGTERM),
    # What keeps a command from starting
    "no folder": unstarted("cwd", "could not enter its working folder", gone="."),
    "no folder, with options": unstarted("cwd", "could not enter", gone=".", stdout="log"),
    "no stdin": unstarted("stdin", "could not open its stdin", stdin="{id}.in"),
    "no input": unstarted("input=1", "did not find its input 'old'", gone="old", inputs=["in", "old"]),
    "bad stdout": unstarted("stdout", "could not open its stdout", stdout="/dev/null/out"),
    "bad stderr": unstarted("stderr", "could not open its stderr", stderr="/dev/null/err"),
    "no stdin and no output": unstarted("stdin output=0", "its stdin", stdin="{id}.in", outputs=["new"]),
    "no program": Case(["no-such"], 127, "program", err="no-such: command not found"),
    "no program at a path": Case(["./no-such"], 127, "program", err="./no-such: command not found"),
    "no program in a string": Case("no-such", 127, err="no-such: command not found"),
    "a builtin is no program": Case(["exit", "0"], 127, "program", err="not found"),
    "not executable": Case(["/etc/passwd"], 126, "mode", err="not an executable file", reason="chmod +x"),
    "not executable, on PATH": Case(["passwd"], 126, fields={"env": {"PATH": "/etc"}}, err="denied"),
    "a folder as the program": Case(["/etc"], 126, "mode", err="not an executable file"),
    "a program on its own PATH": Case(["bare"], 3, fields={"env": {"PATH": "/no:."}}, out="HERE/bare \n"),
    "no #! line": Case(["./bare", "a"], 3, out="HERE/bare a\n"),
    "no #! line, in place": Case(["./bare", "a"], 3, fields={"inputs": ["bare"]}, out="HERE/bare a\n"),
    "no such interpreter": Case(["./orphaned"], 127, fields={"inputs": ["orphaned"]}, err="orphaned"),
    "no known format": Case(["./binary"], 126, err="binary"),
    # Setup
    "setup shapes the shell": Case("f; echo $#", fields={"setup": ["f() { echo $A; }", "A=1"]}, out="1\n0\n"),
    "setup before a program": Case(["printenv", "A"], fields={"setup": "export A=1"}, out="1\n"),
    "setup fails": unstarted("setup=1 unreached=1", "'(exit 4)' failed", 4, setup=["true", "(exit 4)"]),
    "setup exits with 0": unstarted("setup=0 unreached=0", "its setup 'exit 0'", setup="exit 0"),
    "setup calls exec": unstarted("unreached=1", "never reached", setup=["true", "exec true"]),
    "BASH_ENV exits": unstarted("unreached", "BASH_ENV", env={"BASH_ENV": "./leave"}),
    "a trap cannot hide the code": Case("exit 3", 3, "status=3", {"setup": "trap 'exit 0' EXIT"}),
    "setup closes descriptors": Case("echo ran &", fields={"setup": "exec 0<&- 8<&- 9>&-"}, out="ran\n"),
    # Streams and variables
    "stdin": Case(["cat"], fields={"stdin": "in"}, out="input\n"),
    "no stdin is empty": Case(["cat"]),
    "stdin beside setup": Case("cat", fields={"stdin": "in", "setup": "true"}, out="input\n"),
    "stdin beside a background job": Case("cat; true &", fields={"stdin": "in"}, out="input\n"),
    "joined": Case("echo 1; echo 2 >&2; echo 3", fields={"join_output": True}, out="1\n2\n3\n", err="2"),
    "one file twice": Case(
        "echo 1; echo 2 >&2", fields={"stdout": "a", "stderr": "./a"}, out="1\n2\n", err="2"
    ),
    "a stream's folder": Case("echo 1", fields={"stdout": "a/b/c"}, out="1\n", files={"a/b/c": "1\n"}),
    "only three descriptors": Case(["sh", "-c", "ls /proc/$$/fd; true"], out="0\n1\n2\n"),
    "only three in a shell": Case(
        "sh -c 'ls /proc/$$/fd; true' &", fields={"setup": "true"}, out="0\n1\n2\n"
    ),
    "who it is": Case("echo $ANYBATCH_{ATTEMPT,CPUS,HOSTS} $MINE", out="1 1 n1 inherited\n"),
    "its own variable wins": Case(["printenv", "MINE"], fields={"env": {"MINE": "a=b"}}, out="a=b\n"),
    "odd bytes": Case(
        ["bash", "-c", 'printf "%s\\0" "$OWN" "$INHERITED" "$(cat)" "$@" | tee "$1.out"', "-", f"x{ODD}", ""],
        fields={"env": {"OWN": ODD}, "stdin": f"x{ODD}", "stdout": f"y{ODD}/z", "outputs": [f"x{ODD}.out"]},
        out=f"{ODD}\0{ODD}\0odd\0x{ODD}\0\0",
    ),
    "odd bytes in a string": Case("printf %s '\udcff é \x1f\r'", out="\udcff é \x1f\r"),
    "a long string": Case(f"x={'a' * (2**20 - 20)}; echo ${{#x}}", out=f"{2**20 - 20}\n"),
    "many words": Case(["sh", "-c", "echo $#", *["word"] * 5001], out="5000\n"),
    # Outputs
    "outputs": Case("echo >old; echo >a/b; touch folder/file", fields={"outputs": ["old", "a/b", "folder"]}),
    "a missing output": undone("touch a", "output=1", "its output 'b'", outputs=["a", "b"]),
    "an old file": undone("cat old >new", "stale=0 output=0", "from before the job", outputs=["old"]),
    "an old folder": undone("true", "stale=0 output=0", "from before the job", outputs=["folder"]),
    "a failure keeps its code": Case("exit 3", 3, "output=0", {"outputs": ["new"]}),
    "a device as an output": Case("true", fields={"outputs": ["null"]}),
    # Work in the background
    "a background job": Case(f"{WORK} &", fields={"outputs": ["out"]}, files=DONE),
    "a background job fails": Case("(sleep 0.2; exit 3) & true &", 3),
    "left by exit": Case(f"{WORK} & exit 0", fields={"outputs": ["out"]}, files=DONE),
    "left by a program": Case(["sh", "-c", f"timeout 600 sh -c '{WORK}' &"], files=DONE),
    "left with no variables": Case(["sh", "-c", f"env -i /bin/sh -c '{WORK}' &"], files=DONE),
    "the reader of >()": Case("/bin/echo done > >(sleep 0.5; cat >out)", files=DONE),
    "the reader that setup left": Case(
        "echo done", fields={"setup": "exec > >(sleep 0.5; cat >out)"}, files=DONE
    ),
    "idle work": undone("timeout 600 sleep 600 & true", "unfinished=timeout", "unfinished in the background"),
    "a helper": Case("tail -f /dev/null & sleep 1.2", err="It was idle"),
    "a daemon": Case("setsid sh -c 'until [ -e ../over ]; do sleep 0.1; done' & sleep 0.2"),
    "what setup started": Case("true", fields={"setup": "sleep 600 | cat &"}),
    # Retries
    "a retry's streams": Case(
        "echo $ANYBATCH_ATTEMPT; [ $ANYBATCH_ATTEMPT = 2 ]",
        fields={"stdout": "log", "retries": 1, "retry_on": ["failed"]},
        out="2\n",
        files={"log.attempt1": "1\n"},
    ),
    "a failed attempt's output": undone(
        "[ -e new ] || { touch new; exit 1; }", "stale=0 output=0", "before", outputs=["new"], retries=1
    ),
    # Scripts, which are edited after the submit
    "an edited script": Case(["./job.sh", "a"], out="HERE/job.sh a\n"),
    "an edited script in a string": Case("./job.sh a | cat", out="./job.sh a\n"),
    "a removed script": Case(["./job.py"], out="True\n", gone="job.py"),
}


def make_folder(folder):
    (folder / "folder").mkdir(parents=True)
    for name, text in {"in": "input\n", "old": "", "folder/file": "", "leave": "exit 0\n"}.items():
        (folder / name).write_text(text)
    (folder / f"x{ODD}").write_text("odd")
    (folder / "null").symlink_to(os.devnull)
    for name, text in PROGRAMS.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o700)
    return folder


def make_impatient(patch):
    """Both give up on idle leftovers after 2 seconds."""
    load, archive = bash.load, worker_program._archive
    patch.setattr(bash, "load", lambda name: load(name).replace("IDLE_LOOKS=100", "IDLE_LOOKS=10"))
    main = worker_program._MAIN.replace(
        "sys.exit(main", "import anybatch_worker.leftovers as it; it._IDLE_LOOKS = 10\nsys.exit(main"
    )
    patch.setattr(worker_program, "_MAIN", main)
    patch.setattr(worker_program, "_archive", archive.__wrapped__)


def run_side_by_side(sim, client, jobs):
    def over():
        for element in sim.live():
            if element.process and element.process.poll() is not None:
                sim.finish(element)
        running = sum(element.state is State.RUNNING for element in sim.live())
        for element in sim.startable()[: RUNNERS["worker"]["slots"] - running]:
            sim.start(element)
        client.poll()
        return all(state.ended for state in client.counts(jobs))

    until(over)


def options_for(runner):
    python = os.environ.get("ANYBATCH_TEST_WORKER_PYTHON")
    return RUNNERS[runner] | ({"worker_python": python} if runner == "worker" else {})


def record_of(job):
    row = job._row()
    return job_files.spool_of(row.batch).read_record(row.slot)


def text_of(path):
    return os.fsdecode(path.read_bytes()) if os.path.isfile(path) else None


@pytest.fixture(scope="module", params=RUNNERS)
def ended(request, tmp_path_factory):
    """Each case's job, by its name."""
    root = tmp_path_factory.mktemp("cases")
    with pytest.MonkeyPatch.context() as patch, simulated() as sim:
        (root / "vmstat").write_text("oom_kill 0\n")
        patch.setattr(render, "VMSTAT", str(root / "vmstat"))
        patch.setenv("MINE", "inherited")
        patch.setenv("INHERITED", ODD)
        make_impatient(patch)
        folders = [make_folder(root / f"{number} é%'\udcff") for number in range(len(CASES))]
        pairs = list(zip(CASES.values(), folders, strict=True))
        client = sim.client(state_dir=root / "state", spool_dir=root / f"spool{ODD}")
        specs = [JobSpec(case.command, cwd=folder, **case.fields) for case, folder in pairs]
        jobs = client.submit_many(specs, **options_for(request.param))
        for case, folder in pairs:
            (folder / "job.sh").write_text("#!/bin/bash\necho edited\n")
            if case.gone == ".":
                shutil.rmtree(folder)
            elif case.gone:
                (folder / case.gone).unlink()
        try:
            run_side_by_side(sim, client, jobs)
        finally:
            (root / "over").touch()
        yield dict(zip(CASES, jobs, strict=True))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_bash(5, 2)) if "interpreter" in name else name for name in CASES]
)
def test_case(ended, name):
    case, job = CASES[name], ended[name]
    info, record = job.wait(0), record_of(job)
    state = State.FAILED if case.code or case.fails else State.SUCCEEDED
    assert (info.state, info.exit_code, info.host) == (state, case.code, "n1")
    assert case.reason in (info.reason or "")
    assert info.started <= info.ended and info.usage.wall_seconds is not None

    ignored = OWN_FLAGS | ({"stop"} if name == "kill 0" else set())  # which cannot reach a worker
    flags = {f"{flag}={value}".rstrip("=") for flag, value in record.flags.items() if flag not in ignored}
    assert flags == set(case.flags.split())
    assert (record.plain, record.succeeded) == (case.is_plain, state is State.SUCCEEDED)

    assert (text_of(job.stdout) or "") == case.out
    errors = text_of(job.stderr) or ""
    assert case.err in errors if case.err else case.code or not errors
    assert {name: text_of(Path(job.spec.cwd, name)) for name in case.files} == case.files


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("then", "own_count", "reported", "state"),
    [
        ("kill -9 $$", None, None, State.OUT_OF_MEMORY),
        ("kill -9 $$", 3, None, State.OUT_OF_MEMORY),
        ("kill -9 $$", 2, None, State.FAILED),  # a neighbour's kill
        ("exit 0", None, None, State.SUCCEEDED),  # likewise
        ("exit 0", 2, None, State.SUCCEEDED),
        ("exit 0", None, State.OUT_OF_MEMORY, State.OUT_OF_MEMORY),  # that of one of its processes
        ("exit 1", 3, State.OUT_OF_MEMORY, State.OUT_OF_MEMORY),
    ],
)
def test_a_kill_for_memory(sim, client, vmstat, runner, then, own_count, reported, state):
    command = f"echo oom_kill 8 >{vmstat}; {then}"
    if own_count:
        vmstat.with_name("cgroup").write_text("0::/job\n")
        (counter := vmstat.with_name("cgroups") / "job/memory.events").parent.mkdir(parents=True)
        counter.write_text("oom_kill 2\n")
        command = f"echo oom_kill {own_count} >{counter}; {command}"
    [job] = client.submit_many([JobSpec(command)], **options_for(runner))
    sim.finish(sim.start(*sim.startable()), reported)
    assert job.wait(60).state is state
    assert own_count == 2 or Flag.OOM_KILL in record_of(job).flags


SBATCH = """#!/bin/bash
#SBATCH -J align --array=3,5 -c 2 -o logs/%x-%3a-%N.log -e all.err
echo "$1 $SLURM_ARRAY_TASK_ID $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_JOB_NODELIST $ANYBATCH_ATTEMPT"
echo "error $SLURM_ARRAY_TASK_ID" >&2
[ "$SLURM_ARRAY_TASK_ID.$ANYBATCH_ATTEMPT" != 5.1 ]
"""


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_script_with_directives(sim, runner):
    Path("job.sbatch").write_text(SBATCH)
    with installed(backends=BACKENDS | {"slurm": "anybatch_slurm:Slurm"}):
        client = sim.client()
        jobs = client.submit_script("job.sbatch", "a b", retries=1, **options_for(runner))
        Path("job.sbatch").unlink()
        run_side_by_side(sim, client, jobs)
    assert [job.wait(0).state for job in jobs] == [State.SUCCEEDED] * 2
    assert {path.name: path.read_text() for path in Path("logs").iterdir()} == {
        "align-003-n1.log": "a b 3 align 2 n1 1\n",
        "align-005-n1.log": "a b 5 align 2 n1 1\na b 5 align 2 n1 2\n",
    }
    assert jobs[0].stdout.read_text() == "a b 3 align 2 n1 1\n"
    assert sorted(Path("all.err").read_text().splitlines()) == ["error 3", "error 5", "error 5"]
